"""Q as a product of conditional distributions, in blocks (Vecchia 1988). One block with all the places is exact.

A block's own levels depend on the earlier ones only through a few that are given. With L L' the correlation of the
given and the own together, and W the own rows of the inverse of L, the block adds W'W to Q.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.blocks import sandwich, square, standardise
from glmmbench.compiled.jit import kernel, unchecked
from glmmbench.compiled.lapack import Lapack, blas_threads, lapack_for
from glmmbench.compiled.threads import in_threads
from glmmbench.compiled.vectors import fill, set_scaled
from glmmbench.model.structures._dependent import Precision
from glmmbench.model.structures._knots import Block

_PAIRS_AT_ONCE = 30_000
_THREADED_BLOCK = 800  # for a smaller one, BLAS's threads gain little, and on a busy machine lose much


class _Layout(NamedTuple):
    members: Integers
    """Block by block: the given levels, then its own."""
    starts: Integers
    given: Integers
    """How many each block has."""


class Conditionals:
    """Pairs run over each block's lower triangle, column by column."""

    def __init__(self, blocks: Sequence[Block], points: Floats, jitter: float) -> None:
        """`jitter` is added to every variance."""
        members = np.concatenate([levels for block in blocks for levels in block])
        sizes = np.array([len(given) + len(own) for given, own in blocks])
        self._layout = _Layout(members, np.append(0, sizes.cumsum()), np.array([len(given) for given, _ in blocks]))
        self._count, self._largest, self._jitter = len(points), int(sizes.max()), jitter
        firsts = np.append(0, (sizes * (sizes + 1) // 2).cumsum())
        cuts = [*np.unique(firsts[:-1] // _PAIRS_AT_ONCE, return_index=True)[1].tolist(), len(sizes)]
        _, starts, given = self._layout
        self._pieces = [
            (_Layout(members, starts[lo : hi + 1], given[lo:hi]), slice(*firsts[[lo, hi]].tolist()))
            for lo, hi in pairwise(cuts)
        ]
        """Runs of blocks, with their pairs."""
        self._distances, self._places = np.empty(firsts[-1]), np.empty(firsts[-1], np.uint32)
        block_at, ends = np.arange(len(sizes)).repeat(sizes), np.empty((2, firsts[-1]), np.int64)
        by_level = np.argsort(pd.factorize(members)[0], kind="stable")  # in the blocks' order, to keep ties together
        outputs = np.full(self._count, -1), ends, self._places, self._distances
        count = _number_pairs(self._layout, np.array(points, order="C"), firsts, block_at, by_level, *outputs)
        self.pattern = ends[:, :count]

    def _pairs(self) -> tuple[Integers, Integers]:
        members, starts, _ = self._layout
        positions = np.arange(len(members))
        lengths = starts[1:].repeat(np.diff(starts)) - positions
        rows = np.arange(lengths.sum()) + (positions - lengths.cumsum() + lengths).repeat(lengths)
        return members[rows], members.repeat(lengths)

    def precision(self, correlate: Callable[[Floats, Floats, Floats], None], threads: int) -> tuple[Precision, Floats]:
        """With it come the entries of W. `correlate` fills in the correlations and their slopes, given distances."""
        layout, roots, sharing = self._layout, np.empty(len(self._distances)), min(threads, len(self._pieces))

        def assemble(thread: int) -> tuple[Floats, Floats]:
            found, room, sums = np.zeros((2, self.pattern.shape[1])), np.empty((3, self._largest**2)), np.zeros(2)
            for own, pairs in self._pieces[thread::sharing]:
                correlate(self._distances[pairs], roots[pairs], slopes := np.empty(pairs.stop - pairs.start))
                inputs = own, self._places[pairs], roots[pairs], slopes, self._jitter
                sums += unchecked(_assemble, None, *inputs, found, lapack_for(), room)
            return found, sums

        with blas_threads(threads if sharing == 1 and self._largest > _THREADED_BLOCK else 1):
            (found, sums), *others = in_threads(assemble, sharing)
        for other in others:
            found, sums = found + other[0], sums + other[1]

        def solve(vector: Floats) -> Floats:
            solved = vector.copy()
            unchecked(_solve_transposed, None, layout, roots, solved)
            unchecked(_solve, None, layout, roots, solved)
            return solved

        return Precision(found[0], found[1:], sums[0], sums[1:], solve), roots

    def coloured(self, roots: Floats, white: Floats) -> Floats:
        """The inverse of the whitening, times `white`, in place."""
        _solve(self._layout, roots, white)
        return white

    def whitening(self, roots: Floats) -> Any:
        from scipy.sparse import coo_array

        kept = roots != 0
        return coo_array((roots[kept], tuple(each[kept] for each in self._pairs())), (self._count,) * 2)


@kernel
def _number_pairs(
    layout: _Layout,
    points: Floats,
    firsts: Integers,
    block_at: Integers,
    by_level: Integers,
    latest: Integers,
    ends: Integers,
    places: Indices,
    distances: Floats,
) -> int:
    """Give each pair its distance and its entry of Q, and count the entries. `by_level` groups the members' positions.

    A pair is numbered at the turn of its higher level, during which `latest` has the entry with each lower one.
    """
    count, level, before = 0, -1, 0
    for position in by_level:
        if layout.members[position] != level:
            level, before = layout.members[position], count
        block = block_at[position]
        start, size = layout.starts[block], layout.starts[block + 1] - layout.starts[block]
        for k in range(size):
            other = layout.members[start + k]
            if other > level:
                continue
            if latest[other] < before:
                latest[other], ends[0, count], ends[1, count] = count, level, other
                count += 1
            i, j = max(k, position - start), min(k, position - start)
            pair, squares = firsts[block] + j * size - j * (j + 1) // 2 + i, 0.0
            for axis in range(points.shape[1]):
                squares += (points[level, axis] - points[other, axis]) ** 2
            places[pair], distances[pair] = latest[other], np.sqrt(squares)
    return count


@kernel
def _assemble(
    layout: _Layout,
    places: Indices,
    roots: Floats,
    slopes: Floats,
    jitter: float,
    found: Floats,
    lapack: Lapack,
    room: Floats,
) -> tuple[float, float]:
    """With X the inverse of L, and M = X K' X' less its part among the given, the slope of W'W is -X' M X."""
    root, moved, spare = room[0], room[1], room[2]
    log_determinant, trace, first = 0.0, 0.0, 0
    for block in range(len(layout.given)):
        size, given, pair = layout.starts[block + 1] - layout.starts[block], layout.given[block], first
        for j in range(size):
            diagonal, end = j * size + j, (j + 1) * size
            fill(root[j * size : diagonal], 0.0)
            set_scaled(root[diagonal:end], roots[pair:], 1.0)
            set_scaled(moved[diagonal:end], slopes[pair:], 1.0)
            for i in range(j):
                moved[np.uint64(j * size + i)] = moved[np.uint64(i * size + j)]
            root[diagonal] += jitter
            pair += size - j
        if not standardise(lapack, root, moved, spare, size):
            return np.nan, np.nan
        for j in range(given, size):
            log_determinant += 2 * np.log(root[j * size + j])
            trace += moved[j * size + j]
        for j in range(given):
            fill(moved[j * size : j * size + given], 0.0)
        sandwich(lapack, root, moved, spare, size)
        pair = first
        for j in range(size):
            fill(root[j * size : j * size + given], 0.0)
            set_scaled(roots[pair : pair + size - j], root[j * size + j :], 1.0)
            pair += size - j
        square(lapack, root, spare, size)
        for j in range(size):
            own, entries, changes = places[first : first + size - j], spare[j * size + j :], moved[j * size + j :]
            for i in range(len(own)):
                found[0, own[i]] += entries[i]
                found[1, own[i]] -= changes[i]
            first += size - j
    return log_determinant, -trace


@kernel
def _solve(layout: _Layout, roots: Floats, vector: Floats) -> None:
    pair = 0
    for block in range(len(layout.given)):
        members, given = layout.members[layout.starts[block] : layout.starts[block + 1]], layout.given[block]
        for j in range(len(members)):
            if j >= given:
                vector[members[j]] /= roots[pair]
            known = vector[members[j]]
            for i in range(max(j + 1, given), len(members)):
                vector[members[i]] -= roots[pair + i - j] * known
            pair += len(members) - j


@kernel
def _solve_transposed(layout: _Layout, roots: Floats, vector: Floats) -> None:
    pair = len(roots)
    for block in range(len(layout.given) - 1, -1, -1):
        members, given = layout.members[layout.starts[block] : layout.starts[block + 1]], layout.given[block]
        for j in range(len(members) - 1, -1, -1):
            pair -= len(members) - j
            left = vector[members[j]]
            for i in range(max(j + 1, given), len(members)):
                left -= roots[pair + i - j] * vector[members[i]]
            vector[members[j]] = left / roots[pair] if j >= given else left
