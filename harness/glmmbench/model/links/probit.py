"""eta = the standard normal quantile of p"""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import exp, log, log1p
from glmmbench.model.links import Link
from glmmbench.model.links._kernel import Terms

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_FAR = 30.0


@scalar
def _log_cdf(x: float, value: float, log_density: float) -> Terms:
    """With its three derivatives, given its value and the log density at x."""
    first = exp(log_density - value)
    second = -first * (x + first)
    return value, first, second, -second * (x + 2.0 * first) - first


@scalar
def terms(eta: float) -> Terms:
    size = abs(eta)
    log_density = -0.5 * size * size - _LOG_ROOT_TWO_PI
    tail = 0.5 * math.erfc(size * math.sqrt(0.5))
    if size < _FAR:
        log_tail = log(tail)
    else:  # where the tail would underflow, by the series of Mills' ratio
        s = 1.0 / (size * size)
        log_tail = log_density - log(size) + log1p(s * (-1.0 + s * (3.0 + s * (-15.0 + s * (105.0 - s * 945.0)))))
    near, far = _log_cdf(size, log1p(-tail), log_density), _log_cdf(-size, log_tail, log_density)
    sign = 1.0 if eta > 0.0 else -1.0
    return sign * (near[0] - far[0]), near[1] + far[1], sign * (near[2] - far[2]), near[3] + far[3]


class Probit(Link):
    terms = terms
    gives_logit = True

    def forward(self, mean: Floats) -> Floats:
        return ndtri(mean)

    def inverse(self, eta: Floats) -> Floats:
        return ndtr(eta)

    def slope(self, eta: Floats) -> Floats:
        return np.exp(-eta * eta / 2 - _LOG_ROOT_TWO_PI)


LINK = Probit("probit")
