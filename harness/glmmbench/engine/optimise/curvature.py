"""The true Hessian, from a survey of gradients, and what the search does with it.

Differences are taken along the stand-in's own axes, and each entry is read from the softer of its two, so that the
error of a stiff direction cannot swamp a nearly flat one.
"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.eigen import eigen
from glmmbench.compiled.jit import routine
from glmmbench.compiled.vectors import add_scaled, dot, fill, set_scaled
from glmmbench.engine.optimise.descent import (
    AXES,
    COLUMN_OF,
    CURVATURES,
    GRADIENT,
    HESSIAN,
    KNOWN_AXES,
    KNOWN_CURVATURES,
    KNOWN_X,
    LEARNT,
    STAND_IN,
    TRIAL_INFORMATION,
    Descent,
    X,
    survey_points,
)
from glmmbench.engine.optimise.steps import SHORTEST_COLUMN, find_axes

_DIFFERENCE = 1e-5


@routine
def lay_out_survey(descent: Descent, stand_in: Floats) -> None:
    """The stand-in's curvatures and axes, and the points to survey unless those are the true ones."""
    axes, points = descent.matrices[AXES], survey_points(descent)
    for j in range(len(axes)):
        set_scaled(axes[j], stand_in[j], 1.0)
    find_axes(descent)
    for j in range(0 if descent.is_exact else len(points)):
        set_scaled(points[j], descent.vectors[X], 1.0)
        if j < len(axes):
            add_scaled(points[j], axes[j], _DIFFERENCE)


@routine
def read_survey(descent: Descent) -> None:
    """The true curvatures and axes."""
    vectors, answers, matrices = descent.vectors, descent.answers, descent.matrices
    x, gradient, axes, hessian = vectors[X], vectors[GRADIENT], matrices[AXES], matrices[HESSIAN]
    set_scaled(gradient, answers[-1], 1.0)
    for j in range(len(x)):
        add_scaled(answers[j], answers[-1], -1.0)
        for k in range(len(x)):
            hessian[k, j] = dot(axes[k], answers[j]) / _DIFFERENCE
    for index in range(len(x)):
        if vectors[COLUMN_OF, index] < 0 and 0 < abs(x[index]) < _DIFFERENCE:
            sd = np.copysign(max(abs(x[index]), SHORTEST_COLUMN), x[index])
            _add_kink(hessian, axes, index, gradient[index] / sd)
    eigen(descent.lapack, descent.syevd, hessian, vectors[CURVATURES], descent.room)
    surveyed = matrices[TRIAL_INFORMATION]
    for j in range(len(x)):
        set_scaled(surveyed[j], axes[j], 1.0)
    for j in range(len(x)):
        fill(axes[j], 0.0)
        for k in range(len(x)):
            add_scaled(axes[j], surveyed[k], hessian[j, k])


@routine
def _add_kink(hessian: Floats, axes: Floats, index: int, kink: float) -> None:
    """A prior on an SD may put a kink at 0, which a difference on one side does not see."""
    seen = 0.0
    for j in range(len(axes)):
        for k in range(len(axes)):
            seen += axes[j, index] * hessian[j, k] * axes[k, index]
    if kink > 1.01 * seen:
        for j in range(len(axes)):
            for k in range(len(axes)):
                hessian[j, k] += (kink - seen) * axes[j, index] * axes[k, index]


@routine
def learn_hessian(curvatures: Floats, matrices: Floats) -> None:
    """Keep what the stand-in lacks of the true Hessian."""
    axes, learnt = matrices[AXES], matrices[LEARNT]
    for j in range(len(axes)):
        set_scaled(learnt[j], matrices[STAND_IN, j], -1.0)
        for k in range(len(axes)):
            add_scaled(learnt[j], axes[k], curvatures[k] * axes[k, j])


@routine
def is_in_bowl(vectors: Floats, matrices: Floats, rise: float) -> bool:
    """Whether the point is near the known optimum, with the value and the slopes that its parabola gives."""
    if not 0 < rise < 0.5:
        return False
    height = misfit = 0.0
    for j in range(matrices.shape[1]):
        axis, curvature = matrices[KNOWN_AXES, j], vectors[KNOWN_CURVATURES, j]
        distance = dot(axis, vectors[X]) - dot(axis, vectors[KNOWN_X])
        error = dot(axis, vectors[GRADIENT]) - curvature * distance
        height, misfit = height + 0.5 * curvature * distance * distance, misfit + error * error / curvature
    return abs(height - rise) < 0.2 * rise and misfit < 0.1 * rise
