"""Where families, links, weights and formulas meet. The contract test tries each alone, and a pair may be wrong."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from glmmbench import Model

FIXED = {
    "gamma, inverse": ("amount ~ x", {"family": "gamma", "link": "inverse"}),
    "gamma, weights": ("amount ~ x", {"family": "gamma", "weights": "w"}),
    "gamma, disp": ("amount ~ x", {"family": "gamma", "disp": "~x"}),
    "gamma hurdle": ("biomass ~ x", {"family": "gamma", "zi": "~1"}),
    "gamma hurdle, weights": ("biomass ~ x", {"family": "gamma", "zi": "~x", "weights": "w"}),
    "lognormal hurdle": ("biomass ~ x", {"family": "lognormal", "zi": "~x"}),
    "tweedie, disp": ("catch ~ x", {"family": "tweedie", "disp": "~x"}),
    "beta, weights": ("share ~ x", {"family": "beta", "weights": "w"}),
    "beta, probit": ("share ~ x", {"family": "beta", "link": "probit"}),
    "beta hurdle, disp": ("cover ~ x", {"family": "beta", "zi": "~x", "disp": "~x"}),
    "binomial, weights": ("cbind(k, 6 - k) ~ x", {"family": "binomial", "weights": "w"}),
    "binary, probit, weights": ("cbind(seen, 1 - seen) ~ x", {"family": "binomial", "link": "probit", "weights": "w"}),
    "binomial, log": ("cbind(k, 20 - k) ~ x", {"family": "binomial", "link": "log"}),
    "poisson, inverse": ("k ~ x", {"link": "inverse"}),
    "nbinom2, weights": ("count ~ x", {"family": "nbinom2", "weights": "w"}),
    "geometric, sqrt, weights": ("count ~ x", {"family": "geometric", "link": "sqrt", "weights": "w"}),
    "zero inflation, weights": ("count ~ x", {"zi": "~1", "weights": "w"}),
    "precisions": ("amount ~ x", {"family": "gaussian", "weights": "w"}),
    "precisions, log": ("amount ~ x", {"family": "gaussian", "link": "log", "weights": "w"}),
    "precisions, disp": ("amount ~ x", {"family": "gaussian", "weights": "w", "disp": "~x"}),
}
MIXTURES = FIXED | {f"{name}, mixed": (f"{formula} + (1|g)", rest) for name, (formula, rest) in FIXED.items()}
MIXTURES["a series among other terms"] = ("visits ~ x + (x|g) + ar1(t|g)", {})
MIXTURES["a smooth field before an intercept"] = ("visits ~ x + matern(t|g) + (1|g)", {})
MIXTURES["quasibinomial, weights"] = ("cbind(k, 6 - k) ~ x", {"family": "quasibinomial", "weights": "w"})
MIXTURES["precisions, REML"] = ("amount ~ x + (1|g)", {"family": "gaussian", "weights": "w", "reml": True})


def _waves(rng, rows):
    return np.convolve(rng.normal(0, 0.3, rows + 2), np.ones(3), "valid")


@cache
def mixture(name):
    rng, g = np.random.default_rng(4), np.arange(300) // 15
    x, kept = rng.uniform(-1, 1, len(g)), rng.random(len(g)) > 0.25
    eta = 0.4 * x + rng.normal(0, 0.35, 20)[g]
    mean, chance = np.exp(1 + eta), expit(2 * eta - 0.5)
    frame = pd.DataFrame({"x": x, "g": g, "w": rng.uniform(0.5, 3, len(g))}).assign(
        amount=rng.gamma(5, mean / 5),
        biomass=lambda rows: rows.amount * kept,
        catch=rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),
        share=rng.beta(12 * chance, 12 * (1 - chance)),
        cover=lambda rows: rows.share * kept,
        k=rng.binomial(6, chance),
        seen=rng.binomial(1, chance),
        count=rng.poisson(2 * mean) * kept,
        t=np.arange(len(g)) % 15,
        visits=rng.poisson(np.exp(2 + 2 * eta + x * rng.normal(0, 0.4, 20)[g] + _waves(rng, len(g)))),
    )
    formula, arguments = MIXTURES[name]
    return Model(formula, frame, **arguments)
