"""The separable solver: with one grouping factor the Hessian is one small block per group. Cost: rows.

Each block is inverted in place by sweeping. All loops run over the groups innermost, so they vectorise at any width.
"""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices
from glmmbench.compiled.jit import routine, view
from glmmbench.compiled.vector_math import log
from glmmbench.compiled.vectors import add_product, fill, scatter_curvature, set_scaled
from glmmbench.engine.rows.derivatives import SECOND
from glmmbench.engine.rows.linear import Span
from glmmbench.engine.rows.table import CHANNEL, Table


class Separable(NamedTuple):
    blocks: Floats
    """blocks[b, effect of slot a in group g] is entry (a, b) of that group's block, and later of its inverse."""
    traced: Floats
    """What `inverse_entries` reads: the same array, except when quadrature has put its own weights there."""
    spare: Floats


def build(table: Table, ties: Indices) -> Separable:
    effects = table.bounds[-1, 1]
    blocks = np.empty((len(table.effects), effects))
    return Separable(blocks, blocks, np.empty(effects))


@view
def _of_slot(vector: Floats, span: Span, slots: int, slot: int) -> Floats:
    groups = (span.last - span.first) // slots
    return vector[span.first + slot * groups : span.first + (slot + 1) * groups]


@view
def _entry(solver: Separable, span: Span, a: int, b: int) -> Floats:
    """Entry (a, b) of every group's block. Only the lower triangle is kept."""
    return _of_slot(solver.blocks[min(a, b)], span, len(solver.blocks), max(a, b))


@routine
def factorise(solver: Separable, table: Table, span: Span, out: Floats, V: Floats) -> tuple[float, float]:
    slots = len(solver.blocks)
    for a in range(slots):
        index = table.effects[a, span.lo : span.hi]
        for b in range(a + 1):
            fill(_entry(solver, span, a, b), 1.0 if a == b else 0.0)
            second = out[SECOND[table.slots[a, CHANNEL], table.slots[b, CHANNEL]]]
            scatter_curvature(solver.blocks[b], index, second, V[a], V[b])
    log_determinant, smallest = 0.0, np.inf
    for k in range(slots):
        pivots = _entry(solver, span, k, k)
        for g in range(len(pivots)):
            smallest = min(smallest, pivots[g])
        if not smallest > 0.0:
            return 0.0, 0.0
        for g in range(len(pivots)):
            log_determinant += log(pivots[g])
            pivots[g] = -1.0 / pivots[g]
        for a in range(slots):
            if a != k:
                scaled, column = _of_slot(solver.spare, span, slots, a), _entry(solver, span, a, k)
                for g in range(len(pivots)):
                    scaled[g] = -pivots[g] * column[g]
                for b in range(a + 1):
                    if b != k:
                        add_product(_entry(solver, span, a, b), scaled, _entry(solver, span, b, k), -1.0)
        for a in range(slots):
            if a != k:
                set_scaled(_entry(solver, span, a, k), _of_slot(solver.spare, span, slots, a), 1.0)
    return log_determinant, smallest  # the sweeps leave minus the inverse


@routine
def subtract_ties(solver: Separable, u: Floats, score: Floats) -> tuple[float, float]:
    return 0.0, 0.0


@routine
def solve(solver: Separable, span: Span, vector: Floats) -> None:
    slots = len(solver.blocks)
    set_scaled(solver.spare[span.first : span.last], vector[span.first : span.last], 1.0)
    fill(vector[span.first : span.last], 0.0)
    for a in range(slots):
        for b in range(slots):
            given = _of_slot(solver.spare, span, slots, b)
            add_product(_of_slot(vector, span, slots, a), _entry(solver, span, a, b), given, -1.0)


@routine
def invert(solver: Separable, span: Span) -> None:
    pass


@routine
def inverse_entries(solver: Separable, table: Table, span: Span, a: int, b: int, entries: Floats) -> None:
    source, index = solver.traced[b], table.effects[a, span.lo : span.hi]
    for i in range(len(index)):
        entries[i] = -source[index[i]]
