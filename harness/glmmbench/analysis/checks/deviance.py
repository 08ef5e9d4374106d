"""The deviance of a fit, and how much of the null model's it explains."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from glmmbench.analysis.checks.check import Check
from glmmbench.analysis.estimate import Estimate
from glmmbench.analysis.residuals import Residuals
from glmmbench.arrays import Floats
from glmmbench.engine.rows.derivatives import CHANNELS, FIRST, VARYING, E, L, derivatives
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.distribution import Distribution
from glmmbench.model.families import Family

_REACH = 30.0
"""On the link scale, as good as infinite."""


def deviances(estimate: Estimate) -> tuple[float, float]:
    """(residual, null), at the fitted dispersion. The null model has the intercepts and the offsets alone."""
    model = estimate.model
    family, y, fitted = model.family, model.y, estimate.distribution
    weights = np.ones(len(y)) if model.weights is None else model.weights
    residual = float(row_deviances(estimate).sum())
    if family.is_linear:
        rest = y - model.cond.offset
        return residual, float(weights @ (rest - np.average(rest, weights=weights)) ** 2)
    if family.response.has_units:  # at an SD of 1, twice the loss is the sum of squares
        fitted, weights = fitted._replace(predictors={**fitted.predictors, "disp": 0.0}), np.ones(len(y))
    offsets = {name: part.offset for name, part in model.predictors.items() if CHANNELS.index(name) < VARYING}
    flat, wanted = fitted._replace(predictors={**fitted.predictors, **offsets}), [L, *FIRST[: len(offsets)]]
    link, typical = family.link, _typical_mean(family, y.mean(), model.trials.mean())
    centres = np.array([link.forward(typical) - model.cond.offset.mean(), -1.0])[: len(offsets)]
    units = np.ones(len(offsets))
    if not (link.gives_logit or link.takes_effort):  # the predictor has the units of the mean, or of a power of it
        units[0] = abs(link.forward(typical)) / 10

    def cost(steps: Floats) -> tuple[float, Floats]:
        sums = derivatives(flat.moved(**dict(zip(offsets, centres + units * steps, strict=True))), y, wanted) @ weights
        return np.nan_to_num(-sums[0], nan=1e300), -sums[1:] * units

    null = -minimize(cost, 0 * units, jac=True, method="L-BFGS-B", bounds=[(-_REACH, _REACH)] * len(units)).fun
    return residual, residual + 2 * (derivatives(fitted, y, [L])[0] @ weights - null)


def row_deviances(estimate: Estimate) -> Floats:
    """Each row's part of the residual deviance."""
    model, fitted = estimate.model, estimate.distribution
    y, weights = model.y, 1.0 if model.weights is None else model.weights
    if model.family.response.has_units:
        return np.asarray(weights * (y - estimate.moments[0]) ** 2)
    # The best mean is the same on any link, and only the family's own reaches all means.
    own = fitted.without("zi")._replace(family=replace(model.family, chosen_link=None))
    saturated = np.zeros(len(y))  # a zero can be given probability 1
    saturated[y > 0] = _saturated(own.take(y > 0), y[y > 0])
    return np.asarray(2 * weights * (saturated - derivatives(fitted, y, [L])[0]))


def _typical_mean(family: Family, y: Any, trials: Any) -> Any:
    """For each trial, and inside the family's range."""
    if family.response.has_trials:
        return (y + 0.5) / (trials + 1)
    return y if family.response.has_units else np.clip(y, 1e-300, 1 - 1e-9 if family.response.is_share else np.inf)


def _saturated(rows: Distribution, y: Floats) -> Floats:
    """Each row at its own best predictor, found by bisection: in most families that is not the link of the response."""
    codes = np.arange(len(y)) if np.ndim(rows.dispersion) else pd.factorize(y + 1j * rows.trials)[0]
    firsts = np.unique(codes, return_index=True)[1]
    y, rows, reach = y[firsts], rows.take(firsts), _REACH
    start = rows.family.link.forward(_typical_mean(rows.family, y, rows.trials))
    rows = rows._replace(predictors={**rows.predictors, "cond": start})
    for _ in range(30):
        reach /= 2
        rows = rows.moved(cond=np.where(derivatives(rows, y, [E])[0] > 0, reach, -reach))
    return np.asarray(derivatives(rows, y, [L])[0][codes])


@dataclass(frozen=True)
class Deviance(Check):
    residual: float
    null: float


def deviance_check(residuals: Residuals) -> Deviance | None:
    if all(term == INTERCEPT or component == "disp" for component, term in residuals.estimate.model.parameters):
        return None
    found = Deviance(None, *deviances(residuals.estimate))
    return found if found.null > 1e-9 else None
