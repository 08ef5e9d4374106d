"""Plots followed over five years, with a treatment on whole plots and another within them. Neither has any effect."""

import numpy as np
import pandas as pd
from scipy.special import expit

from glmmbench import Model
from glmmbench.engine.auto import fit_auto

YEARS, TRIALS = 5, 10
RESPONSES = {
    "poisson": lambda rng, eta: rng.poisson(5 * np.exp(eta)),
    "nbinom2": lambda rng, eta: rng.negative_binomial(5, 5 / (5 + 10 * np.exp(eta))),
    "binomial": lambda rng, eta: rng.binomial(TRIALS, expit(eta - 0.5)),
    "gaussian": lambda rng, eta: rng.normal(eta, 0.5),
}


def plots(family, groups, seed=0, sd=0.4, years=YEARS, **options):
    rng = np.random.default_rng(seed)
    plot = np.arange(groups).repeat(years)
    within = np.concatenate([np.linspace(-1, 1, count) for count in np.broadcast_to(years, groups)])
    table = pd.DataFrame({"plot": plot, "between": plot % 2, "within": within})
    table["y"] = RESPONSES[family](rng, rng.normal(0, sd, groups)[plot])
    response = f"cbind(y, {TRIALS} - y)" if family == "binomial" else "y"
    return Model(f"{response} ~ between + within + (1|plot)", table, family=family, **options)


def sizes(family, groups, replicates, sd=0.4, years=YEARS, **options):
    """How often each treatment's test rejects at 5%. `years` may be a number for each plot."""
    model, rng = plots(family, groups, years=years, **options), np.random.default_rng(groups)
    rejected = []
    for _ in range(replicates):
        y = RESPONSES[family](rng, rng.normal(0, sd, groups).repeat(years))
        fit = fit_auto(model.with_response(y))
        assert fit.status in ("ok", "boundary")
        rejected.append([row["p"] < 0.05 for row in fit.rows()[1:3]])
    return np.mean(rejected, axis=0)
