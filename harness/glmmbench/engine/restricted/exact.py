"""The default fit where the likelihood needs no approximation: Gaussian models, and those without random effects."""

import math
from dataclasses import replace

from glmmbench.arrays import Floats
from glmmbench.contract import Fit
from glmmbench.contract.fit import CONVERGED
from glmmbench.contract.freedom import BY_REML, Freedom
from glmmbench.engine.laplace.fit import by_cross_products, fit_laplace
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.optimise.result import to_fit
from glmmbench.engine.optimise.search import Search
from glmmbench.engine.restricted.few_groups import for_few_groups
from glmmbench.model.distribution import residual_df
from glmmbench.model.model import Model


def fit_exact(model: Model, threads: int = 1, start: Floats | None = None) -> Fit:
    """Gaussian estimates are REML's, unless the model has priors or says otherwise. `loglik` is the likelihood's."""
    if model.reml is None and model.layout.blocks and (fit := by_cross_products(model, threads, blended=True)):
        return replace(fit, notes=(*fit.notes, BY_REML))
    if model.reml is None and model.priors and model.layout.blocks:
        search = Search(LaplaceObjective(model, threads=threads))
        found = search.best(start)
        return for_few_groups(to_fit(search, found, {}, objective="exact"), search, found)
    fit = fit_laplace(model, threads=threads, start=start)
    if model.reml is not None or fit.status not in CONVERGED:
        return fit
    if model.family.is_linear and not model.priors and (model.layout.blocks or "disp" in model.predictors):
        restricted = fit_laplace(model.replace(reml=True), threads=threads, start=fit.estimates)
        if restricted.status != "ok" and start is None:  # a boundary may be a lesser optimum
            rival = fit_laplace(restricted.model, threads=threads)
            restricted = max(restricted, rival, key=lambda each: (each.status in CONVERGED, each.loglik or 0.0))
        return replace(restricted, model=model, loglik=fit.loglik, notes=(*restricted.notes, BY_REML))
    is_least_squares = model.family.is_linear and not model.priors
    return _on_residual_df(fit) if is_least_squares or model.family.quasi else fit


def _on_residual_df(fit: Fit) -> Fit:
    """As R's lm and glm give them. A quasi-likelihood's dispersion is on the residual df already."""
    assert fit.estimates is not None and fit.se is not None and fit.covariance is not None
    count = fit.model.layout.cond.stop
    df = residual_df(fit.model)
    if not fit.model.family.quasi:
        growth = math.sqrt(fit.nobs / df)
        estimates, se, covariance = fit.estimates.copy(), fit.se * growth, fit.covariance * growth**2
        estimates[count:] *= growth
        se[count:] *= growth
        covariance[count:, count:] *= growth**2
        fit = replace(fit, estimates=estimates, se=se, covariance=covariance)
    assert fit.covariance is not None
    return replace(fit, freedom=Freedom.residual(fit.covariance[:count, :count], df))
