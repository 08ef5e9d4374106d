"""The deviance of a fit, and how much of the null model's it explains."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import logit

from glmmbench.arrays import Floats
from glmmbench.engine.predictors import dispersion_of
from glmmbench.engine.rows.derivatives import E, L, Z, derivatives
from glmmbench.formula.columns import INTERCEPT
from glmmbench.judge.analysis.checks.findings import check
from glmmbench.judge.analysis.estimate import Estimate
from glmmbench.judge.analysis.layers import table
from glmmbench.judge.exhibit import Exhibit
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


def deviance_check(estimate: Estimate) -> Exhibit | None:
    if all(term == INTERCEPT or component == "disp" for component, term in estimate.model.parameters):
        return None
    residual, null = deviances(estimate)
    if not null > 1e-9:
        return None
    share = 1 - residual / null
    share = 0.0 if abs(share) < 1e-7 else share
    fit = estimate.fit
    terms = "fixed and random effects together explain" if estimate.modes else "model explains"
    return check(
        "deviance",
        "Explained deviance",
        None,
        f"The {terms} {share:.1%} of the null model's deviance."
        + " A low share alone does not make a model wrong." * bool(share < 0.3),
        table=table(
            ["Null deviance", "Residual deviance", "Residual df", "Explained, %", "Log-likelihood", "AIC"],
            [[null, residual, estimate.residual_df, 100 * share, fit.loglik, None if fit.model.priors else fit.aic]],
        ),
    )
