"""Predictions with their errors, for the fitted rows or new ones.

An optimiser's errors come from the delta method. They include the parameters' uncertainty, the way that the conditional
modes move with the parameters, and the effects' conditional variance. A sampler's come from its draws.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from scipy.special import expit, logit

from glmmbench.contract.fit import Z_95, Draws, Fit
from glmmbench.engine.conditional import conditional_predictors
from glmmbench.engine.predictors import Parts, linear_predictors, response_moments
from glmmbench.engine.simulate import draw_effects
from glmmbench.errors import InputError, unknown_name
from glmmbench.model.model import Model
from glmmbench.model.parts import Floats

Scale: TypeAlias = Literal["response", "conditional", "link", "zero"]

_MOST_DRAWS = 1000
_CELLS_AT_ONCE = 20_000_000
_STEP = 1e-6


class Prediction(NamedTuple):
    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats


def predict(fit: Fit, parts: Parts | None = None, scale: Scale = "response", effects: bool = True) -> Prediction:
    """The mean response (per trial), the count part's mean, its linear predictor, or the chance of a structural zero.

    Without `effects` every random effect is 0. With them, a new group's is 0 too, and its variance enters the error.
    """
    model = fit.model
    if scale not in get_args(Scale):
        raise unknown_name("scale", scale, get_args(Scale))
    if scale == "zero" and model.zi is None:
        raise InputError("The model has no zero part to predict.")
    if fit.estimates is None:
        raise InputError(f"There is nothing to predict from: the fit's status is {fit.status}.")
    effects = effects and bool(model.layout.blocks)
    if fit.draws is not None and (fit.draws.effects or not effects):
        return _from_draws(model, fit.draws, parts or (model.cond, model.zi), scale, effects)
    values = fit.estimates
    given = conditional_predictors(model, values, parts) if effects else None
    eta, zeta = (given.eta, given.zeta) if given else linear_predictors(model, values, parts=parts)
    cond, zi = parts or (model.cond, model.zi)

    def linked(values: Floats = values, count_shift: float = 0.0, zero_shift: float = 0.0) -> Floats:
        return _linked(model, values, eta + count_shift, None if zeta is None else zeta + zero_shift, scale)

    slopes = [(linked(count_shift=_STEP) - linked(count_shift=-_STEP)) / (2 * _STEP)]
    slopes += [(linked(zero_shift=_STEP) - linked(zero_shift=-_STEP)) / (2 * _STEP)] * (zi is not None)
    gradient = given.gradient(slopes) if given else np.zeros((len(eta), len(values)))
    for slope, part, place in zip(slopes, (cond, zi), (model.layout.cond, model.layout.zi), strict=False):
        gradient[:, place] += slope[:, None] * part.matrix  # type: ignore[union-attr]
    if (index := model.layout.dispersion) is not None:
        nudge = _STEP * values * (np.arange(len(values)) == index)
        gradient[:, index] += (linked(values + nudge) - linked(values - nudge)) / (2 * nudge[index])
    covariance = np.full((len(values),) * 2, np.nan) if fit.covariance is None else fit.covariance
    variance = np.einsum("ij,ij->i", gradient @ covariance, gradient) + (given.variance(slopes) if given else 0.0)
    se = np.sqrt(np.maximum(variance, 0))
    # A row that depends on a coefficient with no finite estimate has no finite error either.
    unbounded = [index for index in fit.at_boundary if index < model.layout.cond.stop]
    middle = linked()
    se[(np.abs(middle) > 15) & (cond.matrix[:, unbounded] != 0).any(axis=1)] = np.nan
    centre, lower, upper = (_unlinked(model, middle + z * se if z else middle, scale) for z in (0, -Z_95, Z_95))
    steepness = {"identity": 1.0, "log": centre, "logit": centre * (1 - centre)}[_link(model, scale)]
    return Prediction(centre, se * steepness, lower, upper)


def _link(model: Model, scale: Scale) -> str:
    return "identity" if scale == "link" else "logit" if scale == "zero" else model.family.link


def _linked(model: Model, values: Floats, eta: Floats, zeta: Floats | None, scale: Scale) -> Floats:
    """The prediction on a scale without limits, where its interval is symmetric."""
    if scale == "zero":
        assert zeta is not None
        return zeta
    zeta = zeta if scale == "response" else None
    if scale == "link" or (zeta is None and not model.family.truncated):
        return eta
    mean = response_moments(model, values, eta, zeta, np.ones(len(eta)))[0]
    return logit(mean) if model.family.link == "logit" else np.log(mean)


def _unlinked(model: Model, linked: Floats, scale: Scale) -> Floats:
    link = _link(model, scale)
    with np.errstate(over="ignore"):
        return linked if link == "identity" else np.exp(linked) if link == "log" else expit(linked)


def _from_draws(model: Model, draws: Draws, parts: Parts, scale: Scale, with_effects: bool) -> Prediction:
    thinning = draws.effects_thinning if with_effects else 1
    chains, length = (draws.effects[0] if with_effects else draws.parameters).shape[:2]
    count = min(chains * length, _MOST_DRAWS, max(200, _CELLS_AT_ONCE // max(len(parts[0].offset), 1)))
    rng, found = np.random.default_rng(0), np.empty((count, len(parts[0].offset)), np.float32 if count < 500 else float)
    for row, position in zip(found, np.linspace(0, chains * length - 1, count).astype(int), strict=True):
        chain, draw = divmod(position, length)
        values, effects = draws.parameters[chain, draw * thinning], []
        if with_effects:
            effects = _with_new_group(
                [effect[chain, draw] for effect in draws.effects], draw_effects(model, values, rng)
            )
        row[:] = _unlinked(
            model, _linked(model, values, *linear_predictors(model, values, effects, parts), scale), scale
        )
    lower, upper = np.quantile(found, [0.025, 0.975], axis=0)
    return Prediction(found.mean(axis=0, dtype=float), found.std(axis=0, ddof=1, dtype=float), lower, upper)


def _with_new_group(effects: Sequence[Floats], fresh: Sequence[Floats]) -> list[Floats]:
    return [np.concatenate([known, new[:1]]) for known, new in zip(effects, fresh, strict=True)]
