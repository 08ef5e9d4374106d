"""glum: generalised linear models by IRLS, without a penalty."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from glmmbench.contract import Settings
from glmmbench.methods._shared.peer import PythonOptimiser
from glmmbench.model.features import families

if TYPE_CHECKING:
    from glmmbench.methods._shared.optimum import Answer
    from glmmbench.model.model import Model

# It holds the negative binomial's theta fixed and never estimates it, so nbinom2 is not among these.
FAMILIES = {
    "poisson": "poisson",
    "quasipoisson": "poisson",
    "binomial": "binomial",
    "gaussian": "normal",
    "geometric": "negative.binomial(1)",
}


class Glum(PythonOptimiser):
    aim = "exact"
    handles = families(*FAMILIES) | {"offset"}
    packages = ("glum", "tabmat")

    def inputs(self, model: Model, settings: Settings) -> tuple[Any, ...]:
        from glum import GeneralizedLinearRegressor

        family, cond, trials = model.family, model.cond, model.trials
        # glum conditions the columns best around an intercept of its own, but needs one column besides.
        intercept = len(cond.terms) > 1 and cond.terms[0] == "(Intercept)"
        y, weights = (model.y / trials.clip(1), trials) if family.name == "binomial" else (model.y, None)
        glm = GeneralizedLinearRegressor(
            family=FAMILIES[family.name], link=family.link, alpha=0, fit_intercept=intercept, gradient_tol=1e-6
        )
        return glm, cond.matrix[:, int(intercept) :], y, weights, cond.offset

    def run(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        glm, matrix, y, weights, offset = inputs
        glm.fit(matrix, y, sample_weight=weights, offset=offset)
        # It forgets the offset after fitting, and its default errors are the robust ones.
        mean = glm.predict(matrix, offset=offset)
        covariance = glm.covariance_matrix(matrix, y, weights, offset, mu=mean, dispersion=1, robust=False)
        return glm, y, weights, mean, covariance

    def read(self, model: Model, result: tuple[Any, ...]) -> Answer:
        import numpy as np
        from scipy.special import gammaln

        from glmmbench.methods._shared.optimum import Answer
        from glmmbench.methods._shared.scaling import errors_of
        from glmmbench.model.distribution import pearson_dispersion

        glm, y, weights, mean, covariance = result
        family, trials, width = model.family, model.trials, len(model.cond.terms)
        covariance *= 1 - width / trials.sum()  # undoes its small-sample factor
        coefficients = np.r_[glm.intercept_, glm.coef_] if glm.fit_intercept else glm.coef_
        variance, loglik = 1.0, None
        if family.quasi:
            variance = pearson_dispersion(model, coefficients)
        else:
            if family.name == "gaussian":
                variance = float(((y - mean) ** 2).mean())
            loglik = float(glm.family_instance.log_likelihood(y, mean, weights, dispersion=variance))
            if family.name == "binomial":  # it leaves out the binomial coefficients
                loglik += (gammaln(trials + 1) - gammaln(model.y + 1) - gammaln(trials - model.y + 1)).sum()
        return Answer(
            coefficients=coefficients,
            errors=errors_of(covariance * variance),
            loglik=loglik,
            converged=glm.n_iter_ < glm.max_iter,
            dispersion=math.sqrt(variance),
            details={"iterations": glm.n_iter_},
        )
