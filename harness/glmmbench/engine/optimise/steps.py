"""The optimiser's steps: Newton's, on a cheap stand-in for the Hessian plus what secant updates have learnt."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dsyevd

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.lapack import Lapack, cholesky, cholesky_solve, lapack_for
from glmmbench.compiled.vectors import add_scaled, dot, fill, largest, set_scaled

_FIRST_RADIUS = 2.0
_LONGEST_LESSON = 0.5  # over a longer step the curvature changes too much to learn from
# Far from the optimum, the variances' ties to the other parameters come from those others' errors, and mislead. So they
# are left out until a step is shorter than this.
_NEAR = 0.1
SHORTEST_COLUMN = 1e-10  # below this length, the slope along a factor's column may be rounding alone
_STAND_IN, _LEARNT = range(2)
_X, _GRADIENT, _MISSING, _PREDICTED = range(4)


class Stepper:
    """Follows a search from point to point. `factor_columns` are as in `newton.minimise`."""

    def __init__(self, count: int, factor_columns: Sequence[list[int]], learns: bool) -> None:
        self._matrices, self._vectors = np.zeros((2, count, count)), np.zeros((4, count))
        self._factor = np.empty(count * count)
        self._column_of, self._lapack = np.zeros(count, np.int64), lapack_for(count)
        for number, column in enumerate(factor_columns, 1):
            for index in column:
                self._column_of[index] = number
        self._learns, self._has_moved = learns, False
        self.radius = _FIRST_RADIUS

    @property
    def stand_in(self) -> Floats:
        return self._matrices[_STAND_IN]

    def step_from(self, x: Floats, gradient: Floats, information: Floats) -> tuple[Floats, float]:
        """The step from the search's next point, and its decrement: minus its product with the gradient."""
        step, matrices = np.empty(len(x)), self._matrices
        memory = matrices, self._vectors, self._factor, self._column_of, self._lapack
        self.radius, decrement = _plan(x, gradient, information, self._has_moved, self._learns, *memory, step)
        self._has_moved = True
        if decrement < 0:
            return self.bounded_step(*eigen(matrices[_STAND_IN] + matrices[_LEARNT]), gradient)
        return step, decrement

    def bounded_step(self, curvatures: Floats, axes: Floats, gradient: Floats) -> tuple[Floats, float]:
        """Downhill along every axis, whatever the sign of its curvature, and no further than the radius along any."""
        slopes = gradient.dot(axes)
        lengths = slopes / (np.maximum(np.abs(curvatures), np.abs(slopes) / self.radius) + 1e-12)
        return -axes.dot(lengths), float(lengths.dot(slopes))

    def learn_hessian(self, hessian: Floats) -> None:
        self._matrices[_LEARNT] = hessian - self.stand_in


def eigen(upper: Floats) -> tuple[Floats, Floats]:
    return dsyevd(upper)[:2] if len(upper) else (np.zeros(0), upper)


@kernel
def _plan(
    x: Floats,
    gradient: Floats,
    information: Floats,
    has_moved: bool,
    learns: bool,
    matrices: Floats,
    vectors: Floats,
    factor: Floats,
    column_of: Integers,
    lapack: Lapack,
    step: Floats,
) -> tuple[float, float]:
    """Fill `step`, and give the radius and the decrement, which is -1 unless the matrix is positive definite."""
    stand_in, learnt = matrices[_STAND_IN], matrices[_LEARNT]
    change, gradient_change, missing = vectors[_X], vectors[_GRADIENT], vectors[_MISSING]
    for j in range(len(x)):
        change[j], gradient_change[j] = x[j] - change[j], gradient[j] - gradient_change[j]
    length = largest(change) if has_moved else 0.0
    for j in range(len(x)):
        explained = dot(stand_in[j], change)
        set_scaled(stand_in[j], information[j], 1.0)
        if column_of[j]:
            stand_in[j, j] += max(_radial_curvature(x, gradient, column_of, j), -0.5 * abs(stand_in[j, j]))
        missing[j] = gradient_change[j] - 0.5 * (explained + dot(stand_in[j], change))
        if length > _LONGEST_LESSON:
            fill(learnt[j], 0.0)
    if has_moved and learns and length <= _LONGEST_LESSON:
        _learn(learnt, change, gradient_change, missing, vectors[_PREDICTED])
    set_scaled(vectors[_X], x, 1.0)
    set_scaled(vectors[_GRADIENT], gradient, 1.0)
    radius, is_far = max(_FIRST_RADIUS, 2 * length), length > _NEAR or not has_moved
    # A step that is too long is damped by each parameter's own slope, so that one of them does not shorten the rest.
    for damping in (0.0, 1.0 / radius):
        for j in range(len(x)):
            column = factor[j * len(x) : (j + 1) * len(x)]
            set_scaled(column, stand_in[j], 1.0)
            add_scaled(column, learnt[j], 1.0)
            if is_far:
                for k in range(len(x)):
                    column[k] = column[k] if (column_of[j] == 0) == (column_of[k] == 0) else 0.0
            column[j] += damping * abs(gradient[j])
        if cholesky(lapack, factor)[1] == 0.0:
            return radius, -1.0
        set_scaled(step, gradient, -1.0)
        cholesky_solve(factor, step)
        if largest(step) <= radius:
            break
    if largest(step) > radius:
        set_scaled(step, step, radius / largest(step))
    return radius, abs(dot(step, gradient))


@routine
def _radial_curvature(x: Floats, gradient: Floats, column_of: Integers, j: int) -> float:
    """The objective depends on a factor's column through its square, which adds slope / length to the curvature."""
    slope = square = 0.0
    for k in range(len(x)):
        if column_of[k] == column_of[j]:
            slope += gradient[k] * x[k]
            square += x[k] * x[k]
    return slope / max(square, SHORTEST_COLUMN * np.sqrt(square)) if square else 0.0


@routine
def _learn(learnt: Floats, change: Floats, gradient_change: Floats, missing: Floats, predicted: Floats) -> None:
    """Dennis, Gay and Welsch's sized update, so that `learnt` maps `change` to what the stand-in left `missing`."""
    curvature = dot(gradient_change, change)
    if not curvature > 0:
        return
    for j in range(len(change)):
        predicted[j] = dot(learnt[j], change)
    wanted, had = abs(dot(missing, change)), abs(dot(predicted, change))
    size = wanted / had if wanted < had else 1.0
    add_scaled(missing, predicted, -size)
    add_scaled(missing, gradient_change, -0.5 * dot(missing, change) / curvature)
    for j in range(len(change)):
        for k in range(len(change)):
            update = missing[j] * gradient_change[k] + missing[k] * gradient_change[j]
            learnt[j, k] = size * learnt[j, k] + update / curvature
