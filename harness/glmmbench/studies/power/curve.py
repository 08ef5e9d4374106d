"""Power against the sample size: the number needed, and the sizes that would pin it down."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from glmmbench.contract.fit import CONVERGED, Z_95
from glmmbench.studies.performance import Figure, share
from glmmbench.studies.work.replicates import Replicate

# Between sizes this close, the curve's bend is lost in Monte Carlo error.
_CLOSE_ENOUGH = 1.55


class Point(NamedTuple):
    n: int
    rows: int
    replicates: int
    power: Figure
    size: Figure
    """How often the test rejects where the term has no effect."""
    failures: int
    """Fits without a p-value, with the effect and without it. They reject nothing."""
    first_failure: str

    @classmethod
    def of(cls, n: int, rows: int, lines: Sequence[Replicate], nulls: Sequence[Replicate], alpha: float) -> "Point":
        power, size = (
            share(np.array([own.p is not None and own.p < alpha for own in each])) for each in (lines, nulls)
        )
        failed = [line for line in (*lines, *nulls) if line.p is None]
        causes = ("The test gave no p-value." if line.status in CONVERGED else line.note for line in failed)
        return cls(n, rows, len(lines), power, size, len(failed), next(causes, ""))


class Needed(NamedTuple):
    """The sample size that reaches the target, and its 95% Monte Carlo interval. None lies beyond the sizes tried."""

    n: int | None
    lower: int | None
    upper: int | None


def needed(points: Sequence[Point], target: float, step: int) -> Needed:
    def rounded_up(errors: float) -> int | None:
        n = _crossing(points, target, errors)
        if n is None or n in [point.n for point in points]:
            return None if n is None else int(n)
        return min(step * math.ceil(n / step), next(point.n for point in points if point.n > n))

    return Needed(rounded_up(0), rounded_up(Z_95), rounded_up(-Z_95))


def _probits(points: Sequence[Point], errors: float = 0.0) -> list[float]:
    """Each power, moved by so many Monte Carlo errors, on the scale where it is nearly linear in the root of n."""
    found = []
    for point in points:
        edge = 0.5 / (point.replicates + 1)
        power = min(max(point.power.value, edge), 1 - edge)
        moved = power + errors * math.sqrt(power * (1 - power) / point.replicates)
        found.append(float(ndtri(min(max(moved, edge), 1 - edge))))
    return found


def _crossing(points: Sequence[Point], target: float, errors: float = 0.0) -> float | None:
    """Where the curve rises past the target for the last time; the smallest size if it starts above."""
    probits, goal = _probits(points, errors), float(ndtri(target))
    last = max((place for place, probit in enumerate(probits) if probit < goal), default=None)
    if last is None or last == len(points) - 1:
        return points[0].n if last is None else None
    roots = [math.sqrt(point.n) for point in points[last : last + 2]]
    return round(float(np.interp(goal, probits[last : last + 2], roots)) ** 2, 6)  # a size itself stays whole


def interpolated(points: Sequence[Point], sizes: Sequence[float]) -> list[float]:
    """The curve that the number needed is read from."""
    return list(ndtr(np.interp(np.sqrt(sizes), np.sqrt([point.n for point in points]), _probits(points))))


def sizes_to_try(points: Sequence[Point], target: float, alpha: float) -> list[float]:
    """Around where the curve seems to reach the target. There are none once two close sizes lie either side of it."""
    crossing, sizes = _crossing(points, target), [point.n for point in points]
    if crossing is None:
        start = ndtri(alpha / 2)  # a z test's probit at no data
        rise = max(_probits(points)[-1] - start, 1e-3)
        crossing = sizes[-1] * max(((ndtri(target) - start) / rise) ** 2, 1.2)
    elif crossing == sizes[0]:
        return [crossing / 4, crossing / 2]
    elif min(n for n in sizes if n >= crossing) <= _CLOSE_ENOUGH * max(n for n in sizes if n < crossing) + 1:
        return []
    return [crossing / 1.2, crossing * 1.2]
