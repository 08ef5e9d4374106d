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
from glmmbench.engine.predictors import dispersion_of
from glmmbench.engine.rows.derivatives import E, L, Z, derivatives
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.families import Family

_REACH = 30.0
"""On the link scale, as good as infinite."""


def deviances(estimate: Estimate) -> tuple[float, float]:
    """(residual, null), at the fitted dispersion. The null model has the intercepts and the offsets alone."""
    model = estimate.model
    family, y, trials = model.family, model.y, model.trials
    dispersion = dispersion_of(model, estimate.values)
    eta, zeta = estimate.predictors
    if family.link == "identity":
        centred = y - model.cond.offset
        return float(((y - eta) ** 2).sum()), float(len(y) * centred.var())

    def cost(intercepts: Floats) -> tuple[float, Floats]:
        zero = None if model.zi is None else intercepts[1] + model.zi.offset
        lines = [L, E] if zero is None else [L, E, Z]
        sums = derivatives(family, y, trials, intercepts[0] + model.cond.offset, zero, dispersion, lines).sum(1)
        return -sums[0], -sums[1:]

    start = [float(_link(family, y.mean(), trials.mean()) - model.cond.offset.mean())] + [-1.0] * (zeta is not None)
    null = -minimize(cost, start, jac=True, method="L-BFGS-B", bounds=[(x - _REACH, x + _REACH) for x in start]).fun
    fitted = derivatives(family, y, trials, eta, zeta, dispersion, [L]).sum()
    saturated = _saturated(family, y[y > 0], trials[y > 0], dispersion)  # a zero can be given probability 1
    return 2 * (saturated - fitted), 2 * (saturated - null)


def _link(family: Family, y: Floats, trials: Floats) -> Floats:
    return logit((y + 0.5) / (trials + 1)) if family.link == "logit" else np.log(y + 1e-9)


def _saturated(family: Family, y: Floats, trials: Floats, dispersion: float) -> float:
    """Each row at its own best predictor, found by bisection: in most families that is not the link of the response."""
    codes, pairs = pd.factorize(y + 1j * trials)
    y, trials, repeats = pairs.real, pairs.imag, np.bincount(codes)
    eta, reach = _link(family, y, trials), _REACH
    for _ in range(30):
        reach /= 2
        eta = eta + np.where(derivatives(family, y, trials, eta, None, dispersion, [E])[0] > 0, reach, -reach)
    return float(derivatives(family, y, trials, eta, None, dispersion, [L])[0] @ repeats)


@dataclass(frozen=True)
class Deviance(Check):
    residual: float
    null: float


def deviance_check(residuals: Residuals) -> Deviance | None:
    if all(term == INTERCEPT or component == "disp" for component, term in residuals.estimate.model.parameters):
        return None
    found = Deviance(None, *deviances(residuals.estimate))
    return found if found.null > 1e-9 else None
