"""The sparse solver: an ordered sparse Cholesky factor, for any structure of random effects.

Effects are ordered by factor, the one with most levels first. Nested factors then cause no fill at all. Crossed ones
fill the last columns, and from where the factor is mostly full it is held as a dense tail and given to LAPACK. Where
much fills in, the solver takes a fill-reducing order of its own. The head is factored as L D L', by columns or by
panels. The entries of the inverse that the gradient needs lie on the factor's own pattern, and come from
Takahashi's recurrence: for each column j from the last, S[a, j] = -sum_b S[a, b] L[b, j].
"""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.addresses import call
from glmmbench.compiled.jit import routine, view
from glmmbench.compiled.lapack import Lapack, cholesky, cholesky_invert, cholesky_solve, lapack_for
from glmmbench.compiled.vectors import add_scaled, dot, fill, scatter_curvature
from glmmbench.engine.laplace.panels import Panels, no_panels, panels_for
from glmmbench.engine.laplace.pattern import analyse, locate
from glmmbench.engine.laplace.strip import strip_for
from glmmbench.engine.laplace.ties import NO_TIES, Ties, add_tied, add_to_hessian
from glmmbench.engine.rows.derivatives import SECOND
from glmmbench.engine.rows.linear import Span
from glmmbench.engine.rows.table import CHANNEL, Table

_FEW_COLUMNS = 100
_UNTIED = Ties(NO_TIES, np.zeros(0, np.uint32), np.zeros(0))
_ONE = np.uint64(1)  # places are unsigned: numba tests each signed index, which costs more than a short column's sums
_LARGE = 1e100  # pivots are multiplied up to this, to save logarithms


class Sparse(NamedTuple):
    lapack: Lapack
    head: int
    filled: int
    """In an incomplete factor, the columns from here on have only their diagonal."""
    starts: Integers
    """Where each column's diagonal is stored. In the tail, entry (r, j) follows it by r - j."""
    rows: Indices
    places: Indices
    """For each pair of slots and each row: where its entry of the Hessian is stored."""
    factor: Floats
    inverse: Floats
    ties: Ties
    numbers: Indices
    """Each effect's column. Empty if that is its own number."""
    ordered: Floats
    """Room for a vector in the columns' order."""
    panels: Panels
    is_strip: bool


def build(table: Table, ties: Indices) -> Sparse:
    return for_pattern(table.effects, int(table.bounds[-1, 1]), len(table.bounds) == 2, ties)


def for_pattern(
    index: Indices, effects: int, may_have_tail: bool, ties: Indices = NO_TIES, keeps_order: bool = False
) -> Sparse:
    """Several shards have no tail. They keep their order too, and have no panels."""
    head, starts, rows, numbers, is_strip = found = analyse(
        index, effects, may_have_tail, ties, may_have_tail and not keeps_order
    )
    index, ends = (numbers[index], numbers[ties]) if len(numbers) else (index, ties)
    tied = Ties(ties, locate(ends, head, starts, rows)[1], np.zeros(ties.shape[1])) if ties.size else _UNTIED
    places, factor, inverse = locate(index, head, starts, rows), np.empty(starts.item(-1)), np.empty(starts.item(-1))
    panels = no_panels()
    if is_strip or (may_have_tail and head > _FEW_COLUMNS):
        panels = (strip_for if is_strip else panels_for)(found, factor)
    lapack = lapack_for(effects - head, len(panels.bounds) > 0)
    order = numbers, np.empty(len(numbers))
    return Sparse(lapack, head, effects, starts, rows, places, factor, inverse, tied, *order, panels, is_strip)


@view
def _tail(solver: Sparse, values: Floats) -> Floats:
    return values[solver.starts[solver.head] :]


@routine
def _places(starts: Integers, j: int) -> tuple[np.uint64, np.uint64]:
    """Of a head column's diagonal, and one past its last entry."""
    return np.uint64(starts[np.uint64(j)]), np.uint64(starts[np.uint64(j + 1)])


