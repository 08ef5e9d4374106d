"""The Laplace objective and its derivatives at a few points, shard by shard."""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel
from glmmbench.compiled.vectors import add_scaled, set_scaled, total
from glmmbench.engine.laplace.border import Border, set_sds, solve_whole
from glmmbench.engine.laplace.error import next_term
from glmmbench.engine.laplace.gradient import add_gradient
from glmmbench.engine.laplace.information import add_information, finish_information
from glmmbench.engine.laplace.modes import find_modes
from glmmbench.engine.laplace.solver import Solver
from glmmbench.engine.laplace.work import Work
from glmmbench.engine.rows.linear import Span, span_of, spread_parameters
from glmmbench.engine.rows.table import ABSENT, SLOT, Table

_FARTHEST_GUESS = 2.0  # the modes are extrapolated no further than this, in the linear predictor


class Modes(NamedTuple):
    """The standardised effects' modes at `x`. The search at a nearby point starts from their linear extrapolation."""

    x: Floats
    values: Floats
    slopes: Floats
    variances: Floats
    """If asked for: at [b, effect of a term's column a], its conditional covariance with the level's in column b."""
    error_slopes: Floats
    """If asked for: the slopes in x of what the log-likelihood has beyond its Laplace approximation."""


@kernel
def evaluate_points(
    table: Table,
    solver: Solver,
    border: Border | None,
    shards: Integers,
    points: Floats,
    near: Modes,
    found: Modes,
    tolerance: float,
    least_pivot: float,
    drift: Floats,
    work: Work,
    results: Floats,
    information: Floats,
    errors: Floats,
    left_out: int,
) -> float:
    """Add each point's gradient, and then its value, to its row of `results`. `found` gets the last point's modes.

    Gives the last point's value, or infinity if any number is not finite.
    """
    for shard in shards:
        span = span_of(table, shard)
        own, known = found.values[span.first : span.last], near.values[span.first : span.last]
        for point in range(len(points)):
            x, reach = points[point], 0.5
            set_scaled(own, known, 0.0)
            for j in range(len(x)):
                add_scaled(own, near.slopes[j, span.first :], x[j] - near.x[j])
                if table.parameters[j, SLOT] != ABSENT:
                    reach = max(reach, abs(x[j]))
            for j in range(len(own)):
                own[j] = known[j] + max(-_FARTHEST_GUESS / reach, min(_FARTHEST_GUESS / reach, own[j]))
            spread_parameters(table, span, x, work.fixed, work.V, work.eta)
            if border is not None:
                set_sds(border, x)
            value, pivot = find_modes(table, solver, border, span, found.values, reach, tolerance, work)
            results[point, -1] += value if pivot > least_pivot else np.inf
            if not results[point, -1] < np.inf:
                continue
            variances = found.variances if point == len(points) - 1 else found.variances[:0]
            gradient = results[point, :-1]
            results[point, -1] += add_gradient(
                table, solver, border, span, found.values, work, drift, gradient, variances
            )
            if len(information):
                add_information(table, solver, border, span, found.values, work, information, found.slopes)
            if len(errors):
                errors[point] += next_term(table, solver, border, span, work, left_out)
            add_scaled(own, work.step[span.first :], 1.0)
    finish_information(table, information)
    check = 0.0
    for point in range(len(points)):
        check += total(results[point])
    for j in range(len(information)):
        check += total(information[j])
    return results[-1, -1] if abs(check) < np.inf else np.inf


@kernel
def solve_in_place(solver: Solver, border: Border | None, vector: Floats) -> None:
    solve_whole(solver, border, Span(0, 0, 0, len(vector)), vector)
