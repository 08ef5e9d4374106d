"""The parts of log densities that no parameter enters."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.addresses import call_c
from glmmbench.compiled.jit import kernel, loop_with, scalar, unchecked
from glmmbench.compiled.vectors import dot, total

_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(1024)])
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_UNWEIGHTED = np.zeros(0)

of_row: Any = None  # each copy of `_loop` sees its own


class Constant:
    """Makes the `constant` of a Family from a function of one row's y and trials."""

    def __init__(self, function: Any) -> None:
        self.of_row = scalar(function)

    def __call__(self, y: Floats, trials: Floats) -> Floats:
        """Each element's. The two broadcast."""
        y, trials = np.broadcast_arrays(y, trials)
        constants = np.empty(y.size)
        rows = (np.array(each, float, order="C").reshape(-1) for each in (y, trials))
        unchecked(_sum, None, self._compiled.address, *rows, _UNWEIGHTED, constants)
        return constants.reshape(y.shape)

    def total(self, y: Floats, trials: Floats, weights: Floats | None) -> float:
        plain = np.ascontiguousarray
        rows = plain(y), plain(trials), _UNWEIGHTED if weights is None else plain(weights)
        found: float = unchecked(_sum, None, self._compiled.address, *rows, np.empty(len(y)))
        return found

    @cached_property
    def _compiled(self) -> Any:
        return loop_with(_loop, "nvvv", self.of_row.__name__, of_row=self.of_row)


def _loop(rows: int, y: Any, trials: Any, constants: Any) -> None:
    for row in range(rows):
        constants[row] = of_row(y[row], trials[row])


@kernel
def _sum(loop: int, y: Floats, trials: Floats, weights: Floats, constants: Floats) -> float:
    call_c(loop, (len(y), y.ctypes.data, trials.ctypes.data, constants.ctypes.data))
    return dot(constants, weights) if len(weights) else total(constants)


@scalar
def _log_factorial(count: float) -> float:
    return _LOG_FACTORIALS[np.uint32(count)] if 0.0 <= count < len(_LOG_FACTORIALS) else math.lgamma(count + 1.0)


@scalar
def _of_amount(amount: float) -> float:
    return -math.log(amount) - _LOG_ROOT_TWO_PI if amount > 0.0 else 0.0


@Constant
def no_constant(y: float, trials: float) -> float:
    return 0.0


@Constant
def count_constant(y: float, trials: float) -> float:
    return -_log_factorial(y)


@Constant
def binomial_constant(y: float, trials: float) -> float:
    return _log_factorial(trials) - _log_factorial(y) - _log_factorial(trials - y)


@Constant
def normal_constant(y: float, precision: float) -> float:
    return (0.0 if precision == 1.0 else 0.5 * math.log(precision)) - _LOG_ROOT_TWO_PI


@Constant
def amount_constant(y: float, trials: float) -> float:
    """Of a positive amount whose kernel gives the density of log y, times sqrt(2 pi)."""
    return _of_amount(y)


@Constant
def share_constant(y: float, trials: float) -> float:
    """The same for a share and its logit."""
    return _of_amount(y * (1.0 - y))
