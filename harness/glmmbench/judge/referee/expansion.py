"""An objective near a point, to second order, and how to find that by differences."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.judge.referee.coordinates import Coordinates

Evaluator: TypeAlias = Callable[[Floats], tuple[float, Floats]]
"""Parameters -> a log density and its gradient, of which only the first coefficients' part is read."""

LEAST_INFORMATION = 1e-9

_LONGEST_STEP = 0.02
_STEP_AT_ZERO_SD = 0.002
# The second difference that a step aims for: 0.03 standard errors, far above rounding and well inside the quadratic.
_TARGET_DROP = 1e-3
_HOLDING_INFORMATION = 1e9


class Expansion(NamedTuple):
    point: Floats
    value: float
    gradient: Floats
    information: Floats
    """Minus the Hessian."""
    held: NDArray[np.bool_]
    """Parameters at the edge of the objective's domain, such as a limit of a uniform prior."""

    def plus(self, other: "Expansion") -> "Expansion":
        gradient, information = self.gradient + other.gradient, self.information + other.information
        return Expansion(self.point, self.value + other.value, gradient, information, self.held | other.held)

    def predict(self, step: Floats) -> float:
        return self.value + float(self.gradient @ step - 0.5 * step @ self.information @ step)

    def moved_to(self, point: Floats) -> "Expansion":
        step = point - self.point
        return self._replace(point=point, value=self.predict(step), gradient=self.gradient - self.information @ step)

    def is_finite(self) -> bool:
        return bool(
            np.isfinite(self.value) and np.isfinite(self.gradient).all() and np.isfinite(self.information).all()
        )


def in_coordinates(evaluate: Evaluator, coordinates: Coordinates) -> Evaluator:
    """Turns an evaluator of values on the reported scale into one of points."""
    count = coordinates.coefficients

    def at(point: Floats) -> tuple[float, Floats]:
        value, gradient = evaluate(coordinates.values(point))
        return value, gradient[:count] @ coordinates.colouring[:count, :count]

    return at


def expand_by_differences(
    evaluate: Evaluator, coordinates: Coordinates, point: Floats, axes: Floats, steps: Floats | None = None
) -> Expansion:
    """Two evaluations along each axis, and two more for each pair of parameters that are not coefficients.

    `axes` must mix no coordinates but one predictor's coefficients. `steps` is a first guess at the step along each.
    """
    size, count = coordinates.size, coordinates.coefficients
    to_axes = axes[:count, :count].T

    def at(shift: Floats) -> tuple[float, Floats]:
        value, gradient = evaluate(point + shift)
        return value, to_axes @ gradient[:count]

    centre = at(np.zeros(size))[0]
    longest = np.full(size, _LONGEST_STEP)
    for block in coordinates.layout.blocks:  # near an SD of 0 the objective is a quartic, which a long step would blur
        longest[block.parameters] = np.clip(np.abs(point[block.parameters]) / 4, _STEP_AT_ZERO_SD, _LONGEST_STEP)
    steps = longest.copy() if steps is None else np.minimum(steps, longest)
    gradient, information, held = np.zeros(size), np.zeros((size, size)), np.zeros(size, bool)
    for index, axis in enumerate(axes.T if np.isfinite(centre) else ()):
        better = steps[index]
        for _ in range(6):
            step = steps[index] = better
            (above, slope_above), (below, slope_below) = at(step * axis), at(-step * axis)
            drop = 2 * centre - above - below
            better = step * np.sqrt(_TARGET_DROP / (abs(drop) + 1e-300)) if np.isfinite(drop) else step / 5
            better = min(better, longest[index])
            if 0.25 < better / step < 4:
                break
        if not np.isfinite(drop):
            held[index] = True
            continue
        gradient[index], information[index, index] = (above - below) / (2 * step), drop / step**2
        information[:count, index] = (slope_below - slope_above) / (2 * step)
        if index < count:  # the slope of the quartic through these values and slopes
            gradient[index] = 1.5 * gradient[index] - (slope_above[index] + slope_below[index]) / 4
    information[count:, :count] = information[:count, count:].T
    for a, b in combinations(count + np.flatnonzero(~held[count:]), 2):
        shift = steps[a] * axes[:, a] + steps[b] * axes[:, b]
        drop = 2 * centre - at(shift)[0] - at(-shift)[0]
        cross = drop - information[a, a] * steps[a] ** 2 - information[b, b] * steps[b] ** 2
        information[a, b] = information[b, a] = cross / (2 * steps[a] * steps[b]) if np.isfinite(cross) else 0.0
    information[held], information[:, held] = 0.0, 0.0
    information[held, held] = _HOLDING_INFORMATION
    inverse = np.linalg.inv(axes)
    return Expansion(point, centre, inverse.T @ gradient, inverse.T @ (information + information.T) @ inverse / 2, held)


def expand_likelihood(
    evaluate: Evaluator, coordinates: Coordinates, point: Floats, guide: Floats | None, in_part: bool
) -> Expansion:
    """With `in_part`, only the value and the coefficients' information, at one evaluation for each coefficient."""
    axes, count = np.eye(len(point)), coordinates.coefficients
    steps = _steps_for(axes * coordinates.model.nobs if guide is None else guide)
    if not in_part:
        return expand_by_differences(evaluate, coordinates, point, axes, steps)
    (value, slope), information = evaluate(point), np.zeros(axes.shape)
    for index, step in enumerate(np.minimum(steps[:count], _LONGEST_STEP) / 10):
        information[:count, index] = (slope - evaluate(point + step * axes[index])[1])[:count] / step
    return Expansion(point, value, np.zeros(len(point)), (information + information.T) / 2, np.zeros(len(point), bool))


def _steps_for(information: Floats) -> Floats:
    """Steps along the coordinates that suit an objective with about this information."""
    return np.sqrt(_TARGET_DROP / np.maximum(np.abs(np.diag(information)), LEAST_INFORMATION))
