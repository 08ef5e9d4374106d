"""DIC, WAIC and LOO from a sampler's draws."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import logit, logsumexp

from glmmbench.contract import Draws, Fit
from glmmbench.engine.predictors import dispersion_of, linear_predictors
from glmmbench.engine.rows import log_density
from glmmbench.engine.sampling.derived import rate_names
from glmmbench.model.families import get_family
from glmmbench.model.model import Model
from glmmbench.model.parts import Floats

MOST_DRAWS = 2000
FEWEST_DRAWS = 100
MOST_CELLS = 10_000_000
"""Draws times rows that are held at once. Larger data get fewer draws, and past that no criteria."""
MOST_LOO_ROWS = 10_000
UNRELIABLE_K = 0.7


def information_criteria(fit: Fit) -> dict[str, Any]:
    """DIC, WAIC and LOO on the deviance scale, with `likelihood` saying in words which likelihood all three use.

    Empty if the fit has no draws, lacks those of its random effects, or has too many rows. `p_dic` is half the variance
    of the deviance. `loo_unreliable` counts the rows whose Pareto k is above 0.7.
    """
    draws, model = fit.draws, fit.model
    most_draws = min(MOST_DRAWS, MOST_CELLS // model.nobs)
    if draws is None or len(draws.effects) != len(model.layout.blocks) or most_draws < FEWEST_DRAWS:
        return {}
    likelihood, row_densities = _likelihood(model, draws)
    pointwise = np.array([row_densities(chain, draw) for chain, draw in _spread(draws, most_draws)])
    deviance = -2 * pointwise.sum(axis=1)
    p_dic = deviance.var(ddof=1) / 2
    p_waic = pointwise.var(axis=0, ddof=1)
    waic = -2 * (logsumexp(pointwise, axis=0, b=1 / len(pointwise)) - p_waic)
    criteria = {
        "likelihood": likelihood,
        "draws": len(pointwise),
        "dic": float(deviance.mean() + p_dic),
        "p_dic": float(p_dic),
        "waic": float(waic.sum()),
        "waic_se": float(waic.std() * np.sqrt(model.nobs)),
        "p_waic": float(p_waic.sum()),
    }
    return criteria | (_loo(pointwise) if model.nobs <= MOST_LOO_ROWS else {})


def _spread(draws: Draws, most: int) -> Iterator[tuple[int, int]]:
    """(chain, draw), evenly spaced over the draws whose random effects were kept."""
    chains, length = (draws.effects[0] if draws.effects else draws.parameters).shape[:2]
    for position in np.linspace(0, chains * length - 1, min(most, chains * length)).astype(int):
        yield divmod(int(position), length)


def _likelihood(model: Model, draws: Draws) -> tuple[str, Callable[[int, int], Floats]]:
    """What the likelihood is conditional on, and each row's log density under it at one (chain, draw)."""
    if "a/(a+b)" in draws.derived and rate_names(model.nobs)[-1] in draws.derived:
        rates = np.stack([draws.derived[name] for name in rate_names(model.nobs)], axis=-1)
        logits, binomial = logit(np.clip(rates, 1e-300, 1 - 1e-16)), get_family("binomial")
        return "binomial, conditional on each row's rate", lambda chain, draw: log_density(
            binomial, model.y, model.trials, logits[chain, draw], None, np.nan
        )

    def row_densities(chain: int, draw: int) -> Floats:
        values = draws.parameters[chain, draw * (draws.effects_thinning if draws.effects else 1)]
        eta, zeta = linear_predictors(model, values, [effects[chain, draw] for effects in draws.effects])
        return log_density(model.family, model.y, model.trials, eta, zeta, dispersion_of(model, values))

    given = "the random effects" if draws.effects else "the parameters alone"
    summed = ", with structural zeros summed out" if model.zi is not None and not model.family.truncated else ""
    return f"{model.family.name}, conditional on {given}{summed}", row_densities


def _loo(pointwise: Floats) -> dict[str, Any]:
    """Pareto-smoothed importance sampling, once for each distinct row."""
    from arviz_stats.base import array_stats

    fingerprint = pointwise.mean(axis=0) + 1j * pointwise[0]
    _, first, copies = np.unique(fingerprint, return_index=True, return_inverse=True)
    distinct = pointwise.T[first]
    elpd, k, effective = distinct[:, 0].copy(), np.zeros(len(first)), np.zeros(len(first))
    # ArviZ refuses a row whose largest weights are all equal, as they are for a certain outcome or a stuck chain.
    ordered = np.sort(distinct, axis=1)
    smooth = ordered[:, 0] < ordered[:, 19] - 1e-12
    k[~smooth & (ordered[:, -1] - ordered[:, 0] > 1e-6)] = np.inf
    elpd[~smooth] = -logsumexp(-distinct[~smooth], axis=1, b=1 / len(pointwise))
    if smooth.any():
        with np.errstate(all="ignore"):
            elpd[smooth], k[smooth], effective[smooth] = array_stats.loo(distinct[smooth, None, :])
    loo = -2 * elpd[copies]
    return {
        "loo": float(loo.sum()),
        "loo_se": float(loo.std() * np.sqrt(len(loo))),
        "p_loo": float(effective[copies].sum()),
        "loo_unreliable": int(np.sum(~(k[copies] <= UNRELIABLE_K))),
    }
