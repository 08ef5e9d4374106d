"""Elementary and gamma functions without branches or library calls, so that LLVM vectorises loops that use them.

numba's own `exp` and `log` are scalar calls unless a vector maths library is installed. These are accurate to a few
units in the last place and several times quicker in a row loop.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from glmmbench.compiled.jit import scalar

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_LIMIT = 500.0  # far enough from underflow that products stay out of the slow subnormal range
_SHIFT = 8.0


@intrinsic
def _bits(_context: Any, _value: Any) -> Any:
    return types.int64(types.float64), _reinterpret


@intrinsic
def _from_bits(_context: Any, _value: Any) -> Any:
    return types.float64(types.int64), _reinterpret


def _reinterpret(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


@scalar
def _exp_parts(x: float) -> tuple[float, float]:
    """(2^k, exp(r) - 1) with x = k log 2 + r."""
    x = -_EXP_LIMIT if x < -_EXP_LIMIT else x
    x = _EXP_LIMIT if x > _EXP_LIMIT else x
    rounded = x * 1.4426950408889634 + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    s = r * r
    even = 1 / 2 + s * (1 / 24 + s * (1 / 720 + s * (1 / 40320 + s * (1 / 3628800 + s * (1 / 479001600)))))
    odd = 1 / 6 + s * (1 / 120 + s * (1 / 5040 + s * (1 / 362880 + s * (1 / 39916800))))
    return _from_bits((_bits(rounded) + 1023) << 52), r + s * (even + r * odd)


@scalar
def exp(x: float) -> float:
    """exp(x), with x held within ±500."""
    power, rest = _exp_parts(x)
    return power * rest + power


@scalar
def expm1(x: float) -> float:
    power, rest = _exp_parts(x)
    return power * rest + (power - 1.0)


@scalar
def _log(x: float, x_less_one: float) -> float:
    k = (_bits(x) - _SQRT_HALF_BITS) >> 52
    f = x_less_one if k == 0 else _from_bits(_bits(x) - (k << 52)) - 1.0
    r = f / (2.0 + f)
    s = r * r
    t = s * s
    first = 2 / 3 + t * (2 / 7 + t * (2 / 11 + t * (2 / 15 + t * (2 / 19))))
    second = 2 / 5 + t * (2 / 9 + t * (2 / 13 + t * (2 / 17)))
    return float(np.int32(k)) * 0.6931471805599453 + r * (2.0 + s * first + t * second)


@scalar
def log(x: float) -> float:
    """log(x) for a positive, finite, normal x."""
    return _log(x, x - 1.0)


@scalar
def log1p(x: float) -> float:
    return _log(1.0 + x, x)


@scalar
def logistic(x: float) -> tuple[float, float, float]:
    """(p, 1 - p, log(1 + exp(-|x|))) for p = 1 / (1 + exp(-x)), each without cancellation."""
    small = exp(-abs(x))
    major = 1.0 / (1.0 + small)
    minor = small * major
    return (major if x > 0.0 else minor), (minor if x > 0.0 else major), log1p(small)


@scalar
def positive_part(x: float) -> float:
    return 0.0 if x < 0.0 else x


@scalar
def _times_factor(p: tuple[float, float, float, float], z: float) -> tuple[float, float, float, float]:
    """A polynomial's value and three derivatives, after one more linear factor whose value is z."""
    return p[0] * z, p[1] * z + p[0], p[2] * z + 2.0 * p[1], p[3] * z + 3.0 * p[2]


@scalar
def _gamma_remainder(z: float, x: float) -> tuple[float, float, float, float, float, float]:
    """Stirling's series at z + 8 and the product z (z + 1) ... (z + 7) that undoes the shift.

    Returns the product, 1 / (z + 8), the series, and x^k times what both add to the k-th derivative of lgamma(z).
    """
    p = _times_factor(_times_factor(_times_factor((z, 1.0, 0.0, 0.0), z + 1.0), z + 2.0), z + 3.0)
    p = _times_factor(_times_factor(_times_factor(_times_factor(p, z + 4.0), z + 5.0), z + 6.0), z + 7.0)
    unit = x / p[0]
    p1, p2, p3 = p[1] * unit, p[2] * unit * x, p[3] * unit * x * x
    r = 1.0 / (z + _SHIFT)
    s, a = r * r, x * r
    t0 = r * (1 / 12 + s * (-1 / 360 + s * (1 / 1260 + s * (-1 / 1680 + s * (1 / 1188 - s * (691 / 360360))))))
    t1 = r * (1 / 12 + s * (-1 / 120 + s * (1 / 252 + s * (-1 / 240 + s * (1 / 132 - s * (691 / 32760))))))
    t2 = r * (1 / 6 + s * (-1 / 30 + s * (1 / 42 + s * (-1 / 30 + s * (5 / 66 - s * (691 / 2730))))))
    t3 = r * (1 / 2 + s * (-1 / 6 + s * (1 / 6 + s * (-3 / 10 + s * (5 / 6 - s * (691 / 210))))))
    first = -a * (0.5 + t1) - p1
    second = a * a * (0.5 + t2) - (p2 - p1 * p1)
    third = -a * a * a * (1.0 + t3) - (p3 - 3.0 * p1 * p2 + 2.0 * p1 * p1 * p1)
    return p[0], r, t0, first, second, third


@scalar
def rising_excess(x: float, y: float) -> tuple[float, float, float, float]:
    """lgamma(x + y) - lgamma(x) - y log x, and its first three derivatives in log x.

    All four tend to 0 as x grows, and stay accurate there, where a negative binomial turns into a Poisson.
    """
    x = 1e30 if x > 1e30 else x
    low = _gamma_remainder(x, x)
    high = _gamma_remainder(x + y, x)
    growth = log1p(y * low[1])
    value = (x + y + (_SHIFT - 0.5)) * growth - y + y * log1p(_SHIFT / x) + (high[2] - low[2]) - log(high[0] / low[0])
    a, b = x * low[1], x * high[1]
    g1 = x * growth + (high[3] - low[3])
    g2 = (high[4] - low[4]) - y * a * b
    g3 = (high[5] - low[5]) + y * a * b * (a + b)
    return value, g1 - y, g1 + g2, g1 + 3.0 * g2 + g3


@scalar
def stirling_error(z: float) -> tuple[float, float, float, float]:
    """lgamma(z) - (z - 1/2) log z + z - log(2 pi) / 2, and its first three derivatives in log z.

    A density written with it keeps its digits at a large shape, where lgamma's own terms cancel.
    """
    z = 1e30 if z > 1e30 else z
    product, r, series, first, second, third = _gamma_remainder(z, z)
    growth, a, fourth_power = log1p(_SHIFT / z), z * r, (r * r) * (r * r)
    g1 = z * growth + first + 0.5
    g2 = second - _SHIFT * a - 0.5
    g3 = third + _SHIFT * a * (1.0 + a) + 1.0
    value = (z - 0.5) * growth - _SHIFT + series - log(product * fourth_power * fourth_power)
    return value, g1, g1 + g2, g1 + 3.0 * g2 + g3
