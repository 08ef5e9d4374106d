"""What integrating out the coefficients adds to an objective: A = log det I / 2, where I is their information.

I is a block of `Point.information`, so any engine gives it. Its slopes in the few variance parameters are differences.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.linalg import dpotrf, dtrtri
from glmmbench.contract.freedom import Freedom
from glmmbench.engine.optimise.newton import Objective, Point

TIGHT = 1e-7  # the modes' tolerance, far below what a difference moves them by
_LEAST_CURVATURE = 1e-6


class Adjustment(NamedTuple):
    point: Point
    """The plain objective's."""
    value: float
    """Infinite where the point is rejected."""
    covariance: Floats
    """The inverse of I."""

    @property
    def total(self) -> float:
        return self.point.value + self.value


class Adjuster:
    """`axes` has a column in x for each coefficient to integrate out, and `varied` are the variance parameters."""

    def __init__(self, objective: Objective, axes: Floats, varied: list[int], columns: Sequence[list[int]]) -> None:
        self.objective, self.axes, self.varied = objective, axes, varied
        self.columns = [column for column in columns if column[0] in varied]
        """Of the covariance factors."""

    def at(self, x: Floats, near: Point | None) -> Adjustment:
        point = self.objective.evaluate(x, near, TIGHT)
        information = self.axes.T.dot(point.information).dot(self.axes)
        if not math.isfinite(point.value) or not len(information):
            return Adjustment(point, 0.0 if math.isfinite(point.value) else math.inf, information)
        root, has_failed = dpotrf(information)
        if has_failed:
            return Adjustment(point, math.inf, information)
        inverse = dtrtri(root)[0]
        return Adjustment(point, sum(map(math.log, root.diagonal().tolist())), inverse.dot(inverse.T))

    def moved(self, centre: Adjustment, steps: dict[int, float]) -> Adjustment:
        x = centre.point.x.copy()
        for index, step in steps.items():
            x[index] += step
        return self.at(x, centre.point)

    def scales(self, centre: Adjustment) -> Floats:
        """For each varied parameter, a change over which the adjustment is far from linear."""
        x, scales = centre.point.x, np.ones(len(centre.point.x))
        least = least_error(centre)
        for column in self.columns:
            scales[column] = max(math.hypot(*x[column].tolist()), least)
        return scales[self.varied]


def least_error(adjustment: Adjustment) -> float:
    """The standard error of the best known coefficient. An SD that is much smaller acts as 0."""
    return math.sqrt(min(adjustment.covariance.diagonal().tolist(), default=1.0))


def satterthwaite(covariance: Floats, slopes: Floats, curvatures: Floats, axes: Floats) -> Freedom:
    """From the covariance's slopes in the variance parameters, and the restricted objective's principal curvatures.

    `axes` has a row for each slope. A flat direction leaves no degrees of freedom to whatever it moves.
    """
    changes = spreads_of(curvatures, axes).dot(slopes.reshape(len(slopes), -1))
    return Freedom(covariance, changes.reshape(slopes.shape))


def spreads_of(curvatures: Floats, axes: Floats) -> Floats:
    """A row for each independent direction: one standard error along it, in the parameters that `axes` has rows for."""
    spreads = (axes / np.sqrt(np.maximum(np.abs(curvatures), _LEAST_CURVATURE))).T
    return np.asarray(np.linalg.qr(spreads, mode="r")) if len(spreads) > len(axes) else spreads
