"""glum: generalised linear models by IRLS, without a penalty."""

from __future__ import annotations

import math
from importlib import import_module
from typing import TYPE_CHECKING

from glmmbench.contract import Fit, Method, Settings
from glmmbench.methods._shared.scope import load_libraries, not_installed, out_of_scope

if TYPE_CHECKING:
    from glmmbench.model.model import Model

FAMILIES = {
    "poisson": "poisson",
    "quasipoisson": "poisson",
    "binomial": "binomial",
    "gaussian": "normal",
    "geometric": "negative.binomial(1)",
}


class Glum(Method):
    aim = "exact"
    packages = ("glum", "tabmat")

    def unavailable(self) -> str | None:
        return not_installed("glum")

    def supports(self, model: Model) -> str | None:
        if model.family.name == "nbinom2":
            return "glum holds the negative binomial's theta fixed and never estimates it."
        return out_of_scope(model, "glum", FAMILIES)

    def prepare(self, model: Model) -> None:
        load_libraries("glum")
        import_module("glmmbench.methods._shared.optimum")

    def fit(self, model: Model, settings: Settings) -> Fit:
        import numpy as np
        from glum import GeneralizedLinearRegressor
        from scipy.special import gammaln

        from glmmbench.engine.predictors import pearson_dispersion
        from glmmbench.methods._shared.optimum import Answer, library_call
        from glmmbench.methods._shared.scaling import errors_of

        family, offset, trials = model.family, model.cond.offset, model.trials
        # glum conditions the columns best around an intercept of its own, but needs one column besides.
        intercept = len(model.cond.terms) > 1 and model.cond.terms[0] == "(Intercept)"
        matrix = model.cond.matrix[:, int(intercept) :]
        binomial = family.name == "binomial"
        y, weights = (model.y / trials.clip(1), trials) if binomial else (model.y, None)
        glm = GeneralizedLinearRegressor(
            family=FAMILIES[family.name], link=family.link, alpha=0, fit_intercept=intercept, gradient_tol=1e-6
        )
        with library_call() as call:
            glm.fit(matrix, y, sample_weight=weights, offset=offset)
            # It forgets the offset after fitting, and its default errors are the robust ones.
            mean = glm.predict(matrix, offset=offset)
            covariance = glm.covariance_matrix(matrix, y, weights, offset, mu=mean, dispersion=1, robust=False)

        width = len(model.cond.terms)
        covariance *= 1 - width / trials.sum()  # undoes its small-sample factor
        coefficients = np.r_[glm.intercept_, glm.coef_] if intercept else glm.coef_
        variance, loglik = 1.0, None
        if family.quasi:
            variance = pearson_dispersion(model, coefficients)
        else:
            if family.name == "gaussian":
                variance = float(((y - mean) ** 2).mean())
            loglik = float(glm.family_instance.log_likelihood(y, mean, weights, dispersion=variance))
            if binomial:  # it leaves out the binomial coefficients
                loglik += (gammaln(trials + 1) - gammaln(model.y + 1) - gammaln(trials - model.y + 1)).sum()
        answer = Answer(
            coefficients=coefficients,
            errors=errors_of(covariance * variance),
            loglik=loglik,
            converged=glm.n_iter_ < glm.max_iter,
            dispersion=math.sqrt(variance),
            details={"iterations": glm.n_iter_},
        )
        return answer.to_fit(model, call)
