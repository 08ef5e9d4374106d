"""Intervals and p-values that hold for a whole family of comparisons."""

from functools import cache
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import log_ndtr, ndtr, stdtr, stdtrit

from glmmbench.arrays import Floats

Adjustment: TypeAlias = Literal["tukey", "holm", "bonferroni", "none"]

_AS_GOOD_AS_INFINITE = 1e8
_STEPS = 8


def adjusted(t: Floats, df: Floats, level: float, method: Adjustment) -> tuple[Floats, Floats]:
    """How many standard errors each interval reaches, and each p. Holm's method has no intervals but Bonferroni's."""
    count, alpha, t = len(t), 1 - level, np.abs(t)
    p = 2 * stdtr(df, -t)
    if method == "none" or count < 2:
        return -stdtrit(df, alpha / 2), p
    reach = -stdtrit(df, alpha / 2 / count)
    if method == "tukey":
        means = (1 + np.sqrt(1 + 8 * count)) / 2  # that have so many pairs
        _, first, back = np.unique(df, return_index=True, return_inverse=True)
        return _tukey_reach(reach[first], df[first], means, alpha)[back], np.minimum(p * _excess(t, df, means), 1)
    if method == "bonferroni":
        return reach, np.minimum(p * count, 1)
    order = np.argsort(p)
    p[order] = np.maximum.accumulate(p[order] * np.arange(count, 0, -1))
    return reach, np.minimum(p, 1)


def _tukey_reach(reach: Floats, df: Floats, means: float, alpha: float) -> Floats:
    """The secant method on log p, from Bonferroni's reach."""

    def miss(t: Floats) -> Floats:
        return np.log(2 * stdtr(df, -t) * _excess(t, df, means) / alpha)

    other = 0.9 * reach
    missed, other_missed = miss(reach), miss(other)
    for _ in range(_STEPS):
        if np.abs(missed).max() < 1e-7:
            break
        power = np.divide(missed, other_missed - missed, out=np.zeros(len(df)), where=other_missed != missed)
        reach, other, other_missed = reach * (reach / other) ** power, reach, missed
        missed = miss(reach)
    return reach


def _excess(t: Floats, df: Floats, means: float) -> Floats:
    """Tukey's p over the plain one. SciPy's studentized range is a thousand times slower, and loses the far tail.

    It is the mean of that ratio for a known SD, over the estimated SDs s with which a plain t would be so large.
    """
    t, df = t[:, None], np.minimum(df, _AS_GOOD_AS_INFINITE)[:, None]
    spread = 5 / np.sqrt(df)
    log_s = np.log(df / (df + t * t)) / 2 + (np.linspace(-1, 0, 160) * (2 * spread + 14 / df) + np.log1p(spread))
    s = np.exp(log_s)
    log_weights = df * (log_s - s * s / 2) + log_ndtr(-t * s)
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    return np.asarray((weights * np.exp(np.interp(t * s, *_known_excess(means)))).sum(axis=1) / weights.sum(axis=1))


@cache
def _known_excess(means: float) -> tuple[Floats, Floats]:
    """z, and the log of that ratio where the SD is known. Beyond these z it is the number of pairs."""
    z = np.linspace(0, 12, 1200)
    ranges = np.sqrt(2) * z[:, None]
    largest, step = np.linspace(-6.5, 6.5, 53, retstep=True)
    largest = largest + ranges / 2
    below = ndtr(largest)
    some_far_below = -np.expm1((means - 1) * np.log1p(-np.minimum(ndtr(largest - ranges) / below, 1 - 1e-16)))
    density = means * np.exp(-largest * largest / 2) / np.sqrt(2 * np.pi) * below ** (means - 1)
    return z, np.log(step * (density * some_far_below).sum(axis=1) / (2 * ndtr(-z)))
