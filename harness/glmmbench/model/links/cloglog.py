"""eta = log(-log(1 - p)): the log rate of events, of which at least one happened."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import exp, expm1, log
from glmmbench.model.links import Link
from glmmbench.model.links._kernel import Terms


@scalar
def terms(eta: float) -> Terms:
    rate = exp(eta)
    chance = -expm1(-rate)
    first = rate / chance
    rest = first * exp(-rate) if rate < 500.0 else 0.0  # first - rate, without cancellation
    second = first * (1.0 - rest)
    return rate + log(chance), first, second, second * (1.0 - rest) - first * rest * (1.0 - first)


class Cloglog(Link):
    terms = terms
    gives_logit = True
    ratio = "hazard ratio"
    takes_effort = True

    def forward(self, mean: Floats) -> Floats:
        return np.log(-np.log1p(-mean))

    def inverse(self, eta: Floats) -> Floats:
        return -np.expm1(-np.exp(eta))

    def slope(self, eta: Floats) -> Floats:
        return np.exp(eta - np.exp(eta))


LINK = Cloglog("cloglog")
