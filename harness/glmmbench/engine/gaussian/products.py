"""All that a linear mixed model's likelihood needs of its rows: the cross-products of X, y and Z.

A first pass makes the columns orthonormal, those of X and then y as one set and each term's as another, so that raw
scales and huge means cost no digits. A second sums the products. A slot is one column of one random term, and a cell
is a combination of levels, one of each grouping factor, that occurs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.jit import kernel, routine, unchecked
from glmmbench.compiled.triangular import divide, factor_in_place, invert
from glmmbench.compiled.vectors import dot, fill, set_scaled
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.model import Model
from glmmbench.model.parts import RandomTerm

FIRST, STOP, LEAD, _HAS_INTERCEPT = range(4)  # the columns of `Products.slots`

_CHUNK = 288  # rows: they stay in the cache, and no two lines lie a whole number of pages apart
_BATCH = 8  # columns that a row adds to its effect at once, in a loop that is unrolled
_RIDGE = 1e-13  # outweighs rounding. A column that those before it nearly make then comes out short, but right.
_SHORTEST = 1e-7  # of such a column, squared: what is left of it is still a million times its rounding
_NO_WEIGHTS, _NO_CELLS = np.zeros(0), np.zeros(0, np.int32)
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


class Products(NamedTuple):
    slots: Integers
    """For each slot: the range of its effects, the first slot of its term, and whether that is an intercept."""
    effects: Indices
    """Slots by cells: the effect that each cell takes."""
    unmixing: Floats
    """Makes the orthonormal columns from the user's: X, y, then the slots. A slot has a length of 1 per level."""
    fixed: Floats
    """[X y]' [X y]"""
    mixed: Floats
    """[X y]' Z"""
    random: Floats
    """Z'Z: slots by slots by cells."""


class _Rows(NamedTuple):
    """The lines of X, y and Z, in that order, are those of `Products.unmixing`."""

    has_intercept: bool
    fixed: Floats
    y: Floats
    offset: Floats
    random: Floats
    root_weights: Floats
    cells: NDArray[np.int32]


def cross_products(model: Model, has_one_factor: bool) -> Products | None:
    """None if the columns, y among them, are collinear but for rounding."""
    part, plain = model.cond, np.ascontiguousarray
    terms, weights = part.random, model.weights
    slots, effects, cells, count = _number_effects(terms, has_one_factor)
    lines_of_z = [term.matrix.T for term in terms] or [np.zeros((0, 0))]
    rows = _Rows(
        part.terms[:1] == (INTERCEPT,),
        plain(part.matrix.T),
        plain(model.y),
        plain(part.offset),
        plain(lines_of_z[0] if len(terms) < 2 else np.concatenate(lines_of_z)),
        _NO_WEIGHTS if weights is None else np.sqrt(weights),
        plain(cells, np.int32),
    )
    m, (k, cell_count) = len(rows.fixed) + 1, effects.shape
    lines, padded = m + k, m + -m % _BATCH
    chunk = np.zeros((max(lines, padded), min(_CHUNK, len(rows.y))))
    mixing, unmixing, fixed = np.zeros((lines, lines)), np.empty((lines, lines)), np.zeros((m, m))
    by_effect, by_cell = np.zeros((count, padded)), np.zeros((k, k, cell_count))
    if not unchecked(_sum, None, rows, slots, effects, chunk, mixing, unmixing, fixed, by_effect, by_cell):
        return None
    return Products(slots, effects, unmixing, fixed, by_effect.T[:m].copy(), by_cell)


def _number_effects(
    terms: tuple[RandomTerm, ...], has_one_factor: bool
) -> tuple[Integers, Indices, NDArray[np.integer], int]:
    """`slots`, `effects`, each row's cell, and the number of effects.

    The factor with the most levels comes first, which leaves least to fill in the sparse factor.
    """
    firsts, count = {}, 0
    for term in sorted(terms, key=lambda term: -len(term.levels)):
        firsts[term], count = count, count + len(term.columns) * len(term.levels)
    listed: list[int] = []
    codes: list[NDArray[np.int32]] = []
    for term in terms:
        first, levels, own = firsts[term], len(term.levels), (len(codes), term.columns[0] == INTERCEPT)
        for a in range(len(term.columns)):
            listed += first + a * levels, first + (a + 1) * levels, *own
            codes.append(term.codes)
    slots = np.array(listed, np.int64).reshape(len(codes), 4)
    if has_one_factor or len(codes) == 1:
        effects = np.arange(count, dtype=np.uint32).reshape(len(codes), -1 if codes else 0)
        return slots, effects, codes[0] if codes else _NO_CELLS, count
    effects, rows = np.array(codes, np.uint32), len(codes[0])
    cells, table = np.empty(rows, np.int32), np.zeros(2 << rows.bit_length(), np.int32)
    distinct = unchecked(_number_cells, None, slots, effects, 63 - rows.bit_length(), table, cells)
    return slots, effects[:, :distinct].copy(), cells, count


