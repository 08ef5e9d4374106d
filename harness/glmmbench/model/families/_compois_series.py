"""The Conway-Maxwell-Poisson distribution that has a given mean, as sums over a bounded number of nodes.

With k for the whole part of the mean, the probability of j is proportional to exp(tilt (j - k) - nu G(j)). G is log j!
less the line through its values at k and k + 1, so that nothing large cancels at any mean or any nu.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammainc, gammaln

from glmmbench.arrays import Floats
from glmmbench.compiled.addresses import stack_floats
from glmmbench.compiled.jit import routine, scalar
from glmmbench.compiled.vector_math import exp, log, log1p, stirling_error

LOWEST, HIGHEST = -60.0, 34.0
"""Of the log mean."""

_MOST = 448  # nodes
_BELL = 36.0  # from this nu times the mean on, zeros are out of reach
_NEGLIGIBLE = -45.0


def _widening_nodes(whole: int = 10, growth: float = 0.09, order: int = 6) -> tuple[Floats, Floats]:
    """Counts and log weights that sum a smooth function over 0, 1, 2, ..., however far it reaches.

    The first are whole numbers, and the gaps then grow geometrically. The change starts so gently (as exp less its
    first Taylor terms) that the sum and this rule differ from the integral by the same Euler-Maclaurin terms.
    """
    past = growth * np.maximum(np.arange(_MOST) - whole, 0)
    counts = np.arange(_MOST) + np.exp(past) * gammainc(order, past) / growth
    return counts, np.log1p(np.exp(past) * gammainc(order - 1, past))


_COUNTS, _LOG_WIDTHS = _widening_nodes()
_LOG_FACTORIALS = gammaln(_COUNTS + 1)


class Solution(NamedTuple):
    """With x for a count less the mean, R is what is left of G after its regression on x."""

    tilt: float
    log_total: float
    level: float
    slope: float
    """Of that regression."""
    xx: float
    xxx: float
    xxxx: float
    xxR: float
    xxxR: float
    RR: float
    xRR: float
    """The expectations of these products."""


@scalar
def bend(j: float, k: float) -> float:
    """G(j)."""
    ratio = (j + 1.0) / (k + 1.0)
    log_ratio = log(ratio) if ratio < 0.5 else log1p((j - k) / (k + 1.0))
    return (j + 0.5) * log_ratio - (j - k) + (stirling_error(j + 1.0)[0] - stirling_error(k + 1.0)[0])


@scalar
def _rough_tilt(mean: float, k: float, nu: float) -> float:
    if nu > 3.0 * (k + 1.0):  # nearly all is on k and k + 1
        odds = log(max(mean - k, 1e-40) / (k + 1.0 - mean))
        return min(max(odds, -0.5 * nu * log1p(1.0 / k)) if k else odds, 0.5 * nu * log1p(1.0 / (k + 1.0)))
    # Exact for Poisson and geometric counts and for small means, and right to the first order for large ones.
    shift = (1.0 + nu * mean) / (1.0 + 2.0 * nu * mean)
    return nu * log1p((mean - k - 1.0) / (k + 1.0)) + (nu - 1.0) * log1p(shift / mean)


@routine
def _place_nodes(mean: float, k: float, nu: float, tilt: float, steps: Any, bends: Any, heights: Any) -> int:
    """Fills in j - k, G(j) and the log weight before the tilt, and gives the number of nodes."""
    if nu * mean > _BELL:  # every few counts describe it
        sd = math.sqrt((mean + 1.0) / nu)
        gap = max(1.0, math.floor(0.7 * sd))
        below = math.floor(min(9.5 * sd + 2.0, k) / gap)
        count, log_gap = int(below + (9.5 * sd + 16.0 / nu) / gap) + 4, log(gap)
        for i in range(count):
            steps[i] = (i - below) * gap
            bends[i] = bend(k + steps[i], k)
            heights[i] = log_gap - nu * bends[i]
        return count
    base, rise = math.lgamma(k + 1.0), log(k + 1.0)
    for i in range(_MOST):
        steps[i] = step = _COUNTS[i] - k
        bends[i] = _LOG_FACTORIALS[i] - base - step * rise
        heights[i] = _LOG_WIDTHS[i] - nu * bends[i]
        if step > 2.0 and tilt * step - nu * bends[i] < _NEGLIGIBLE:
            return i + 1
    return _MOST


@routine
def solve(mean: float, nu: float) -> Solution:
    steps, bends, heights = stack_floats(_MOST), stack_floats(_MOST), stack_floats(_MOST)
    k = float(math.floor(mean))
    tilt, part = _rough_tilt(mean, k, nu), mean - k
    count = _place_nodes(mean, k, nu, tilt, steps, bends, heights)
    # Newton's method on the log ratio of E[x] above and below the mean, which is nearly linear in the tilt.
    for _ in range(30):
        above = below = above_squared = below_squared = 0.0
        for i in range(count):
            x = steps[i] - part
            moment = x * exp(heights[i] + tilt * steps[i])
            up, down = (moment if x > 0.0 else 0.0), (0.0 if x > 0.0 else moment)
            above, above_squared = above + up, above_squared + up * x
            below, below_squared = below - down, below_squared + down * x
        imbalance = log(above / below)
        tilt -= imbalance / (above_squared / above + below_squared / below)
        if not abs(imbalance) > 1e-6:
            break
    total = level = xx = slope = 0.0
    for i in range(count):
        x, weight = steps[i] - part, exp(heights[i] + tilt * steps[i])
        heights[i] = weight
        total, xx = total + weight, xx + weight * x * x
        level, slope = level + weight * bends[i], slope + weight * x * bends[i]
    level, slope, unit = level / total, slope / xx, 1.0 / total
    xxx = xxxx = xxR = xxxR = RR = xRR = 0.0
    for i in range(count):
        x, p = steps[i] - part, heights[i] * unit
        R, pxx = bends[i] - level - slope * x, p * x * x
        xxx, xxxx, xxR, xxxR = xxx + pxx * x, xxxx + pxx * x * x, xxR + pxx * R, xxxR + pxx * x * R
        RR, xRR = RR + p * R * R, xRR + p * x * R * R
    return Solution(tilt, log(total), level, slope, xx * unit, xxx, xxxx, xxR, xxxR, RR, xRR)
