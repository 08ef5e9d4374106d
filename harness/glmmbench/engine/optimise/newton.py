"""The optimiser behind every likelihood fit.

Steps are taken on a cheap stand-in for the Hessian. Convergence is declared only on the true one, differenced from
exact gradients, which the standard errors need anyway. A saddle, such as a variance of 0 that wants to grow, is left
along its direction of negative curvature.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.optimise.steps import SHORTEST_COLUMN, Stepper, eigen

DECREMENT = 1e-8  # g' H^-1 g at convergence: twice the gain still to be had, or (1e-4 standard errors)²
_NOISY_DECREMENT = 1e-5  # accepted only where rounding keeps every step from helping
_DIFFERENCE = 1e-5
_MOST_STEPS = 300


class Point(NamedTuple):
    x: Floats
    value: float
    gradient: Floats
    information: Floats
    state: Any
    """Whatever helps the objective at points nearby."""


class Objective(Protocol):
    information_is_exact: bool
    value_error: float
    """How far the value may stray from what the gradient leads one to expect."""

    def evaluate(self, x: Floats, near: Point | None, tolerance: float) -> Point:
        """`tolerance` is how accurately any inner problem must be solved. The value is infinite at a rejected
        point, and wherever the gradient or the information is not finite.
        """

    def survey(self, points: Floats, near: Point) -> tuple[Floats, Point]:
        """The gradients at points very close to `near`, and the last as a Point, whose value is infinite if any is."""


class Optimum(NamedTuple):
    point: Point
    curvatures: Floats
    axes: Floats
    """The Hessian's eigenvalues, ascending, and its eigenvectors as columns."""
    converged: bool


def minimise(
    objective: Objective,
    start: Point,
    factor_columns: Sequence[list[int]] = (),
    known: Optimum | None = None,
) -> Optimum:
    """`factor_columns` are the sets of parameters whose joint sign is free: the columns of covariance factors.

    A search that enters the bowl of a `known` optimum ends there.
    """
    if not math.isfinite(start.value):
        return Optimum(start._replace(value=math.inf), np.full(len(start.x), np.nan), np.eye(len(start.x)), False)
    point, unchecked, stepper = start, 0, Stepper(len(start.x), factor_columns, not objective.information_is_exact)
    for _ in range(_MOST_STEPS):
        step, decrement = stepper.step_from(point.x, point.gradient, point.information)
        promising = decrement > DECREMENT and unchecked < 12 + len(step) // 2
        moved = _line_search(objective, point, step, decrement) if promising else None
        unchecked += 1
        if moved is None:
            point, curvatures, axes = measure_curvature(objective, point, stepper.stand_in, factor_columns)
            if not math.isfinite(sum(curvatures.tolist())):
                return Optimum(point, curvatures, axes, False)
            unchecked, least = 0, curvatures.item(0) if len(step) else 0.0
            if not (objective.information_is_exact and least > 1e-2):
                step, decrement = stepper.bounded_step(curvatures, axes, point.gradient)
            is_saddle = least < 0 and least < -1e-5 - 1e-13 * curvatures[-1]
            if decrement > 10 * DECREMENT:
                moved = _line_search(objective, point, step, decrement)
            if moved is None and is_saddle:
                moved = _leave_saddle(objective, point, axes[:, 0])
            if moved is None:
                if _length(step) < 1e-3:
                    point = Point(point.x + step, point.value - decrement / 2, *point[2:])
                return Optimum(point, curvatures, axes, decrement < _NOISY_DECREMENT and least > -1e-2)
            stepper.learn_hessian((axes * curvatures) @ axes.T)
        if known is not None and _is_in_bowl(moved, known):
            return known
        point = moved
    return Optimum(*measure_curvature(objective, point, point.information, factor_columns), False)


