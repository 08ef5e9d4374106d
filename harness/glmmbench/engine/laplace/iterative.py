"""A solver without the sparse one's dense tail, for `scouted.py`.

Its solutions, and so the modes, are right: they come from conjugate gradients. Its determinant and its inverse are
those of an incomplete factor, which keeps only the tail's diagonal and is also the preconditioner.
"""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices
from glmmbench.compiled.jit import routine
from glmmbench.compiled.lapack import lapack_for
from glmmbench.compiled.vectors import add_scaled, dot, fill, scatter_curvature, set_product, set_scaled
from glmmbench.engine.laplace import sparse
from glmmbench.engine.laplace.panels import no_panels
from glmmbench.engine.rows.derivatives import SECOND
from glmmbench.engine.rows.linear import Span
from glmmbench.engine.rows.table import CHANNEL, Table

_MOST_STEPS = 300


class Iterative(NamedTuple):
    incomplete: sparse.Sparse
    effects: Indices
    diagonal: Floats
    """Of H."""
    crossings: Floats
    """For each pair of different slots and each row: what it adds to H."""
    vectors: Floats
    tolerance: float
    """Of a solution, beside its own size."""


def beside(whole: sparse.Sparse, table: Table, tolerance: float) -> Iterative:
    """For a solver of one shard without ties. The entries that are dropped all go to one spare place."""
    head, effects, (slots, rows) = whole.head, len(whole.starts) - 1, table.effects.shape
    first, tail = whole.starts.item(head), effects - head
    column, below = np.divmod(whole.places.astype(np.int64) - first, tail + 1)
    places = np.where(whole.places < first, whole.places, first + np.where(below, tail, column))
    incomplete = whole._replace(
        lapack=lapack_for(),
        head=effects,
        filled=head,
        starts=np.concatenate([whole.starts[:head], first + np.arange(tail + 1)]),
        rows=np.concatenate([whole.rows, np.arange(head, effects, dtype=np.uint32)]),
        places=places.astype(np.uint32),
        factor=np.zeros(first + tail + 1),
        inverse=np.zeros(first + tail + 1),
        panels=no_panels(),
        is_strip=False,
    )
    room = np.empty(effects), np.empty((slots * (slots - 1) // 2, rows)), np.empty((3, effects))
    return Iterative(incomplete, table.effects, *room, tolerance)


@routine
def factorise(solver: Iterative, table: Table, span: Span, out: Floats, V: Floats) -> tuple[float, float]:
    fill(solver.diagonal, 1.0)
    for a in range(len(table.effects)):
        seconds = SECOND[table.slots[a, CHANNEL]]
        scatter_curvature(solver.diagonal, table.effects[a], out[seconds[table.slots[a, CHANNEL]]], V[a], V[a])
        for b in range(a):
            crossing = solver.crossings[a * (a - 1) // 2 + b]
            second = out[seconds[table.slots[b, CHANNEL]]]
            for i in range(len(crossing)):
                crossing[i] = -second[i] * V[a, i] * V[b, i]
    return sparse.factorise(solver.incomplete, table, span, out, V)


@routine
def _multiply(solver: Iterative, vector: Floats, product: Floats) -> None:
    set_product(product, solver.diagonal, vector)
    for a in range(len(solver.effects)):
        for b in range(a):
            crossing, own, other = solver.crossings[a * (a - 1) // 2 + b], solver.effects[a], solver.effects[b]
            for i in range(len(crossing)):
                product[own[i]] += crossing[i] * vector[other[i]]
                product[other[i]] += crossing[i] * vector[own[i]]


@routine
def solve(solver: Iterative, span: Span, vector: Floats) -> None:
    residual, direction, spare = solver.vectors[0], solver.vectors[1], solver.vectors[2]
    set_scaled(residual, vector, 1.0)
    fill(vector, 0.0)
    fill(direction, 0.0)
    size, previous = 0.0, np.inf  # of the solution and of the residual, squared
    for _ in range(_MOST_STEPS):
        set_scaled(spare, residual, 1.0)
        sparse.solve(solver.incomplete, span, spare)
        left = dot(residual, spare)
        if not left > solver.tolerance**2 * size:
            return
        for j in range(len(direction)):
            direction[j] = spare[j] + left / previous * direction[j]
        _multiply(solver, direction, spare)
        length = left / dot(direction, spare)
        if not length > 0.0:  # H is not positive definite, which only the whole factor can report
            add_scaled(vector, direction, 0.0 if size else 1.0)
            return
        add_scaled(vector, direction, length)
        add_scaled(residual, spare, -length)
        size, previous = size + length * left, left


@routine
def subtract_ties(solver: Iterative, u: Floats, score: Floats) -> tuple[float, float]:
    return 0.0, 0.0


@routine
def invert(solver: Iterative, span: Span) -> None:
    sparse.invert(solver.incomplete, span)


@routine
def inverse_entries(solver: Iterative, table: Table, span: Span, a: int, b: int, entries: Floats) -> None:
    sparse.inverse_entries(solver.incomplete, table, span, a, b, entries)
