"""DIC, WAIC and LOO from a sampler's draws."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.special import logit

from glmmbench.arrays import Floats
from glmmbench.contract import Draws, Fit
from glmmbench.engine.obstacles import is_mixture
from glmmbench.engine.rows.derivatives import L, derivatives
from glmmbench.engine.sampling.rates import rate_names
from glmmbench.model.distribution import Distribution
from glmmbench.model.families import get_family
from glmmbench.model.model import Model

MOST_DRAWS = 2000
FEWEST_DRAWS = 100
MOST_CELLS = 10_000_000
"""Draws times rows that are held at once. Larger data get fewer draws, and past that no criteria."""
MOST_LOO_ROWS = 10_000
UNRELIABLE_K = 0.7
HARMLESS_WEIGHT = 0.005
"""If no draw has more than this share of a row's importance weight, there is no tail to smooth."""


def information_criteria(fit: Fit) -> dict[str, Any]:
    """DIC, WAIC and LOO on the deviance scale, with `likelihood` saying in words which likelihood all three use.

    Empty if the fit has no draws, lacks those of its random effects, or has too few draws or too many rows.
    `p_dic` is half the variance of the deviance. `loo_unreliable` counts the rows whose Pareto k is above 0.7.
    """
    draws, model = fit.draws, fit.model
    most_draws = min(MOST_DRAWS, MOST_CELLS // model.nobs)
    if draws is None or len(draws.effects) != len(model.layout.blocks):
        return {}
    if len(chosen := _spread(draws, most_draws)) < FEWEST_DRAWS:
        return {}
    likelihood, pointwise = _likelihood(model, draws, chosen)
    deviance = -2 * pointwise.sum(axis=1)
    p_dic = deviance.var(ddof=1) / 2
    p_waic = pointwise.var(axis=0, ddof=1)
    fitted = _log_mean_exp(pointwise)
    waic = -2 * (fitted - p_waic)
    criteria = {
        "likelihood": likelihood,
        "draws": len(pointwise),
        "dic": float(deviance.mean() + p_dic),
        "p_dic": float(p_dic),
        "waic": float(waic.sum()),
        "waic_se": float(waic.std() * np.sqrt(model.nobs)),
        "p_waic": float(p_waic.sum()),
    }
    return criteria | (_loo(pointwise, fitted) if model.nobs <= MOST_LOO_ROWS else {})


def _spread(draws: Draws, most: int) -> list[tuple[int, int]]:
    """(chain, draw), evenly spaced over the draws whose random effects were kept."""
    chains, length = (draws.effects[0] if draws.effects else draws.parameters).shape[:2]
    positions = np.linspace(0, chains * length - 1, min(most, chains * length)).astype(int)
    return [divmod(position, length) for position in positions.tolist()]


def _likelihood(model: Model, draws: Draws, chosen: list[tuple[int, int]]) -> tuple[str, Floats]:
    """What the likelihood is conditional on, and each row's log density under it, as (draw, row)."""
    if "a/(a+b)" in draws.derived and rate_names(model.nobs)[-1] in draws.derived:
        rates = np.stack([draws.derived[name] for name in rate_names(model.nobs)], axis=-1, dtype=float)
        logits = logit(np.clip(rates, 1e-300, 1 - 1e-16))
        rows = (Distribution(get_family("binomial"), model.trials, {"cond": logits[at]}) for at in chosen)
        return "binomial, conditional on each row's rate", _densities(model, rows)

    def state(chain: int, draw: int) -> Distribution:
        values = draws.parameters[chain, draw * (draws.effects_thinning if draws.effects else 1)].astype(float)
        return Distribution.of(model, values, [effects[chain, draw] for effects in draws.effects])

    given = "the random effects" if draws.effects else "the parameters alone"
    summed = ", with structural zeros summed out" if is_mixture(model) else ""
    return f"{model.family.name}, conditional on {given}{summed}", _densities(model, (state(*at) for at in chosen))


def _densities(model: Model, states: Iterable[Distribution]) -> Floats:
    constant, weights = model.family.constant(model.y, model.sizes), model.multipliers
    densities = np.array([derivatives(state, model.y, [L])[0] + constant for state in states])
    return densities if weights is None else densities * weights


def _log_mean_exp(values: Floats) -> Floats:
    peak = values.max(axis=0)
    return peak + np.log(np.exp(values - peak).mean(axis=0))


def _loo(pointwise: Floats, fitted: Floats) -> dict[str, Any]:
    """Importance sampling, with ArviZ's Pareto smoothing once for each distinct row whose weights have a tail."""
    from arviz_stats.base import array_stats

    elpd = -_log_mean_exp(-pointwise)
    tailed = np.flatnonzero(np.exp(elpd - pointwise.min(axis=0)) > HARMLESS_WEIGHT * len(pointwise))
    _, first, copies = np.unique(elpd[tailed] + 1j * fitted[tailed], return_index=True, return_inverse=True)
    distinct, smoothed = pointwise.T[tailed[first]], elpd[tailed[first]]
    # ArviZ refuses a row whose largest weights are all equal, as they are for a certain outcome or a stuck chain.
    ordered = np.sort(distinct, axis=1)
    usable = ordered[:, 0] < ordered[:, 19] - 1e-12
    k = np.where(np.ptp(distinct, axis=1) > 1e-6, np.inf, 0.0)
    if usable.any():
        with np.errstate(all="ignore"):
            smoothed[usable], k[usable], _ = array_stats.loo(distinct[usable, None, :])
    elpd[tailed] = smoothed[copies]
    return {
        "loo": float(-2 * elpd.sum()),
        "loo_se": float(2 * elpd.std() * np.sqrt(len(elpd))),
        "p_loo": float(np.sum(fitted - elpd)),
        "loo_unreliable": int(np.sum(~(k[copies] <= UNRELIABLE_K))),
    }
