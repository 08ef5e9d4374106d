"""The optimiser's steps: Newton's, on a cheap stand-in for the Hessian plus what secant updates have learnt."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.addresses import call
from glmmbench.compiled.eigen import eigen
from glmmbench.compiled.jit import routine
from glmmbench.compiled.lapack import cholesky, cholesky_solve
from glmmbench.compiled.vectors import add_scaled, dot, fill, largest, set_scaled
from glmmbench.engine.optimise.arrow import NO_BLOCK
from glmmbench.engine.optimise.descent import (
    AXES,
    COLUMN_OF,
    CURVATURES,
    GRADIENT,
    INFORMATION,
    LAST_GRADIENT,
    LAST_X,
    LEARNT,
    MISSING,
    PREDICTED,
    STAND_IN,
    STEP,
    Descent,
    X,
)

_FIRST_RADIUS = 2.0
_LONGEST_LESSON = 0.5  # over a longer step the curvature changes too much to learn from
# Far from the optimum, the variances' ties to the other parameters come from those others' errors, and mislead. So they
# are left out until a step is shorter than this.
_NEAR = 0.1
SHORTEST_COLUMN = 1e-10  # below this length, the slope along a factor's column may be rounding alone


@routine
def plan_step(descent: Descent) -> None:
    """From the search's new point: the stand-in, the radius, the step and its decrement."""
    progress, vectors, matrices = descent.progress[0], descent.vectors, descent.matrices
    x, gradient, step, column_of = vectors[X], vectors[GRADIENT], vectors[STEP], vectors[COLUMN_OF]
    stand_in, learnt, factor, is_first = matrices[STAND_IN], matrices[LEARNT], descent.room, progress.steps == 0
    change, gradient_change, missing = vectors[LAST_X], vectors[LAST_GRADIENT], vectors[MISSING]
    for j in range(len(x)):
        change[j], gradient_change[j] = x[j] - change[j], gradient[j] - gradient_change[j]
    length = 0.0 if is_first else largest(change)
    for j in range(len(x)):
        explained = dot(stand_in[j], change)
        set_scaled(stand_in[j], matrices[INFORMATION, j], 1.0)
        if column_of[j]:
            stand_in[j, j] += max(_radial_curvature(x, gradient, column_of, j), -0.5 * abs(stand_in[j, j]))
        missing[j] = gradient_change[j] - 0.5 * (explained + dot(stand_in[j], change))
        if length > _LONGEST_LESSON:
            fill(learnt[j], 0.0)
    if not (is_first or descent.is_exact or descent.enough > 0.0) and length <= _LONGEST_LESSON:
        _learn(learnt, change, gradient_change, missing, vectors[PREDICTED])
    set_scaled(vectors[LAST_X], x, 1.0)
    set_scaled(vectors[LAST_GRADIENT], gradient, 1.0)
    progress.radius = radius = max(_FIRST_RADIUS, 2 * length)
    # A step that is too long is damped by each parameter's own slope, so that one of them does not shorten the rest.
    for damping in (0.0, 1.0 / radius):
        for j in range(len(x)):
            for k in range(j, len(x)):
                is_left_out = (length > _NEAR or is_first) and (column_of[j] == 0) != (column_of[k] == 0)
                factor[j * len(x) + k] = 0.0 if is_left_out else stand_in[j, k] + learnt[j, k]
            factor[j * len(x) + j] += damping * abs(gradient[j])
        set_scaled(step, gradient, -1.0)
        if not _solve(descent, step):
            for j in range(len(x)):
                set_scaled(matrices[AXES, j], stand_in[j], 1.0)
                add_scaled(matrices[AXES, j], learnt[j], 1.0)
            find_axes(descent)
            progress.decrement = bounded_step(vectors, matrices[AXES], radius)
            return
        if largest(step) <= radius:
            break
    if largest(step) > radius:
        set_scaled(step, step, radius / largest(step))
    progress.decrement = abs(dot(step, gradient))


@routine
def _solve(descent: Descent, vector: Floats) -> bool:
    """By the matrix at the start of `descent.room`, if that is positive definite."""
    lapack, matrix = descent.lapack, descent.room
    if descent.arrow[0]:
        answer = call(descent.arrow[0], (lapack, matrix, vector, matrix[len(vector) * len(vector) :]))
        if answer != NO_BLOCK:
            return bool(answer > 0.0)
    if cholesky(lapack, matrix)[1] == 0.0:
        return False
    cholesky_solve(matrix, vector)
    return True


@routine
def find_axes(descent: Descent) -> None:
    """Those of the matrix in `AXES`, which they replace, and its curvatures."""
    arguments = descent.lapack, descent.syevd, descent.matrices[AXES], descent.vectors[CURVATURES], descent.room
    if not descent.arrow[1] or call(descent.arrow[1], arguments) == NO_BLOCK:
        eigen(*arguments)


@routine
def bounded_step(vectors: Floats, axes: Floats, radius: float) -> float:
    """Downhill along every axis, whatever its curvature's sign, and no further than the radius. Gives the decrement."""
    fill(vectors[STEP], 0.0)
    decrement = 0.0
    for j in range(len(axes)):
        slope = dot(axes[j], vectors[GRADIENT])
        length = slope / (max(abs(vectors[CURVATURES, j]), abs(slope) / radius) + 1e-12)
        add_scaled(vectors[STEP], axes[j], -length)
        decrement += length * slope
    return decrement


@routine
def _radial_curvature(x: Floats, gradient: Floats, column_of: Floats, j: int) -> float:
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
