"""The optimiser behind every likelihood fit: Newton's method on a cheap stand-in for the Hessian.

Secant updates learn what the stand-in leaves out. Convergence is declared only on the true Hessian, differenced from
exact gradients, which the standard errors need anyway. A saddle, such as a variance of 0 that wants to grow, is left
along its direction of negative curvature.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg.lapack import dposv, dsyevd

from glmmbench.model.parts import Floats

DECREMENT = 1e-8  # g' H^-1 g at convergence: twice the gain still to be had, or (1e-4 standard errors)²
_NOISY_DECREMENT = 1e-5  # accepted only where rounding keeps every step from helping
_DIFFERENCE = 1e-5
_FIRST_RADIUS = 2.0
_SHORTEST = 1e-10  # below this length, the slope along a factor's column may be rounding alone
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

    def evaluate(self, x: Floats, near: Point | None, tolerance: float) -> Point:
        """`tolerance` is how accurately any inner problem must be solved. The value is infinite at a rejected point."""

    def survey(self, points: Floats, near: Point) -> tuple[Floats, Point]:
        """The gradients at points very close to `near`, and the last of them as a Point."""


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
    if not math.isfinite(start.value + start.information.sum()):
        return Optimum(start._replace(value=math.inf), np.full(len(start.x), np.nan), np.eye(len(start.x)), False)
    point, radius, unchecked = start, _FIRST_RADIUS, 0
    stand_in = _stand_in(point, factor_columns)
    learnt = np.zeros(stand_in.shape)
    for _ in range(_MOST_STEPS):
        step = _newton_step(stand_in + learnt, point.gradient, radius)
        decrement = -float(step @ point.gradient)
        promising = decrement > DECREMENT and unchecked < 12 + len(step) // 2
        moved = _line_search(objective, point, step, decrement) if promising else None
        unchecked += 1
        if moved is None:
            point, curvatures, axes = measure_curvature(objective, point, stand_in, factor_columns)
            if not math.isfinite(curvatures.sum()):
                return Optimum(point, curvatures, axes, False)
            step, unchecked = _bounded_step(curvatures, axes, point.gradient, radius), 0
            decrement = -float(step @ point.gradient)
            is_saddle = len(step) > 0 and curvatures[0] < -1e-5 - 1e-13 * curvatures[-1]
            if decrement > 10 * DECREMENT:
                moved = _line_search(objective, point, step, decrement)
            if moved is None and is_saddle:
                moved = _leave_saddle(objective, point, axes[:, 0])
            if moved is None:
                if _length(step) < 1e-3:
                    point = point._replace(x=point.x + step, value=point.value - decrement / 2)
                converged = decrement < _NOISY_DECREMENT and not (is_saddle and curvatures[0] < -1e-2)
                return Optimum(point, curvatures, axes, converged)
            learnt = (axes * curvatures) @ axes.T - stand_in
        if known is not None and _is_in_bowl(moved, known):
            return known
        change, next_stand_in = moved.x - point.x, _stand_in(moved, factor_columns)
        length = _length(change)
        if length > 0.5:
            learnt.fill(0.0)
        elif not objective.information_is_exact:
            _learn(learnt, change, moved.gradient - point.gradient, (stand_in + next_stand_in) @ change / 2)
        radius = max(_FIRST_RADIUS, 2 * length)
        point, stand_in = moved, next_stand_in
    return Optimum(*measure_curvature(objective, point, stand_in, factor_columns), False)


def approach(objective: Objective, start: Point, factor_columns: Sequence[list[int]], decrement: float) -> Point:
    """A few unchecked steps, until the decrement is this small: a start for `minimise`."""
    point = start
    for _ in range(12):
        step = _newton_step(_stand_in(point, factor_columns), point.gradient, _FIRST_RADIUS)
        left = -float(step @ point.gradient)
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
    curvatures, axes = _eigen(stand_in)
    if objective.information_is_exact:
        return point, curvatures, axes
    points = np.empty((len(axes) + 1, len(axes)))
    points[:] = point.x
    points[:-1] += _DIFFERENCE * axes.T
    gradients, centre = objective.survey(points, point)
    if not math.isfinite(gradients.sum()):
        return point, np.full(len(axes), np.nan), axes
    hessian = (gradients[:-1] - gradients[-1]) @ axes / _DIFFERENCE
    for column in factor_columns:
        if len(column) == 1 and abs(point.x[column[0]]) < _DIFFERENCE:  # a prior on an SD may put a kink at 0
            along = axes[column[0]]
            missing = _radial_curvature(centre, column) - along @ hessian @ along
            hessian += max(missing, 0.0) * np.outer(along, along)
    curvatures, turn = _eigen(hessian)
    return centre, curvatures, axes @ turn


def _is_in_bowl(point: Point, known: Optimum) -> bool:
    """Whether the point is near the optimum, with the value and the slopes that the optimum's own parabola gives."""
    rise = point.value - known.point.value
    if not (0 < rise < 0.5 and known.converged and known.curvatures[0] > 1e-2):
        return False
    roots = np.sqrt(known.curvatures)
    distance = (point.x - known.point.x) @ known.axes * roots
    error = point.gradient @ known.axes / roots - distance
    return bool(abs(distance @ distance / 2 - rise) < 0.2 * rise and error @ error < 0.1 * rise)


