"""Nakagawa's R² and the intraclass correlation: shares of the variance of the mean's linear predictor.

Nakagawa, Johnson and Schielzeth (2017), with the random slopes of Johnson (2014).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmmbench.analysis.estimate import refit
from glmmbench.arrays import Floats
from glmmbench.contract import Fit
from glmmbench.errors import InputError
from glmmbench.formula.columns import INTERCEPT, Columns
from glmmbench.inference.prediction.averaging import group_variances, term_variances
from glmmbench.model.distribution import Distribution
from glmmbench.model.links import Link
from glmmbench.model.model import Model


class Variances(NamedTuple):
    fixed: float
    groups: dict[str, float]
    """By grouping factor."""
    residual: float
    """The family's own, and that of any effect for each row."""

    @property
    def random(self) -> float:
        return sum(self.groups.values())

    @property
    def total(self) -> float:
        return self.fixed + self.random + self.residual


def variances(fit: Fit, values: Floats) -> Variances:
    model, groups = fit.model, dict[str, float]()
    residual = _family_variance(fit, values)
    for term, predictor, own in model.layout.blocks:
        if predictor == "cond":
            variance = float(term_variances(term, values[own]).mean())
            if term.is_by_row:
                residual += variance
            else:
                groups[term.group] = groups.get(term.group, 0.0) + variance
    fixed = model.cond.fixed @ values[model.layout.cond]
    return Variances(_squares(model, fixed - np.average(fixed, weights=model.weights)), groups, residual)


def _squares(model: Model, deviations: Floats) -> float:
    return float(np.average(deviations**2, weights=model.weights)) * model.nobs / (model.nobs - 1)


def _family_variance(fit: Fit, values: Floats) -> float:
    """The scatter about the mean, carried to the scale of the link."""
    model, link = fit.model, fit.model.cond.link
    rows = Distribution.of(model, values).without("zi")
    if model.family.is_linear:
        mean, variance = rows.moments()
        # Without groups it is the residuals' own variance, which gives the R² of least squares.
        return (
            float(np.average(variance, weights=model.weights))
            if model.layout.blocks
            else _squares(model, model.y - mean)
        )
    latent = _threshold_variance(link) if model.family.response.has_trials else None
    eta = np.full(model.nobs, rows.predictors["cond"].mean() if latent else _typical_predictor(model))
    family = replace(model.family.untruncated or model.family, chosen_link=model.family.chosen_link)
    sizes = np.full(model.nobs, model.sizes.mean())
    rows = Distribution(family, sizes, {**rows.predictors, "cond": eta})
    mean, variance = rows.moments()
    mean, variance = mean / model.trials.mean(), variance / model.trials.mean() ** 2 * (fit.pearson_dispersion or 1.0)
    if latent:  # a binomial's is that of one trial over their number
        return float(np.mean(latent * variance / (mean * (1 - mean))))
    linearised = variance / link.slope(eta) ** 2
    return float(np.mean(np.log1p(linearised) if link.takes_effort else linearised))  # on a log link, a lognormal's


def _threshold_variance(link: Link) -> float | None:
    """Of the distribution whose function the inverse link is, such as π²/3 for the logit. None if it is none."""
    eta, step = np.linspace(-50, 50, 2000, retstep=True)
    with np.errstate(all="ignore"):
        mass = np.nan_to_num(link.slope(eta)) * step
    return float(mass @ eta**2 - (mass @ eta) ** 2) if abs(mass.sum() - 1) < 1e-6 else None


def _typical_predictor(model: Model) -> float:
    """That of the model whose only fixed effect is an intercept, at the mean offset. On a log link, over groups."""
    ones = Columns((INTERCEPT,), np.ones((model.nobs, 1), order="F"))
    null = refit(model.replace(cond=replace(model.cond, fixed=ones), priors=()))
    if null is None:
        raise InputError("R² needs the model without its fixed effects, and the fit of that did not converge.")
    between = group_variances(null.model, null.values, null.model.predictors, "cond").mean()
    return float(null.values[0] + model.cond.offset.mean() + (between / 2 if model.cond.link.takes_effort else 0.0))
