"""Runs of columns of the sparse factor that share one pattern. What they do to the rest is one product of matrices.

The solver calls these by address, so only a model that has panels compiles them.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.addresses import address_of
from glmmbench.compiled.jit import kernel
from glmmbench.compiled.lapack import NEITHER, SECOND, Lapack, lapack_for, multiply
from glmmbench.compiled.vectors import add_scaled, dot, fill, set_scaled
from glmmbench.engine.laplace.pattern import Pattern

_WIDEST, _FEWEST_ROWS = 24, 10
_LEAST_WORK = 5e5  # in multiplications, of all the panels
_MOST_PLACES = 200_000_000


class Panels(NamedTuple):
    bounds: Integers
    """For each: its first column, one past its last, and where its `places` start."""
    places: Indices
    """Where the factor holds the entry of each pair of rows below a panel, column by column."""
    decompose: int
    invert: int
    lapack: Lapack
    sides: Floats
    """Room for two copies of the rows below a panel."""
    square: Floats


@cache
def no_panels() -> Panels:
    return Panels(np.zeros((0, 3), np.int64), np.zeros(0, np.uint32), 0, 0, lapack_for(), np.zeros((2, 0)), np.zeros(0))


def panels_for(pattern: Pattern, values: Floats) -> Panels:
    """A single column is one too if it reaches into the head, where its entries would have to be sought."""
    head, starts, rows = pattern[:3]
    if np.diff(starts[: head + 1]).max() <= _FEWEST_ROWS:
        return no_panels()
    columns = np.arange(head)
    within_run = columns - np.maximum.accumulate(np.where(pattern.continues, 0, columns))
    firsts = np.flatnonzero(within_run % _WIDEST == 0)
    widths = np.diff(firsts, append=head)
    below = starts[firsts + 1] - starts[firsts] - widths
    kept = (below >= _FEWEST_ROWS) & ((widths > 1) | (rows.take(starts[firsts] + 1, mode="clip") < head))
    firsts, widths, below = firsts[kept], widths[kept], below[kept]
    pairs = below * (below + 1) // 2
    if widths @ below**2 < _LEAST_WORK or pairs.sum() > _MOST_PLACES:
        return no_panels()
    bounds, places = (
        np.column_stack([firsts, firsts + widths, pairs.cumsum() - pairs]),
        np.empty(pairs.sum(), np.uint32),
    )
    _locate(bounds, head, starts, rows, places)
    most, arguments = below.max(), (no_panels(), 0, starts, values)
    addresses = address_of(_decompose, *arguments), address_of(_invert, *arguments, values)
    return Panels(bounds, places, *addresses, lapack_for(), np.empty((2, most * _WIDEST)), np.empty(most * most))


@kernel
def _locate(bounds: Integers, head: int, starts: Integers, rows: Indices, places: Indices) -> None:
    pair = 0
    for last in bounds[:, 1]:
        below = rows[starts[last - 1] + 1 : starts[last]]
        for b in range(len(below)):
            column = np.int64(below[b])
            place = starts[column]
            for row in below[b:]:
                if column >= head:
                    place = starts[column] - column + row
                else:
                    while rows[place] != row:
                        place += 1
                places[pair] = place
                pair += 1


@kernel
def _decompose(panels: Panels, panel: int, starts: Integers, values: Floats) -> float:
    first, last, pair = panels.bounds[panel, 0], panels.bounds[panel, 1], panels.bounds[panel, 2]
    size, entries, multipliers = starts[last] - starts[last - 1] - 1, panels.sides[0], panels.sides[1]
    for j in range(first, last):
        column, side = values[starts[j] : starts[j + 1]], (j - first) * size
        scale = 1.0 / column[0]
        for k in range(j + 1, last):
            add_scaled(values[starts[k] : starts[k + 1]], column[k - j :], -column[k - j] * scale)
        set_scaled(entries[side : side + size], column[last - j :], 1.0)
        for a in range(1, len(column)):
            column[a] *= scale
        set_scaled(multipliers[side : side + size], column[last - j :], 1.0)
    multiply(panels.lapack, entries, multipliers, panels.square, (size, size, last - first), SECOND)
    for b in range(size):
        places, products = panels.places[pair : pair + size - b], panels.square[b * size + b :]
        for a in range(len(places)):
            values[places[a]] -= products[a]
        pair += size - b
    return 0.0


@kernel
def _invert(panels: Panels, panel: int, starts: Integers, values: Floats, inverse: Floats) -> float:
    first, last, pair = panels.bounds[panel, 0], panels.bounds[panel, 1], panels.bounds[panel, 2]
    size, known = starts[last] - starts[last - 1] - 1, panels.square
    products, multipliers = panels.sides[0], panels.sides[1]
    for b in range(size):
        places, down, across = panels.places[pair : pair + size - b], known[b * size + b :], known[b * size + b :: size]
        for a in range(len(places)):
            down[a] = across[a] = inverse[places[a]]
        pair += size - b
    for j in range(first, last):
        set_scaled(multipliers[(j - first) * size : (j - first + 1) * size], values[starts[j] + last - j :], 1.0)
    multiply(panels.lapack, known, multipliers, products, (size, last - first, size), NEITHER)
    for j in range(last - 1, first - 1, -1):
        own, factor = inverse[starts[j] : starts[j + 1]], values[starts[j] : starts[j + 1]]
        fill(own[: last - j], 0.0)
        set_scaled(own[last - j :], products[(j - first) * size :], -1.0)
        for k in range(j + 1, last):
            other = inverse[starts[k] : starts[k + 1]]
            add_scaled(own[k - j :], other, -factor[k - j])
            own[k - j] -= dot(other[1:], factor[k - j + 1 :])
        own[0] = 1.0 / factor[0] - dot(own[1:], factor[1:])
    return 0.0
