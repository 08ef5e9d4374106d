"""Answers a search's requests without returning to Python, whose time would be most of a small model's.

The search and the evaluation are both called by address, so neither is compiled again for the other's sake.
"""

from typing import TypeAlias

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.addresses import address_of, call
from glmmbench.compiled.jit import kernel, unchecked
from glmmbench.compiled.vectors import fill, set_scaled
from glmmbench.engine.laplace.border import Border
from glmmbench.engine.laplace.evaluation import Modes, evaluate_points
from glmmbench.engine.laplace.solver import Solver
from glmmbench.engine.laplace.work import Work
from glmmbench.engine.optimise.descent import (
    FINISHED,
    SURVEY,
    TRIAL,
    TRIAL_INFORMATION,
    Descent,
    Progress,
    X,
    survey_points,
)
from glmmbench.engine.optimise.stages import advance
from glmmbench.engine.rows.table import Table

Problem: TypeAlias = tuple[Table, Solver, Border | None, Integers, float, Work]
"""With the shards and the least pivot."""

_WORK_PER_CALL = 500_000  # Python sees Ctrl-C only between calls
_NO_ERRORS = np.zeros(0)
_addresses: dict[tuple[type, type], tuple[int, int]] = {}


def search_whole(
    descent: Descent, problem: Problem, near: Modes | None, tolerance: float, columns: int, errors: Floats
) -> tuple[Progress, Modes]:
    """`tolerance` is the first point's, and `columns` counts those of all the random terms."""
    table, solver, border, shards, _, work = problem
    count, effects = len(table.parameters), len(work.step)
    kind: tuple[type, type] = type(solver), type(border)
    room = np.zeros((2 * count + 3 + columns, effects))
    modes = Modes(descent.vectors[X], room[count], room[:count], room[2 * count + 3 :], _NO_ERRORS)
    if near is not None:
        modes.x[:], modes.values[:], modes.slopes[:] = near.x, near.values, near.slopes
    if kind not in _addresses:
        arguments = table, solver, border, shards, room, modes, modes, 1.0, 1.0, errors, work, room, room, errors, 0
        _addresses[kind] = address_of(evaluate_points, *arguments), address_of(advance, descent, 0.0)
    requests = 1 + _WORK_PER_CALL // (1 + table.columns.shape[1] * count + effects * effects)
    while not unchecked(_answer, kind, _addresses[kind], requests, descent, problem, room, tolerance, errors):
        pass
    progress = Progress._make(descent.progress.item())
    return progress, modes if progress.is_surveyed or not columns else modes._replace(variances=room[:0])


@kernel
def _answer(
    addresses: tuple[int, int],
    requests: int,
    descent: Descent,
    problem: Problem,
    room: Floats,
    first_tolerance: float,
    errors: Floats,
) -> bool:
    """Whether the search ended within this many requests.

    `room` has the modes' slopes and values at the search's point, the same at its trial, zeros, and the variances.
    """
    table, solver, border, shards, least_pivot, work = problem
    progress, x = descent.progress[0], descent.vectors[X]
    trial, drift = room[len(x) + 1 :], room[2 * len(x) + 2]
    near = Modes(x, room[len(x)], room[: len(x)], room[:0], errors)
    for _ in range(requests):
        is_survey, information = progress.request == SURVEY, descent.matrices[TRIAL_INFORMATION]
        if is_survey:
            points, information, tolerance = survey_points(descent), information[:0], 1e-8
            variances, own_errors = room[2 * len(x) + 3 :], errors
        else:
            points, variances, own_errors = descent.vectors[TRIAL : TRIAL + 1], room[:0], errors[:0]
            tolerance = progress.tolerance if progress.evaluations else first_tolerance
        found, results = Modes(x, trial[len(x)], trial[: len(x)], variances, errors), descent.answers[: len(points)]
        fill(own_errors, 0.0)
        for j in range(len(results)):
            fill(results[j], 0.0)
        for j in range(len(information)):
            fill(information[j], 0.0)
        inputs = table, solver, border, shards, points, near, found, tolerance, least_pivot, drift, work
        value = call(addresses[0], (*inputs, results, information, own_errors, 0))
        call(addresses[1], (descent, value))
        if progress.has_moved:
            for j in range(len(x) if is_survey else 0, len(x) + 1):
                set_scaled(room[j], trial[j], 1.0)
        if progress.request == FINISHED:
            return True
    return False
