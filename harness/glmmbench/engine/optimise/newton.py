"""The optimiser as Python sees it: what it asks of an objective, and what it gives back. `stages.py` has its steps."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.eigen import eigen_room, syevd_address
from glmmbench.compiled.jit import unchecked
from glmmbench.compiled.lapack import blas_asleep, lapack_for
from glmmbench.engine.optimise import arrow
from glmmbench.engine.optimise import descent as at
from glmmbench.engine.optimise.descent import Descent, Progress
from glmmbench.engine.optimise.stages import advance

_MOST_STEPS = 300
_FIRM = 1e-2  # the least curvature of a bowl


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


class SelfContained(Objective, Protocol):
    def answer_all(self, descent: Descent, near: Point | None, tolerance: float) -> tuple[Progress, Any]:
        """Every request of a search, in compiled code. With the state at the last point that it moved to."""


class Optimum(NamedTuple):
    point: Point
    curvatures: Floats
    axes: Floats
    """The Hessian's eigenvalues, ascending, and its eigenvectors as columns.

    A wide model without random effects may have `arrow.conjugate_axes` instead, which give the same inverse.
    """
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
    descent = descent_from(objective, start.x, factor_columns, known)
    return _optimum_of(descent, *_answer(objective, descent, start), known)


def minimise_whole(
    objective: SelfContained,
    x: Floats,
    near: Point | None,
    tolerance: float,
    factor_columns: Sequence[list[int]],
    known: Optimum | None,
) -> Optimum:
    """As `minimise` from `objective.evaluate(x, near, tolerance)`."""
    descent = descent_from(objective, x, factor_columns, known)
    with blas_asleep(len(x)):
        return _optimum_of(descent, *objective.answer_all(descent, near, tolerance), known)


def approach(objective: Objective, start: Point, factor_columns: Sequence[list[int]], decrement: float) -> Point:
    """A few unchecked steps, until the decrement is this small: a start for `minimise`."""
    descent = descent_from(objective, start.x, factor_columns)._replace(enough=float(decrement))
    return _optimum_of(descent, *_answer(objective, descent, start)).point


def measure_curvature(objective: Objective, point: Point, factor_columns: Sequence[list[int]] = ()) -> Optimum:
    """The point again, tightly converged, with the true Hessian there."""
    descent = descent_from(objective, point.x, factor_columns)._replace(most_steps=0)
    return _optimum_of(descent, *_answer(objective, descent, point))


def descent_from(
    objective: Objective, x: Floats, factor_columns: Sequence[list[int]], known: Optimum | None = None
) -> Descent:
    """A search whose first request is x."""
    count, known_value = len(x), math.inf
    vectors, matrices = np.zeros((at.VECTORS + count + 1, count)), np.zeros((at.MATRICES, count, count))
    vectors[at.TRIAL] = x
    for number, column in enumerate(factor_columns, 1):
        for index in column:
            vectors[at.COLUMN_OF, index] = number if len(column) > 1 else -number
    for index in getattr(objective, "dependence_parameters", ()):
        vectors[at.COLUMN_OF, index] = (
            np.nan
        )  # in no column, yet among the variances: a range and its SD lie on a ridge
    is_wide = objective.information_is_exact and count > arrow.FEWEST  # a survey needs axes at right angles
    if known is not None and known.converged and count and not is_wide and known.curvatures[0] > _FIRM:
        vectors[at.KNOWN_X], vectors[at.KNOWN_CURVATURES] = known.point.x, known.curvatures
        matrices[at.KNOWN_AXES], known_value = known.axes.T, known.point.value
    return Descent(
        np.zeros(1, at.PROGRESS),
        vectors,
        matrices,
        np.zeros((count + 1, count + 1)),
        np.empty(eigen_room(count) + count * (count + 1)),
        lapack_for(count),
        syevd_address(),
        arrow.addresses(syevd_address()) if is_wide else (0, 0),
        objective.information_is_exact,
        objective.value_error,
        _MOST_STEPS,
        0.0,
        known_value,
    )


def _optimum_of(descent: Descent, progress: Progress, state: Any, known: Optimum | None = None) -> Optimum:
    """Of a finished search. `state` is the objective's, at the last point that it moved to."""
    if known is not None and progress.outcome == at.KNOWN:
        return known
    vectors, matrices = descent.vectors, descent.matrices
    point = Point(vectors[at.TRIAL], progress.value, vectors[at.GRADIENT], matrices[at.INFORMATION], state)
    return Optimum(point, vectors[at.CURVATURES], matrices[at.AXES].T, progress.outcome == at.CONVERGED)


def _answer(objective: Objective, descent: Descent, start: Point) -> tuple[Progress, Any]:
    """Every request of a search, from Python."""
    trial, points = descent.vectors[at.TRIAL], descent.vectors[at.VECTORS :]
    gradients, information = descent.answers[:, :-1], descent.matrices[at.TRIAL_INFORMATION]
    point = answer = start
    gradients[0], information[:] = start.gradient, start.information
    while True:
        with blas_asleep(len(trial)):
            unchecked(advance, None, descent, float(answer.value))
        progress = Progress._make(descent.progress.item())
        if progress.has_moved:
            point = answer
        if progress.request == at.FINISHED:
            return progress, point.state
        if progress.request == at.SURVEY:
            gradients[:], answer = objective.survey(points.copy(), point)
        else:
            answer = objective.evaluate(trial.copy(), point, progress.tolerance)
            gradients[0], information[:] = answer.gradient, answer.information