def _eigen(upper: Floats) -> tuple[Floats, Floats]:
    return dsyevd(upper)[:2] if len(upper) else (np.zeros(0), upper)


def _length(step: Floats) -> float:
    return max(map(abs, step.tolist()), default=0.0)


def _radial_curvature(point: Point, column: list[int]) -> float:
    """The objective depends on a factor's column through its square, which adds slope / length to the curvature."""
    slope = square = 0.0
    for index in column:
        slope += point.gradient.item(index) * point.x.item(index)
        square += point.x.item(index) ** 2
    return slope / max(square, _SHORTEST * math.sqrt(square)) if square else 0.0


def _stand_in(point: Point, factor_columns: Sequence[list[int]]) -> Floats:
    matrix = point.information.copy()
    for column in factor_columns:
        radial = _radial_curvature(point, column)
        for index in column:
            matrix[index, index] += max(radial, -0.5 * abs(matrix.item(index, index)))
    return matrix


def _newton_step(hessian: Floats, gradient: Floats, radius: float) -> Floats:
    if not len(gradient):
        return gradient
    _, step, indefinite = dposv(hessian, gradient)
    if indefinite:
        return _bounded_step(*_eigen(hessian), gradient, radius)
    if _length(step) > radius:  # damp each parameter by its own slope, so that one long step does not shorten the rest
        step = dposv(hessian + np.diag(np.abs(gradient) / radius), gradient)[1]
        step *= min(1.0, radius / _length(step))
    return -step


def _bounded_step(curvatures: Floats, axes: Floats, gradient: Floats, radius: float) -> Floats:
    """Downhill along every axis, whatever the sign of its curvature, and no further than `radius` along any."""
    slopes = gradient @ axes
    return axes @ (-slopes / (np.maximum(np.abs(curvatures), np.abs(slopes) / radius) + 1e-12))


def _noise(value: float) -> float:
    return 2e-15 * abs(value) + 1e-12


def _line_search(objective: Objective, point: Point, step: Floats, decrement: float) -> Point | None:
    scale, reach = 1.0, min(_length(step), math.sqrt(decrement), 1.0)
    while scale > 1e-6:
        trial = objective.evaluate(point.x + scale * step, point, max(0.01 * scale * reach, 1e-9))
        gain = point.value - trial.value
        if math.isfinite(gain + trial.information.sum()):
            if gain >= 1e-4 * scale * decrement:
                return trial
            # The value's own error may hide a small gain; the slope then shows whether the step was right.
            blur = 10 * _noise(point.value) + 1e-3 * decrement + 1e-7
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


def _learn(learnt: Floats, change: Floats, gradient_change: Floats, explained: Floats) -> None:
    """Dennis, Gay and Welsch's sized update, so that stand-in + learnt maps `change` to `gradient_change`."""
    curvature = float(gradient_change @ change)
    if curvature <= 0:
        return
    missing, predicted = gradient_change - explained, learnt @ change
    wanted, had = abs(float(missing @ change)), abs(float(predicted @ change))
    if wanted < had:
        learnt *= wanted / had
        predicted *= wanted / had
    error, weights = missing - predicted, gradient_change / curvature
    half = (error - 0.5 * float(error @ change) * weights)[:, None] * weights
    learnt += half
    learnt += half.T
