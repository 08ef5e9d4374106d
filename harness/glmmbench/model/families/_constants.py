"""The parts of log densities that no parameter enters."""

import math

import numpy as np

from glmmbench.arrays import Floats

_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(4096)])


def _log_factorial(counts: Floats) -> Floats:
    if counts.max(initial=0) < len(_LOG_FACTORIALS):
        return _LOG_FACTORIALS.take(counts.astype(np.intp))
    from scipy.special import gammaln  # slow to import, and most counts never need it

    return gammaln(counts + 1)


def count_constant(y: Floats, trials: Floats) -> Floats:
    return -_log_factorial(y)


def binomial_constant(y: Floats, trials: Floats) -> Floats:
    return _log_factorial(trials) - _log_factorial(y) - _log_factorial(trials - y)


def amount_constant(y: Floats, trials: Floats) -> Floats:
    """Of a positive amount whose kernel gives the density of log y, times sqrt(2 pi)."""
    return -np.log(np.where(y > 0, y * math.sqrt(2 * math.pi), 1.0))


def share_constant(y: Floats, trials: Floats) -> Floats:
    """The same for a share and its logit."""
    return amount_constant(y * (1 - y), trials)
