"""The parts of log densities that no parameter enters."""

import numpy as np
from scipy.special import gammaln

from glmmbench.model.parts import Floats

_LOG_FACTORIALS = gammaln(np.arange(1.0, 4097.0))


def _log_factorial(counts: Floats) -> Floats:
    if counts.max(initial=0) < len(_LOG_FACTORIALS):
        return _LOG_FACTORIALS.take(counts.astype(np.intp))
    return gammaln(counts + 1)


def count_constant(y: Floats, trials: Floats) -> Floats:
    return -_log_factorial(y)


def binomial_constant(y: Floats, trials: Floats) -> Floats:
    return _log_factorial(trials) - _log_factorial(y) - _log_factorial(trials - y)
