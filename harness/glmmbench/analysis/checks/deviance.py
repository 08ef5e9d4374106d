"""The deviance of a fit, and how much of the null model's it explains."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import logit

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
    if family.is_linear:
        return float(row_deviances(estimate).sum()), float(len(y) * (y - model.cond.offset).var())
    offsets = {name: part.offset for name, part in model.predictors.items() if CHANNELS.index(name) < VARYING}
    flat, wanted = fitted._replace(predictors={**fitted.predictors, **offsets}), [L, *FIRST[: len(offsets)]]

    def cost(intercepts: Floats) -> tuple[float, Floats]:
        sums = derivatives(flat.moved(**dict(zip(offsets, intercepts, strict=True))), y, wanted).sum(1)
        return -sums[0], -sums[1:]

    start = [float(_link(family, y.mean(), model.trials.mean()) - model.cond.offset.mean()), -1.0][: len(offsets)]
    null = -minimize(cost, start, jac=True, method="L-BFGS-B", bounds=[(x - _REACH, x + _REACH) for x in start]).fun
    residual = float(row_deviances(estimate).sum())
    return residual, residual + 2 * (derivatives(fitted, y, [L]).sum() - null)


def row_deviances(estimate: Estimate) -> Floats:
    """Each row's part of the residual deviance."""
    y, fitted = estimate.model.y, estimate.distribution
    if estimate.model.family.is_linear:
        return np.asarray((y - fitted.predictors["cond"]) ** 2)
    saturated = np.zeros(len(y))  # a zero can be given probability 1
    saturated[y > 0] = _saturated(fitted.without("zi").take(y > 0), y[y > 0])
    return np.asarray(2 * (saturated - derivatives(fitted, y, [L])[0]))


def _link(family: Family, y: Floats, trials: Floats) -> Floats:
    return logit((y + 0.5) / (trials + 1)) if family.response.has_trials else np.log(y + 1e-9)


def _saturated(rows: Distribution, y: Floats) -> Floats:
    """Each row at its own best predictor, found by bisection: in most families that is not the link of the response."""
    codes = np.arange(len(y)) if np.ndim(rows.dispersion) else pd.factorize(y + 1j * rows.trials)[0]
    firsts = np.unique(codes, return_index=True)[1]
    y, rows, reach = y[firsts], rows.take(firsts), _REACH
    rows = rows._replace(predictors={**rows.predictors, "cond": _link(rows.family, y, rows.trials)})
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
