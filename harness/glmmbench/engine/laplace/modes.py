"""The inner problem: a shard's conditional modes, by Newton's method.

Random effects are b = L u with u standard normal, so a variance of 0 is an ordinary point. The modes minimise
h(u) = -sum_i l_i + u'u / 2.
"""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import routine
from glmmbench.compiled.vectors import dot, gather, largest, scatter, set_scaled, total
from glmmbench.engine.laplace.solver import Solver, factorise, solve
from glmmbench.engine.rows.derivatives import EE, EZ, ZZ, L
from glmmbench.engine.rows.linear import FIRST, Span, differentiate_rows, part_count
from glmmbench.engine.rows.table import Table

# Lines of `Work.lines`. LOADED has one per slot, and is followed by as many as the gradient and information need.
FIXED, ETA, LEVERAGE, ADJOINT, PUSHED, SPARE, LOADED = 0, 2, 4, 7, 9, 11, 14
# Lines of `Work.vectors`, which have an element per effect. PULLS has one per parameter. DRIFT is any slope
# that the objective has in the modes beyond log det H: 0 except in quadrature.
SCORE, STEP, PREVIOUS, DRIFT, PULLS = range(5)

_MOST_STEPS = 200
_LONGEST_STEP = 3.0  # in the linear predictor


class Work(NamedTuple):
    """One thread's scratch space. Shards touch different effects, so threads share `vectors`."""

    out: Floats
    lines: Floats
    vectors: Floats
    least_pivot: float


@routine
def push(table: Table, span: Span, loaded: Floats, effects: Floats, predictors: Floats) -> None:
    """predictors += V effects"""
    for slot in range(len(table.effects)):
        gather(predictors[table.slot_parts[slot]], loaded[slot], effects, table.effects[slot, span[0] : span[1]])


@routine
def _drop_convexity(out: Floats, rows: int) -> None:
    """Keep only the concave part of each row's curvature, which makes H positive definite."""
    for i in range(rows):
        out[EE, i] = min(out[EE, i], 0.0)
        if part_count(out) == 2:
            out[EZ, i], out[ZZ, i] = 0.0, min(out[ZZ, i], 0.0)


@routine
def find_modes(
    table: Table, solver: Solver, span: Span, x: Floats, modes: Floats, reach: float, tolerance: float, work: Work
) -> float:
    """Move `modes` until the next step is within `tolerance`, and give h + log det H / 2, or infinity on failure.

    `reach` is about how far a unit change in one effect moves a predictor. On return the rows' derivatives and the
    solver's factor are those at `modes`, and STEP holds the step not taken.
    """
    out, lines, n, parts = work.out, work.lines, span[1] - span[0], part_count(work.out)
    eta, loaded, own = lines[ETA : ETA + parts], lines[LOADED:], modes[span[2] : span[3]]
    score, step = work.vectors[SCORE, span[2] : span[3]], work.vectors[STEP, span[2] : span[3]]
    previous = work.vectors[PREVIOUS, span[2] : span[3]]
    best, limit, fraction = np.inf, _LONGEST_STEP / reach, 1.0
    for _ in range(_MOST_STEPS):
        for part in range(parts):
            set_scaled(eta[part, :n], lines[FIXED + part], 1.0)
        push(table, span, loaded, modes, eta)
        differentiate_rows(table, span, x, eta, out)
        value = 0.5 * dot(own, own) - total(out[L, :n])
        if len(own) == 0:
            return value
        if not value <= best + 1e-13 * abs(best) + 1e-12:
            fraction = 0.5 * min(fraction, limit / largest(step))
            if best == np.inf or fraction * largest(step) < 1e-14:
                return np.inf
            for j in range(len(own)):
                own[j] = previous[j] + fraction * step[j]
            continue
        best, fraction = value, 1.0
        set_scaled(score, own, -1.0)
        for slot in range(len(table.effects)):
            first = out[FIRST[table.slot_parts[slot]]]
            scatter(work.vectors[SCORE], table.effects[slot, span[0] : span[1]], loaded[slot], first)
        log_determinant, pivot, concave = 0.0, 0.0, True
        while pivot == 0.0:
            log_determinant, pivot = factorise(solver, table, span, out, loaded)
            if pivot == 0.0:
                if not concave:
                    return np.inf
                _drop_convexity(out, n)
                concave = False
        set_scaled(step, score, 1.0)
        solve(solver, span, work.vectors[STEP])
        if concave and largest(step) * reach < tolerance and dot(step, score) < tolerance * len(own):
            return value + 0.5 * log_determinant if pivot > work.least_pivot else np.inf
        for j in range(len(own)):
            previous[j] = own[j]
            own[j] += max(-limit, min(limit, step[j]))
    return np.inf
