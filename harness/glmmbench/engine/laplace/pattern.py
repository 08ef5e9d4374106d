"""Where the sparse Cholesky factor has entries, found once for a model from its rows' effects."""

import numpy as np

from glmmbench.arrays import Indices, Integers
from glmmbench.compiled.jit import kernel
from glmmbench.errors import InputError

LARGEST_TAIL = 15_000  # two dense matrices of this order take 3.6 GB
_TAIL_DENSITY = 0.2  # from here on LAPACK does the full square sooner than indexed loops do the entries
_NONE = -1


def analyse(index: Indices, effects: int, may_have_tail: bool) -> tuple[int, Integers, Indices]:
    """(head, starts, rows), as the fields of `sparse.Sparse`."""
    starts, capacity, head = np.zeros(effects + 1, np.int64), 2 * index.size + effects, _NONE
    while head == _NONE:
        keys = np.empty(capacity, np.int64)
        links = np.full((4, max(effects, index.shape[1])), _NONE)
        head = _eliminate(index, may_have_tail, starts, keys, links)
        capacity *= 4
    tail = effects - head
    if tail > LARGEST_TAIL:
        raise InputError(
            f"The crossed random effects leave {tail:,} effects that all depend on each other, beside those of the "
            f"largest factor. The limit is {LARGEST_TAIL:,}."
        )
    keys = np.sort(keys[: starts[head]])
    starts[head:] = starts[head] + np.minimum(np.arange(tail + 1) * (tail + 1), tail * tail)
    return head, starts, (keys & 0xFFFFFFFF).astype(np.uint32)


def locate(index: Indices, head: int, starts: Integers, rows: Indices) -> Indices:
    """For each pair of slots a >= b and each row of `index`: where the factor holds that entry."""
    places = np.empty((len(index) * (len(index) + 1) // 2, index.shape[1]), np.uint32)
    _locate(index, head, starts, rows, places)
    return places


@kernel
def _eliminate(index: Indices, may_have_tail: bool, starts: Integers, keys: Integers, links: Integers) -> int:
    """Write each head column's entries to `keys` as column << 32 | row, and give the number of head columns.

    A data row ties all its effects together, so a column's pattern is the union of the data rows whose first effect it
    is, and of the columns whose first entry below the diagonal it is. Gives _NONE if `keys` is too short.
    """
    first_row, next_row, first_child, seen = links[0], links[1], links[2], links[3]
    effects, count = len(starts) - 1, 0
    for i in range(index.shape[1]):
        earliest = effects
        for slot in range(len(index)):
            earliest = min(earliest, int(index[slot, i]))
        next_row[i], first_row[earliest] = first_row[earliest], i
    for j in range(effects):
        if count + effects - j > len(keys):
            return _NONE
        keys[count], seen[j] = j << 32 | j, j
        count += 1
        i, child = first_row[j], first_child[j]
        parent = effects
        while i != _NONE or child != _NONE:
            for k in range(len(index) if i != _NONE else starts[child + 1] - starts[child] - 1):
                effect = np.int64(index[k, i]) if i != _NONE else keys[starts[child] + 1 + k] & 0xFFFFFFFF
                if seen[effect] != j:
                    keys[count], seen[effect] = j << 32 | effect, j
                    count += 1
                    parent = min(parent, int(effect))
            if i != _NONE:
                i = next_row[i]
            else:
                child = first_row[child]  # a finished column's cell links it to its next sibling
        if may_have_tail and count - starts[j] > 8 + _TAIL_DENSITY * (effects - j):
            return j
        starts[j + 1] = count
        if parent < effects:
            first_row[j], first_child[parent] = first_child[parent], j
    return effects


@kernel
def _locate(index: Indices, head: int, starts: Integers, rows: Indices, places: Indices) -> None:
    for a in range(len(index)):
        for b in range(a + 1):
            for i in range(index.shape[1]):
                column, row = np.int64(min(index[a, i], index[b, i])), np.int64(max(index[a, i], index[b, i]))
                place = starts[column]
                if column >= head:
                    place += row - column
                elif row != column:
                    length = starts[column + 1] - place
                    while length > 1:
                        half = length // 2
                        place += half if rows[place + half] <= row else 0
                        length -= half
                places[a * (a + 1) // 2 + b, i] = place
