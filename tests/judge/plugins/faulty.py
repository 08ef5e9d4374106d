"""The Laplace fit with one of the faults that real fitters have had."""

from dataclasses import dataclass, replace

import numpy as np

from glmmbench import Fit, Method


@dataclass
class Faulty(Method):
    aim = "laplace"
    fault: str = "none"

    def fit(self, model, settings):
        from glmmbench.engine.laplace.fit import LaplaceEvaluator, fit_laplace

        fitted = model
        if self.fault == "offset":
            fitted = model.replace(cond=replace(model.cond, offset=np.zeros(model.nobs)))
        right = fit_laplace(fitted)
        estimates, se, loglik = right.estimates.copy(), right.se, right.loglik
        if self.fault == "sign":
            estimates[model.layout.zi] *= -1
        elif self.fault == "errors":
            se = se / 2
        elif self.fault == "early":
            estimates *= 0.98
            loglik = LaplaceEvaluator(model)(estimates)[0]
        elif self.fault == "constant":
            loglik -= model.family.constant(model.y, model.trials).sum()
        return Fit(model, estimates, se, loglik)
