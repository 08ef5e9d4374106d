"""A model's linear predictors and the moments of its response, at given parameter values."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy.special import expit

from glmmbench.arrays import Floats
from glmmbench.model.model import Model
from glmmbench.model.parts import Predictor

Parts: TypeAlias = tuple[Predictor, Predictor | None]


def dispersion_of(model: Model, values: Floats) -> float:
    """NaN if the family has none."""
    return np.nan if model.layout.dispersion is None else float(values[model.layout.dispersion])


def linear_predictors(
    model: Model,
    values: Floats,
    effects: Sequence[Floats] = (),
    parts: Parts | None = None,
) -> tuple[Floats, Floats | None]:
    """(eta, zeta), at random effects of 0 unless `effects` gives them, levels by columns, for each block.

    `parts`, from `model.predictors_for`, stands in for the model's own rows. A new group, whose code is -1, has
    an effect of 0 unless `effects` holds one more level for it.
    """
    cond, zi = parts or (model.cond, model.zi)
    eta = _evaluate(cond, values[model.layout.cond], effects[: len(cond.random)])
    return eta, None if zi is None else _evaluate(zi, values[model.layout.zi], effects[len(cond.random) :])


def _evaluate(part: Predictor, coefficients: Floats, effects: Sequence[Floats]) -> Floats:
    total = part.matrix @ coefficients + part.offset
    for term, effect in zip(part.random, effects, strict=False):
        for column, by_level in zip(term.matrix.T, effect.T, strict=True):
            total += column * np.append(by_level, [0.0] * (len(by_level) == len(term.levels)))[term.codes]
    return total


def response_moments(
    model: Model, values: Floats, eta: Floats, zeta: Floats | None, trials: Floats | None = None
) -> tuple[Floats, Floats]:
    """The mean and variance of the response given its predictors, structural zeros included."""
    mean, variance = model.family.moments(eta, model.trials if trials is None else trials, dispersion_of(model, values))
    if zeta is None:
        return mean, variance
    counted = expit(-zeta)
    return counted * mean, counted * (variance + expit(zeta) * mean**2)


def residual_df(model: Model) -> int:
    """Rows less parameters. As in R, a dispersion is not counted."""
    return model.nobs - len(model.parameters) + (model.layout.dispersion is not None)


def pearson_residuals(y: Floats, mean: Floats, variance: Floats) -> Floats:
    return (y - mean) / np.sqrt(np.maximum(variance, 1e-300))


def pearson_dispersion(model: Model, values: Floats, effects: Sequence[Floats] = ()) -> float:
    """Pearson's χ² over its degrees of freedom; NaN if there are none."""
    residuals = pearson_residuals(model.y, *response_moments(model, values, *linear_predictors(model, values, effects)))
    return float(residuals @ residuals / residual_df(model)) if residual_df(model) > 0 else np.nan
