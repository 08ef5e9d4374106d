"""Predictions with their errors, for the fitted rows or new ones.

An optimiser's errors come from the delta method. They include the parameters' uncertainty, the way that the conditional
modes move with the parameters, and the effects' conditional variance. A sampler's come from its draws.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from scipy.special import expit, log_expit, stdtrit

from glmmbench.arrays import Floats
from glmmbench.contract.fit import Z_95, Draws, Fit
from glmmbench.engine.rows.derivatives import D, E, L, derivatives
from glmmbench.errors import InputError, unknown_name
from glmmbench.inference.conditional import conditional_predictors
from glmmbench.model.distribution import Distribution, draw_effects
from glmmbench.model.families import get_family
from glmmbench.model.links import Link, get_link
from glmmbench.model.links.logit import LINK as LOGIT
from glmmbench.model.model import Model
from glmmbench.model.parts import Parts

Scale: TypeAlias = Literal["response", "conditional", "link", "zero"]

_MOST_DRAWS = 1000
_CELLS_AT_ONCE = 20_000_000


class Prediction(NamedTuple):
    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats


class _Linked(NamedTuple):
    """The prediction on a scale without limits, where its interval is symmetric."""

    link: Link
    value: Floats
    slopes: dict[str, Any]
    """In the predictors that it depends on."""


@np.errstate(all="ignore")  # far from the data a mean may overflow, and is then infinite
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
        return _from_draws(model, fit.draws, parts or model.predictors, scale, effects)
    values = fit.estimates
    given = conditional_predictors(model, values, parts) if effects else None
    link, middle, slopes = _linked(given.distribution if given else Distribution.of(model, values, parts=parts), scale)
    slopes = {
        name: slopes.get(name, 0.0) + np.zeros(len(middle)) for name in (*model.predictors, *model.layout.constants)
    }
    parts = parts or model.predictors
    gradient = given.gradient(slopes) if given else np.zeros((len(middle), len(values)))
    for name, part in parts.items():
        gradient[:, model.layout.fixed[name]] += slopes[name][:, None] * part.matrix
    for name, index in model.layout.constants.items():
        gradient[:, index] += slopes[name] / model.parameters[index].support.slope(values[index])
    covariance = np.full((len(values),) * 2, np.nan) if fit.covariance is None else fit.covariance
    variance = np.einsum("ij,ij->i", gradient @ covariance, gradient) + (given.variance(slopes) if given else 0.0)
    se = np.sqrt(np.maximum(variance, 0))
    # A row that depends on a coefficient with no finite estimate has no finite error either.
    unbounded = [index for index in fit.at_boundary if index < model.layout.cond.stop]
    se[(np.abs(middle) > 15) & (parts["cond"].matrix[:, unbounded] != 0).any(axis=1)] = np.nan
    reach = Z_95 * se
    if fit.freedom is not None:  # within a known group, the error is mostly that of the group's own rows
        is_new = [term.codes < 0 for part in parts.values() for term in part.random]
        chosen = np.any(is_new, axis=0) if effects else slice(None)
        reach[chosen] = stdtrit(fit.freedom.of(gradient[chosen]), 0.975) * se[chosen]
    ends = np.sort([link.inverse(middle + side * reach) for side in (-1, 1)], axis=0)  # a link may fall
    return Prediction(link.inverse(middle), se * np.abs(link.slope(middle)), *ends)


def _linked(rows: Distribution, scale: Scale) -> _Linked:
    family, eta, zeta = rows.family, rows.predictors["cond"], rows.predictors.get("zi")
    if scale == "zero":
        return _Linked(LOGIT, rows.predictors["zi"], {"zi": 1.0})
    if scale == "link":
        return _Linked(get_link("identity"), eta, {"cond": 1.0})
    if not (family.untruncated or family.mean_on_scale) and (scale != "response" or zeta is None):
        return _Linked(family.link, eta, {"cond": 1.0})
    link, value = family.scale, family.on_scale(eta)
    slopes: dict[str, Any] = {"cond": family.link.slope(eta) / link.slope(value) if family.chosen_link else 1.0}
    if base := family.untruncated:  # the mean is divided by 1 - P(0)
        untruncated = rows.without("zi")._replace(family=get_family(base.name, family.link))
        log_zero, by_eta, by_dispersion = derivatives(untruncated, np.zeros(1), [L, E, D])
        odds = 1 / np.expm1(-log_zero)
        value, slopes = value + np.log1p(odds), {"cond": slopes["cond"] + odds * by_eta, "disp": odds * by_dispersion}
    if family.mean_on_scale:
        value, *by_channel = family.mean_on_scale(eta, *rows.shapes)
        slopes = dict(zip(("cond", "shape1", "shape2"), by_channel, strict=False))
    if scale != "response" or zeta is None:
        return _Linked(link, value, slopes)
    if not family.response.is_share:
        return _Linked(link, value + log_expit(-zeta), slopes | {"zi": -expit(zeta)})
    # The odds against a success that must pass both parts are exp(-eta) + exp(zeta) + exp(zeta - eta).
    whole = -np.logaddexp(zeta, -value - log_expit(-zeta))
    by_mean, by_zeros = np.exp(whole - value - log_expit(-zeta)), -np.exp(whole + zeta - log_expit(value))
    return _Linked(link, whole, {"cond": slopes["cond"] * by_mean, "zi": by_zeros})


def _from_draws(model: Model, draws: Draws, parts: Parts, scale: Scale, with_effects: bool) -> Prediction:
    """Many rows get fewer draws, and are taken in batches."""
    rows = np.arange(len(parts["cond"].offset))
    count = min(_MOST_DRAWS, max(200, _CELLS_AT_ONCE // len(rows)))
    has_new_group = with_effects and any(term.codes.min() < 0 for part in parts.values() for term in part.random)
    summaries = []
    for batch in np.array_split(rows, math.ceil(count * len(rows) / _CELLS_AT_ONCE)):
        taken = {name: part.take(batch) for name, part in parts.items()}
        found = typical = _at_draws(model, draws, count, taken, scale, with_effects, fresh=has_new_group)
        if has_new_group:  # the estimate is for a typical group, as an optimiser's is
            typical = _at_draws(model, draws, count, taken, scale, with_effects, fresh=False)
        summaries.append([typical.mean(axis=0), found.std(axis=0, ddof=1), *np.quantile(found, [0.025, 0.975], axis=0)])
    return Prediction(*np.concatenate(summaries, axis=1))


def _at_draws(
    model: Model, draws: Draws, most: int, parts: Parts, scale: Scale, with_effects: bool, fresh: bool
) -> Floats:
    """The prediction, as (draw, row). A new group's effect is 0, or if `fresh` is drawn anew each time."""
    thinning = draws.effects_thinning if with_effects else 1
    chains, length = (draws.effects[0] if with_effects else draws.parameters).shape[:2]
    rng, found = np.random.default_rng(0), np.empty((min(chains * length, most), len(parts["cond"].offset)))
    for row, position in zip(found, np.linspace(0, chains * length - 1, len(found)).astype(int), strict=True):
        chain, draw = divmod(position, length)
        values = draws.parameters[chain, draw * thinning].astype(float)
        effects = [effect[chain, draw] for effect in draws.effects] if with_effects else []
        if fresh:
            effects = _with_new_group(effects, draw_effects(model, values, rng))
        linked = _linked(Distribution.of(model, values, effects, parts), scale)
        row[:] = linked.link.inverse(linked.value)
    return found


def _with_new_group(effects: Sequence[Floats], fresh: Sequence[Floats]) -> list[Floats]:
    return [np.concatenate([known, new[:1]]) for known, new in zip(effects, fresh, strict=True)]