@kernel
def _number_cells(
    slots: Integers, effects: Indices, shift: int, table: NDArray[np.int32], cells: NDArray[np.int32]
) -> int:
    """`effects` goes from each row's levels to each cell's effects. `table` hashes the cells, counted from 1."""
    count = 0
    for i in range(len(cells)):
        key = np.uint64(0)
        for a in range(len(slots)):
            effects[a, count] = effects[a, i] + slots[a, FIRST]
            key = (key + np.uint64(effects[a, count])) * _SCATTER
        place, a = np.int64(key >> np.uint64(shift)), 0
        while table[place] and a < len(slots):
            if effects[a, table[place] - 1] == effects[a, count]:
                a += 1
            else:
                place, a = (place + 1) & (len(table) - 1), 0
        if not table[place]:
            table[place] = count = count + 1
        cells[i] = table[place] - 1
    return count


@kernel
def _sum(
    rows: _Rows,
    slots: Integers,
    effects: Indices,
    chunk: Floats,
    mixing: Floats,
    unmixing: Floats,
    fixed: Floats,
    by_effect: Floats,
    by_cell: Floats,
) -> bool:
    m, width, lines = len(fixed), chunk.shape[1], chunk[: len(mixing)]
    for lo in range(0, len(rows.y), width):
        _load(rows, slots, lo, lines, unmixing[0])
        _add_gram(lines, slots, mixing)
    for j in range(len(mixing)):
        mixing[j, j] *= 1.0 + _RIDGE
    if factor_in_place(mixing) == 0.0:
        return False
    for a in range(len(slots)):
        set_scaled(mixing[m + a], mixing[m + a], 1.0 / np.sqrt(slots[a, STOP] - slots[a, FIRST]))
    for lo in range(0, len(rows.y), width):
        _load(rows, slots, lo, lines, unmixing[0])
        divide(mixing, lines)
        _add_gram(lines, slots, fixed)
        _add_by_level(chunk, m, rows.cells[lo : lo + width], effects, by_effect, by_cell)
    for j in range(len(mixing)):
        lead = 0 if j < m else m + slots[j - m, LEAD]
        mixing[j, lead] += unmixing[0, j] * mixing[lead, lead]
        if j < m and not fixed[j, j] > _SHORTEST:
            return False
    invert(mixing, unmixing)
    return True


@routine
def _load(rows: _Rows, slots: Integers, lo: int, lines: Floats, shifts: Floats) -> None:
    """The weighted rows from `lo` on, then zeros. A line after an intercept is shifted by its first value."""
    m, offset, weights = len(rows.fixed) + 1, rows.offset[lo:], rows.root_weights[lo:]
    for j in range(len(lines)):
        source = rows.fixed[j, lo:] if j < m - 1 else rows.y[lo:] if j < m else rows.random[j - m, lo:]
        has_intercept = rows.has_intercept if j < m else slots[j - m, _HAS_INTERCEPT] == 1
        is_first, line = j == (0 if j < m else m + slots[j - m, LEAD]), lines[j, : len(source)]
        if j == m - 1:
            for i in range(len(line)):
                line[i] = source[i] - offset[i]
            source = line
        if lo == 0:
            shifts[j] = source[0] if has_intercept and not is_first else 0.0
        if has_intercept and is_first:
            fill(line, 1.0)  # quicker than reading them
        else:
            shift = shifts[j]
            for i in range(len(line)):
                line[i] = source[i] - shift
        if len(weights):
            for i in range(len(line)):
                line[i] *= weights[i]
        fill(lines[j, len(line) :], 0.0)


@routine
def _add_gram(lines: Floats, slots: Integers, gram: Floats) -> None:
    """Within each set of columns."""
    m = len(lines) - len(slots)
    for j in range(len(gram)):
        for k in range(0 if j < m else m + slots[j - m, LEAD], j + 1):
            gram[j, k] += dot(lines[j], lines[k])


@routine
def _add_by_level(
    chunk: Floats, m: int, cells: NDArray[np.int32], effects: Indices, by_effect: Floats, by_cell: Floats
) -> None:
    for a in range(len(effects)):
        z, taken = chunk[m + a], effects[a]
        for first in range(0, m, _BATCH):
            batch = chunk[first:]
            for i in range(len(cells)):
                own, sums = z[i], by_effect[taken[np.uint32(cells[i])], first:]
                for j in range(_BATCH):
                    sums[j] += own * batch[j, i]
        for b in range(a + 1):
            squares, other = by_cell[a, b], chunk[m + b]
            for i in range(len(cells)):
                squares[np.uint32(cells[i])] += z[i] * other[i]
