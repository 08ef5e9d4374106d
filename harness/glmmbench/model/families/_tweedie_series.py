"""The Tweedie density of log y at mu = y, times sqrt(2 pi): a sum over the number of gamma pieces, j.

With n pieces expected, each of the shape alpha, and with S for Stirling's error, the log of term j is
    -(1 + alpha) (j log(j / n) + n - j) + log(alpha / (2 pi)) / 2 - S(j) - S(j alpha).
Its derivatives are named N for log n and A for log alpha. No predictor of the mean enters, so each row's sum is kept
until its dispersion or the power changes.
"""

import math
from typing import Any, TypeAlias

from glmmbench.compiled.addresses import stack_floats
from glmmbench.compiled.jit import routine, scalar
from glmmbench.compiled.vector_math import exp, log, log1p, logistic, stirling_error

KEY, LINES = 3, 9
"""A row remembers y, its log dispersion and the free power, and then l, d, dd, s, ds and ss. All start as 0."""

_Sum: TypeAlias = tuple[float, float, float, float, float, float]  # the log, N, A, NN, NA and AA
_TABLED = 128
_TABLE_SIZE = 4 * _TABLED  # log j and `_own_parts`
_NEGLIGIBLE = -34.0
_SMOOTH = 60.0  # from this n (1 + alpha) on, the terms lie on a bell that every few of them describe
_NARROW = 3e4  # and from this one on, an expansion is more exact than the sum
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


@scalar
def _own_parts(j: float, alpha: float) -> tuple[float, float, float]:
    s0, s1, s2, _ = stirling_error(j * alpha)
    return stirling_error(j)[0] + s0, s1, s2


@routine
def _sum(n: float, log_n: float, alpha: float, log_alpha: float, table: Any) -> _Sum:
    """Outwards from the largest term, whose log is taken out."""
    both = 1.0 + alpha
    step = max(1.0, math.floor(0.7 * math.sqrt(n / both))) if n * both > _SMOOTH else 1.0
    middle, peak = max(1.0, math.floor(n)), -math.inf
    total = N = A = NN = NA = AA = 0.0
    for direction in (step, -step):
        j = middle if direction > 0.0 else middle - step
        while j >= 1.0:
            if j < _TABLED:
                at = 4 * int(j)
                log_ratio, s0, s1, s2 = table[at] - log_n, table[at + 1], table[at + 2], table[at + 3]
            else:
                log_ratio, (s0, s1, s2) = log1p((j - n) / n), _own_parts(j, alpha)
            excess = j - n
            gap = j * log_ratio - excess
            term = -both * gap - s0
            if term > peak:
                shrink, peak = exp(peak - term), term
                total, N, A, NN, NA, AA = total * shrink, N * shrink, A * shrink, NN * shrink, NA * shrink, AA * shrink
            elif not term - peak > _NEGLIGIBLE:
                break
            weight, by_n, by_alpha = exp(term - peak), both * excess, -alpha * gap - s1
            total, N, A = total + weight, N + weight * by_n, A + weight * by_alpha
            NN += weight * by_n * by_n
            NA += weight * (by_n * by_alpha + alpha * excess)
            AA += weight * (by_alpha * by_alpha - alpha * gap - s2)
            j += direction
    N, A = N / total, A / total
    value = peak + log(total * step) + 0.5 * log_alpha - _HALF_LOG_2PI
    return value, N, A + 0.5, NN / total - N * N - both * n, NA / total - N * A, AA / total - A * A


@scalar
def _expansion(n: float, log_n: float, alpha: float, log_alpha: float) -> _Sum:
    """Laplace's, to the order 1 / (n (1 + alpha)). As the power nears 2 it turns into the gamma density."""
    q, p, _ = logistic(log_alpha)
    s0, s1, s2, s3 = stirling_error(n * alpha)
    small, own = p / n, 1.0 / (12.0 * n)
    c0, c1 = small * (0.5 * (s1 * s1 - s2) - 1 / 24), small * (s1 * s2 - 0.5 * s3)
    c2 = small * (s2 * s2 + s1 * s3 + 0.5 * s3)  # S's fourth derivative is near -s3
    return (
        0.5 * (log_n + log(q)) - own - s0 + c0,
        0.5 + own - s1 + c1 - c0,
        0.5 * p - s1 + c1 - q * c0,
        c2 - 2.0 * c1 + c0 - own - s2,
        c2 - (1.0 + q) * c1 + q * c0 - s2,
        c2 - 2.0 * q * c1 + q * (q - p) * c0 - 0.5 * p * q - s2,
    )


@routine
def remember_series(
    rows: int, y: Any, predictors: Any, first: int, varies: bool, free_power: float, out: Any, memory: int, stride: int
) -> None:
    """The log dispersions start at `predictors[first]`, and the lines to bring up to date at `out[memory]`."""
    p, q, _ = logistic(free_power)
    alpha, log_q, table, has_table = exp(-free_power), log(q), stack_floats(_TABLE_SIZE), False
    for row in range(rows):
        at, log_phi = memory + row, predictors[first + row if varies else first]
        if out[at] == y[row] and out[at + stride] == log_phi and out[at + 2 * stride] == free_power:
            continue
        if not has_table:
            has_table = True
            for j in range(1, _TABLED):
                table[4 * j] = log(float(j))
                table[4 * j + 1], table[4 * j + 2], table[4 * j + 3] = _own_parts(float(j), alpha)
        value = N = A = NN = NA = AA = by_power = bend = 0.0
        if y[row] > 0.0:
            log_y = log(y[row])
            log_n = q * log_y - log_phi - log_q
            n, by_power, bend = exp(log_n), p - p * q * log_y, p * q * (1.0 - (q - p) * log_y)
            if n * (1.0 + alpha) > _NARROW and n > 2.0 * (1.0 + alpha):
                value, N, A, NN, NA, AA = _expansion(n, log_n, alpha, -free_power)
            elif n < 1e15:
                value, N, A, NN, NA, AA = _sum(n, log_n, alpha, -free_power, table)
            else:
                value = math.nan
        twice = (NN * by_power - 2.0 * NA) * by_power + AA + N * bend
        found = y[row], log_phi, free_power, value, -N, NN, N * by_power - A, NA - NN * by_power, twice
        for line in range(LINES):
            out[at + line * stride] = found[line]
