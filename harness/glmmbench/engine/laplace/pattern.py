"""Where the sparse Cholesky factor has entries, found once for a model from its rows' effects."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Indices, Integers
from glmmbench.compiled.jit import kernel
from glmmbench.errors import InputError

LARGEST_TAIL = 15_000  # two dense matrices of this order take 3.6 GB
_TAIL_DENSITY = 0.2  # from here on LAPACK does the full square sooner than indexed loops do the entries
_PANELLED_DENSITY = 0.6  # the same, where most columns are in panels
_LITTLE_FILL, _SMALL_TAIL = 10_000, 250  # within these, a better order would not repay the search for it
_LITTLE_WORK = 2000  # in nanoseconds
_MANY_TIES = 8  # for each effect
_MOST_TRIES = 12
_NONE = -1
_AS_GIVEN = np.zeros(0, np.uint32)


class Pattern(NamedTuple):
    """As the fields of `sparse.Sparse`."""

    head: int
    starts: Integers
    rows: Indices
    numbers: Indices
    is_strip: bool = False
    """Each head column has an entry in every row of the tail, and no other: see `strip.py`."""

    @property
    def continues(self) -> NDArray[np.bool_]:
        """For each head column: its entries lie where those of the column before do."""
        counts, continues = np.diff(self.starts[: self.head + 1]), np.zeros(self.head, bool)
        first_below = self.rows[self.starts[: len(counts[1:])] + 1]
        continues[1:] = (counts[1:] == counts[:-1] - 1) & (first_below == np.arange(1, self.head))
        return continues

    @property
    def cost(self) -> float:
        """Of one factorisation, in about nanoseconds."""
        counts, tail = np.diff(self.starts[: self.head + 1]), len(self.starts) - 1 - self.head
        if self.is_strip:
            return _strip_cost(self.head, tail)
        return float(np.square(counts) @ np.where(self.continues, 0.05, 0.5) + _tail_cost(tail))


def analyse(index: Indices, effects: int, may_have_tail: bool, ties: Indices, may_reorder: bool) -> Pattern:
    """The effects keep their order unless it causes fill, and another is cheaper."""
    joined = index
    if ties.size:  # a tie joins two effects as a row does
        slots = np.arange(max(len(index), 2))
        joined = np.hstack([index[slots % len(index)], ties[:, ties[0] != ties[1]][slots % 2]])
    joined, density = np.ascontiguousarray(joined), _TAIL_DENSITY if may_have_tail else np.inf
    is_tangled = _MANY_TIES * effects < ties.shape[1] < effects**2 / 4 and effects > _SMALL_TAIL  # sure to fill
    found, fill = _in_order(joined, effects, density, _AS_GIVEN, 0 if is_tangled else 1)
    tail = effects - found.head if found else effects
    if may_reorder and (fill > _LITTLE_FILL or (tail > _SMALL_TAIL and tail**2 > 4 * ties.shape[1])):
        from glmmbench.engine.laplace.ordering import fill_reducing

        if (numbers := fill_reducing(index, effects, ties)) is not None:
            other = _in_order(numbers[joined], effects, _PANELLED_DENSITY, numbers, _MOST_TRIES)[0]
            found = other if other and (not found or other.cost < found.cost) else found
    found = found or _in_order(joined, effects, density, _AS_GIVEN, _MOST_TRIES)[0]
    if not found or (tail := effects - found.head) > LARGEST_TAIL:
        raise InputError(
            f"The crossed random effects leave {tail:,} effects that all depend on each other, beside those of the "
            f"largest factor. The limit is {LARGEST_TAIL:,}."
        )
    if may_reorder and tail and not ties.size and len(index) > 1:
        untied = sorted(index.min(axis=1).tolist())[1]  # the effects before this are all in one slot
        if untied and max(_strip_cost(untied, effects - untied), _LITTLE_WORK) < found.cost:
            return _strip(untied, effects - untied)
    return found


def _tail_cost(tail: int) -> float:
    return tail * tail * (1 + tail / 200)


def _strip_cost(head: int, tail: int) -> float:
    return head * tail * (1 + tail / 30) + _tail_cost(tail)


def _strip(head: int, tail: int) -> Pattern:
    rows = np.empty((head, tail + 1), np.uint32)
    rows[:, 0], rows[:, 1:] = np.arange(head), np.arange(head, head + tail)
    starts = np.arange(head + tail + 1) * (tail + 1)
    starts[-1] -= tail
    return Pattern(head, starts, rows.ravel(), _AS_GIVEN, True)


def _in_order(index: Indices, effects: int, density: float, numbers: Indices, tries: int) -> tuple[Pattern | None, int]:
    """With the number of head entries that are fill. Each try has four times the room of the last."""
    starts, fill = np.zeros(effects + 1, np.int64), 0
    for attempt in range(tries):
        keys = np.empty((2 * index.size + effects) * 4**attempt, np.int64)
        links = np.empty((3, effects), np.int64), np.empty(index.shape[1], np.int64)
        head, fill = _eliminate(index, density, starts, keys, *links)
        if head != _NONE:
            keys = keys[: starts.item(head)]
            keys.sort()
            return Pattern(head, starts, keys.astype(np.uint32), numbers), fill  # the low half is the row
        if len(keys) > LARGEST_TAIL**2:
            break
    return None, fill


def locate(index: Indices, head: int, starts: Integers, rows: Indices) -> Indices:
    """For each pair of slots a >= b and each row of `index`: where the factor holds that entry."""
    places = np.empty((len(index) * (len(index) + 1) // 2, index.shape[1]), np.uint32)
    _locate(index, head, starts, rows, places)
    return places


@kernel
def _eliminate(
    index: Indices, density: float, starts: Integers, keys: Integers, links: Integers, next_row: Integers
) -> tuple[int, int]:
    """Write each head column's entries to `keys` as column << 32 | row, and count the head's columns and its fill.

    A data row ties all its effects together, so a column's pattern is the union of the data rows whose first effect it
    is, and of the columns whose first entry below the diagonal it is. Gives _NONE if `keys` is too short.
    """
    first_row, first_child, seen = links[0], links[1], links[2]
    effects, count, fill = len(starts) - 1, 0, 0
    for j in range(effects):
        first_row[j] = first_child[j] = seen[j] = _NONE
    for i in range(index.shape[1]):
        earliest = effects
        for slot in range(len(index)):
            earliest = min(earliest, int(index[slot, i]))
        last, differences = first_row[earliest], 0
        for slot in range(len(index)):
            differences |= index[slot, i] ^ index[slot, last]
        if last == _NONE or differences:  # with nested factors, a level's rows all say the same
            next_row[i], first_row[earliest] = last, i
    for j in range(effects):
        if count + effects - j > len(keys):
            return _NONE, fill
        keys[count], seen[j] = j << 32 | j, j
        count += 1
        i, child = first_row[j], first_child[j]
        parent = effects
        while i != _NONE or child != _NONE:
            for k in range(len(index) if i != _NONE else starts[child + 1] - starts[child] - 1):
                effect = np.int64(index[k, i]) if i != _NONE else keys[starts[child] + 1 + k] & 0xFFFFFFFF
                if seen[effect] != j:
                    keys[count], seen[effect] = j << 32 | effect, j
                    count, fill = count + 1, fill + (i == _NONE)
                    parent = min(parent, int(effect))
            if i != _NONE:
                i = next_row[i]
            else:
                child = first_row[child]  # a finished column's cell links it to its next sibling
        if count - starts[j] > 8 + density * (effects - j):
            for k in range(effects - j + 1):  # the tail is a full square
                starts[j + k] = starts[j] + min(k * (effects - j + 1), (effects - j) * (effects - j))
            return j, fill
        starts[j + 1] = count
        if parent < effects:
            first_row[j], first_child[parent] = first_child[parent], j
    return effects, fill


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