def approach(objective: Objective, start: Point, factor_columns: Sequence[list[int]], decrement: float) -> Point:
    """A few unchecked steps, until the decrement is this small: a start for `minimise`."""
    point, stepper = start, Stepper(len(start.x), factor_columns, learns=False)
    for _ in range(12 * math.isfinite(start.value)):
        step, left = stepper.step_from(point.x, point.gradient, point.information)
        if not left > decrement or (moved := _line_search(objective, point, step, left)) is None:
            break
        point = moved
    return point


def measure_curvature(
    objective: Objective, point: Point, stand_in: Floats, factor_columns: Sequence[list[int]] = ()
) -> tuple[Point, Floats, Floats]:
    """The point again, tightly converged, and the true Hessian's eigenvalues and eigenvectors there.

    Differences are taken along the stand-in's own axes, and each entry is read from the softer of its two, so that the
    error of a stiff direction cannot swamp a nearly flat one.
    """
    curvatures, axes = eigen(stand_in)
    if objective.information_is_exact:
        return point, curvatures, axes
    points = np.zeros((len(axes) + 1, len(axes)))
    np.multiply(axes.T, _DIFFERENCE, points[:-1])
    points += point.x
    gradients, centre = objective.survey(points, point)
    if not math.isfinite(centre.value):
        return point, np.full(len(axes), np.nan), axes
    hessian = (gradients[:-1] - gradients[-1]).dot(axes) / _DIFFERENCE
    for index, *others in factor_columns:
        # A prior on an SD may put a kink at 0, which a difference on one side does not see.
        if not others and 0 < abs(sd := point.x.item(index)) < _DIFFERENCE:
            along, kink = axes[index], centre.gradient.item(index) / math.copysign(max(abs(sd), SHORTEST_COLUMN), sd)
            if kink > 1.01 * (seen := along.dot(hessian).dot(along)):
                hessian += (kink - seen) * np.outer(along, along)
    curvatures, turn = eigen(hessian)
    return centre, curvatures, axes.dot(turn)


def _is_in_bowl(point: Point, known: Optimum) -> bool:
    """Whether the point is near the optimum, with the value and the slopes that the optimum's own parabola gives."""
    rise = point.value - known.point.value
    if not (0 < rise < 0.5 and known.converged and known.curvatures[0] > 1e-2):
        return False
    roots = np.sqrt(known.curvatures)
    distance = (point.x - known.point.x) @ known.axes * roots
    error = point.gradient @ known.axes / roots - distance
    return bool(abs(distance @ distance / 2 - rise) < 0.2 * rise and error @ error < 0.1 * rise)


def _length(step: Floats) -> float:
    return max(map(abs, step.tolist()), default=0.0)


def _noise(value: float) -> float:
    return 2e-15 * abs(value) + 1e-12


def _line_search(objective: Objective, point: Point, step: Floats, decrement: float) -> Point | None:
    scale, reach = 1.0, min(_length(step), math.sqrt(decrement), 1.0)
    while scale > 1e-6:
        trial = objective.evaluate(
            point.x + (step if scale == 1 else scale * step), point, max(0.01 * scale * reach, 1e-9)
        )
        gain = point.value - trial.value
        if math.isfinite(gain):
            if gain >= 1e-4 * scale * decrement:
                return trial
            # The value's own error may hide a small gain; the slope then shows whether the step was right.
            blur = 10 * _noise(point.value) + 1e-3 * decrement + objective.value_error
            if gain > -blur and abs(trial.gradient @ step) < 0.5 * decrement:
                return trial
            scale *= max(0.1, 0.5 * scale * decrement / (scale * decrement - gain))
        else:
            scale *= 0.3
    return None


def _leave_saddle(objective: Objective, point: Point, direction: Floats) -> Point | None:
    downhill = -1.0 if point.gradient @ direction > 0 else 1.0
    for length in (0.5, 0.1, 0.02, 0.004):
        trial = objective.evaluate(point.x + downhill * length * direction, point, 1e-7)
        if point.value - trial.value > DECREMENT + _noise(point.value):
            return trial
    return None