@routine
def factorise(solver: Sparse, table: Table, span: Span, out: Floats, V: Floats) -> tuple[float, float]:
    values, starts = solver.factor, solver.starts
    fill(values[starts[span.first] : starts[span.last]], 0.0)
    for j in range(span.first, span.last):
        values[np.uint64(starts[np.uint64(j)])] = 1.0
    for a in range(len(table.effects)):
        for b in range(a + 1):
            places = solver.places[a * (a + 1) // 2 + b, span.lo : span.hi]
            second = out[SECOND[table.slots[a, CHANNEL], table.slots[b, CHANNEL]]]
            scatter_curvature(values, places, second, V[a], V[b])
    add_to_hessian(solver.ties, values)
    return decompose(solver, span)


@routine
def decompose(solver: Sparse, span: Span) -> tuple[float, float]:
    """Factor the Hessian that `solver.factor` holds."""
    values, starts, rows = solver.factor, solver.starts, solver.rows
    log_determinant, product, smallest, panels, panel = 0.0, 1.0, np.inf, solver.panels, 0
    done = span.first
    for j in range(span.first, min(span.last, solver.head)):
        if panel < len(panels.bounds) and j == panels.bounds[panel, 0]:
            call(panels.decompose, (panels, panel, starts, values))
            done, panel = panels.bounds[panel, 1], panel + 1
        first, last = _places(starts, j)
        pivot = values[first]
        if not pivot > 0.0:
            return 0.0, 0.0
        product, smallest = product * pivot, min(smallest, pivot)
        if not 1 / _LARGE < product < _LARGE:
            log_determinant, product = log_determinant + np.log(product), 1.0
        if j < done:
            continue
        scale = 1.0 / pivot
        for b in range(first + _ONE, last):
            column, multiplier = rows[b], values[b] * scale
            place = np.uint64(starts[column])
            values[place] -= values[b] * multiplier
            values[b] = multiplier
            if column >= solver.head:
                for a in range(b + _ONE, last):
                    values[place - column + rows[a]] -= values[a] * multiplier
            elif column < solver.filled:
                for a in range(b + _ONE, last):
                    place += _ONE
                    while rows[place] != rows[a]:
                        place += _ONE
                    values[place] -= values[a] * multiplier
    tail_determinant, tail_smallest = cholesky(solver.lapack, _tail(solver, values))
    return log_determinant + np.log(product) + tail_determinant, min(smallest, tail_smallest)


@routine
def subtract_ties(solver: Sparse, u: Floats, score: Floats) -> tuple[float, float]:
    return add_tied(solver.ties.effects, solver.ties.values, u, -1.0, score)


@routine
def solve(solver: Sparse, span: Span, vector: Floats) -> None:
    values, starts, rows, numbers = solver.factor, solver.starts, solver.rows, solver.numbers
    ordered, head = solver.ordered if len(numbers) else vector, min(span.last, solver.head)
    tail = ordered[solver.head :]
    for effect in range(len(numbers)):
        ordered[numbers[effect]] = vector[effect]
    for j in range(span.first, head):
        (first, last), own = _places(starts, j), ordered[np.uint64(j)]
        ordered[np.uint64(j)] = own / values[first]
        if solver.is_strip:
            add_scaled(tail, values[first + _ONE :], -own)
            continue
        for a in range(first + _ONE, last):
            ordered[rows[a]] -= values[a] * own
    cholesky_solve(_tail(solver, values), tail)
    for j in range(head - 1, span.first - 1, -1):
        (first, last), own = _places(starts, j), ordered[np.uint64(j)]
        if solver.is_strip:
            own -= dot(tail, values[first + _ONE :])
        else:
            for a in range(first + _ONE, last):
                own -= values[a] * ordered[rows[a]]
        ordered[np.uint64(j)] = own
    for effect in range(len(numbers)):
        vector[effect] = ordered[numbers[effect]]


@routine
def invert(solver: Sparse, span: Span) -> None:
    values, inverse, starts, rows = solver.factor, solver.inverse, solver.starts, solver.rows
    cholesky_invert(solver.lapack, _tail(solver, values), _tail(solver, inverse))
    panels, panel, done = solver.panels, len(solver.panels.bounds) - 1, span.last
    for j in range(min(span.last, solver.head) - 1, span.first - 1, -1):
        if panel >= 0 and j + 1 == panels.bounds[panel, 1]:
            call(panels.invert, (panels, panel, starts, values, inverse))
            done, panel = panels.bounds[panel, 0], panel - 1
        if j >= done:
            continue
        first, last = _places(starts, j)
        for b in range(first + _ONE, last):
            inverse[b] = -inverse[np.uint64(starts[rows[b]])] * values[b]
        diagonal = 1.0 / values[first]
        for b in range(first + _ONE, last):
            column, multiplier, own = rows[b], values[b], inverse[b]
            place = np.uint64(starts[column])
            if column >= solver.head:
                source, result = inverse[place - column :], inverse[b + _ONE :]
                below, entries = rows[b + _ONE : last], values[b + _ONE :]
                for k in range(len(below)):
                    known = source[below[k]]
                    result[k] -= known * multiplier
                    own -= known * entries[k]
            elif column < solver.filled:
                for a in range(b + _ONE, last):
                    place += _ONE
                    while rows[place] != rows[a]:
                        place += _ONE
                    own -= inverse[place] * values[a]
                    inverse[a] -= inverse[place] * multiplier
            inverse[b] = own
            diagonal -= own * multiplier
        inverse[first] = diagonal


@routine
def inverse_entries(solver: Sparse, table: Table, span: Span, a: int, b: int, entries: Floats) -> None:
    places = solver.places[a * (a + 1) // 2 + b, span.lo : span.hi]
    for i in range(len(places)):
        entries[i] = solver.inverse[places[i]]
