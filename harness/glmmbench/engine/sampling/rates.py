"""Models whose priors are stated on binomial rates: the rates in any sampler's draws, and the conjugate posterior."""

import numpy as np
from scipy import special

from glmmbench.arrays import Floats
from glmmbench.contract import Draws, Fit
from glmmbench.model.model import Model

MOST_RATES = 100
"""Past this many rows, a beta-binomial's own rates are left out."""
_CHAINS, _DRAWS = 4, 1000
_QUANTILES = {"lower": 0.025, "median": 0.5, "upper": 0.975}


def rate_names(count: int) -> list[str]:
    return ["rate"] if count == 1 else [f"rate[{number}]" for number in range(1, count + 1)]


def derived_draws(model: Model, parameters: Floats) -> dict[str, Floats]:
    """Under a `shapes` prior: a, b, a/(a+b) and each row's rate. Under beta priors: each coefficient as a rate."""
    for prior in model.sampling_priors:
        if prior.applies_to == "shapes":
            intercept, phi = prior.parameters
            return _partial_pooling(model, special.expit(parameters[..., intercept]), parameters[..., phi])
    on_rates = sorted(
        prior.parameters[0]
        for prior in model.sampling_priors
        if prior.distribution == "beta" and model.parameters[prior.parameters[0]].component == "cond"
    )
    names = rate_names(len(on_rates))
    return {name: special.expit(parameters[..., index]) for name, index in zip(names, on_rates, strict=True)}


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
