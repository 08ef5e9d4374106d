"""The exact posterior of binomial rates that each have a beta prior."""

import numpy as np
from scipy import special

from glmmbench.contract import Draws, Fit
from glmmbench.engine.sampling.rates import rate_names
from glmmbench.model.model import Model

_CHAINS, _DRAWS = 4, 1000
_QUANTILES = {"lower": 0.025, "median": 0.5, "upper": 0.975}


def conjugate_posterior(model: Model, seed: int) -> Fit:
    """Exact means, SDs and quantiles of each rate and its logit, with independent draws for all that needs draws.

    Each column of the design marks the rows that share one rate.
    """
    shapes = {prior.parameters[0]: prior.arguments for prior in model.sampling_priors}
    a, b = np.array([shapes[index] for index in range(len(model.parameters))]).T
    a, b = a + model.y @ model.cond.matrix, b + (model.trials - model.y) @ model.cond.matrix
    quantiles = {name: special.betaincinv(a, b, level) for name, level in _QUANTILES.items()}
    rates = quantiles | {"estimate": a / (a + b), "se": np.sqrt(a * b / (a + b + 1)) / (a + b)}
    logits = {name: special.logit(values) for name, values in quantiles.items()}
    logits["estimate"] = special.digamma(a) - special.digamma(b)
    logits["se"] = np.sqrt(special.polygamma(1, a) + special.polygamma(1, b))
    logits["z"] = logits["estimate"] / logits["se"]
    logits["p"] = 2 * np.minimum(special.betainc(a, b, 0.5), special.betainc(b, a, 0.5))
    rows = tuple(
        {"component": component, "term": term, "mcse": 0.0, "mcse_sd": 0.0}
        | {name: float(values[index]) for name, values in columns.items()}
        for component, terms, columns in (("cond", model.cond.terms, logits), ("derived", rate_names(len(a)), rates))
        for index, term in enumerate(terms)
    )
    # The logs of gamma draws, by way of a shape above 1 so that none underflows.
    rng, both = np.random.default_rng(seed), np.array([a, b])
    size = (_CHAINS, _DRAWS, *both.shape)
    logs = np.log(rng.gamma(both + 1, size=size)) - rng.standard_exponential(size) / both
    return Fit(model, draws=Draws(logs[:, :, 0] - logs[:, :, 1]), posterior=rows, exact_draws=True)
