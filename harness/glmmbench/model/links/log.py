"""eta = log(mean)"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import exp
from glmmbench.model.links import Link
from glmmbench.model.links._kernel import Terms


@scalar
def terms(eta: float) -> Terms:
    mean = exp(eta)
    return mean, mean, mean, mean


class Log(Link):
    terms = terms
    ratio = "rate ratio"
    takes_effort = True

    def forward(self, mean: Floats) -> Floats:
        return np.log(mean)

    def inverse(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def slope(self, eta: Floats) -> Floats:
        return np.exp(eta)


LINK = Log("log")
