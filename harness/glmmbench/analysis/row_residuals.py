"""Each row's residual, of the four kinds that users ask for."""

from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from glmmbench.analysis.checks.deviance import row_deviances
from glmmbench.analysis.estimate import Estimate
from glmmbench.analysis.residuals import MAX_ROWS, drawn_distribution, normal_scores, ranks_among_simulations
from glmmbench.arrays import Floats
from glmmbench.contract import Fit
from glmmbench.errors import unknown_name
from glmmbench.inference.effects import group_effects
from glmmbench.inference.prediction.predict import predict

Kind: TypeAlias = Literal["response", "pearson", "deviance", "quantile"]


def fitted_values(fit: Fit, values: Floats) -> Floats:
    """The mean of each row, per trial, as `predict` has it. An optimiser's own modes spare the work of the errors."""
    if fit.draws is not None or len(fit.effects) != len(fit.model.layout.blocks):
        return predict(fit).estimate
    return _at_effects(fit, values).moments[0] / fit.model.trials


@np.errstate(all="ignore")
def row_residuals(fit: Fit, values: Floats, kind: Kind, seed: int) -> Floats:
    if kind not in get_args(Kind):
        raise unknown_name("kind of residual", str(kind), get_args(Kind))
    if kind == "response":
        return fit.model.y / fit.model.trials - fitted_values(fit, values)
    estimate = _at_effects(fit, values)
    if kind == "pearson":
        weights = 1.0 if fit.model.multipliers is None else fit.model.multipliers
        return np.asarray(np.sqrt(weights) * estimate.pearson)
    if kind == "deviance":
        return np.asarray(np.sign(estimate.pearson) * np.sqrt(np.maximum(row_deviances(estimate), 0)))
    return _quantile_residuals(estimate, np.random.default_rng(seed))


def _at_effects(fit: Fit, values: Floats) -> Estimate:
    """Residuals need no errors, so any method's fit will do."""
    unknown = np.full(len(values), np.nan)
    return Estimate(replace(fit, effects=tuple(group_effects(fit))), fit.model, values, unknown, np.diag(unknown))


def _quantile_residuals(estimate: Estimate, rng: np.random.Generator) -> Floats:
    """Standard normal if the model is right. With the seed 1 and up to MAX_ROWS rows, they are those of the checks."""
    y, (distribution, _) = estimate.model.y, drawn_distribution(estimate, rng)
    batches = (slice(first, first + MAX_ROWS) for first in range(0, len(y), MAX_ROWS))
    return normal_scores(
        np.concatenate([ranks_among_simulations(distribution.take(rows), y[rows], rng)[1] for rows in batches])
    )
