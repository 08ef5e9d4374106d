"""Quantities that follow from any sampler's draws: the rates of a model whose priors are stated on rates."""

import numpy as np
from scipy.special import expit

from glmmbench.arrays import Floats
from glmmbench.model.model import Model

MOST_RATES = 100
"""Past this many rows, a beta-binomial's own rates are left out."""


def rate_names(count: int) -> list[str]:
    return ["rate"] if count == 1 else [f"rate[{number}]" for number in range(1, count + 1)]


def derived_draws(model: Model, parameters: Floats) -> dict[str, Floats]:
    """Under a `shapes` prior: a, b, a/(a+b) and each row's rate. Under beta priors: each coefficient as a rate."""
    for prior in model.sampling_priors:
        if prior.applies_to == "shapes":
            intercept, phi = prior.parameters
            return _partial_pooling(model, expit(parameters[..., intercept]), parameters[..., phi])
    on_rates = sorted(
        prior.parameters[0]
        for prior in model.sampling_priors
        if prior.distribution == "beta" and model.parameters[prior.parameters[0]].component == "cond"
    )
    names = rate_names(len(on_rates))
    return {name: expit(parameters[..., index]) for name, index in zip(names, on_rates, strict=True)}


def _partial_pooling(model: Model, mean: Floats, phi: Floats) -> dict[str, Floats]:
    a, b = mean * phi, (1 - mean) * phi
    derived = {"a": a, "b": b, "a/(a+b)": mean}
    if model.nobs <= MOST_RATES:
        # Seeded by the draws, so that the same chains give the same rates and other chains give independent ones.
        rng = np.random.default_rng(np.ascontiguousarray(a[:, 0]).view(np.uint32))
        tiny = np.finfo(float).tiny
        for name, successes, trials in zip(rate_names(model.nobs), model.y, model.trials, strict=True):
            derived[name] = rng.beta(a + successes + tiny, b + (trials - successes) + tiny)
    return derived
