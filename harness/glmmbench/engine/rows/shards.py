"""Splits a model's rows into shards that share no random effect, and numbers the effects shard by shard.

The likelihood is a sum over shards. Each is small enough to stay in the processor's cache while its modes are found,
and threads take whole shards. The split depends on the data alone, never on the number of threads.
"""

import math
from operator import eq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Integers
from glmmbench.compiled.jit import kernel, unchecked
from glmmbench.engine.obstacles import same_grouping
from glmmbench.model.model import Model
from glmmbench.model.parts import RandomTerm

SHARD_ROWS = 2048


class Sharding(NamedTuple):
    order: Integers | None
    """The model's row at each position; None if the rows stay as they are."""
    bounds: Integers
    numbers: list[NDArray[np.uint32]]
    """For each column of each random term: the number of each level's effect."""


def split(model: Model, whole: bool) -> Sharding:
    """`whole` asks for a single shard. Within a shard the factor with the most levels comes first, column by
    column, and smooths come last.
    """
    rows = len(model.y)
    if not model.layout.blocks:
        bounds = np.zeros(((rows - 1) // SHARD_ROWS + 2, 2), np.int64)
        for shard in range(1, len(bounds)):
            bounds[shard, 0] = min(shard * SHARD_ROWS, rows)
        return Sharding(None, bounds, [])
    slots = [block.term for block in model.layout.blocks for _ in block.term.columns]
    sizes = [len(term.levels) for term in slots]
    ranked = sorted(range(len(slots)), key=lambda slot: 0 if slots[slot].is_smooth else -sizes[slot])
    top = slots[ranked[-1]]
    parents = None if whole or rows < 2 * SHARD_ROWS else _parents(slots, top)
    if parents is None:
        numbering = np.arange(sum(sizes), dtype=np.uint32)
        bounds = np.array([(0, 0), (rows, len(numbering))])
        order = None
        if rows > 200 and any(_has_runs(term) for term in slots if not term.is_smooth):
            order = np.empty(rows, np.int64)
            unchecked(_stride_through, None, _stride(rows), order)
    else:
        counts = np.bincount(top.codes, minlength=len(top.levels))
        shard_of_top = np.unique((counts.cumsum() - counts) // SHARD_ROWS, return_inverse=True)[1]
        shard_of_effect = np.concatenate([shard_of_top[parents[slot]] for slot in ranked])
        numbering = np.empty(len(shard_of_effect), np.uint32)
        numbering[np.argsort(shard_of_effect, kind="stable")] = np.arange(len(numbering))
        bounds = np.zeros((shard_of_top[-1] + 2, 2), np.int64)
        bounds[1:, 0] = np.bincount(shard_of_top, counts).cumsum()
        bounds[1:, 1] = np.bincount(shard_of_effect).cumsum()
        order = _deal(top, shard_of_top, bounds[:, 0])
    numbers, first = [numbering] * len(slots), 0
    for slot in ranked:
        numbers[slot] = numbering[first : first + sizes[slot]]
        first += sizes[slot]
    return Sharding(order, bounds, numbers)


def _parents(terms: list[RandomTerm], top: RandomTerm) -> list[NDArray[np.int32]] | None:
    """For each term, the level of `top` that holds each of its levels; None unless all are nested in `top`."""
    itself = np.arange(len(top.levels), dtype=np.int32)
    found = [itself if same_grouping(term, top) else term.owners(top.codes) for term in terms]
    parents = [parent for parent in found if parent is not None]
    return parents if len(parents) == len(terms) else None


def _has_runs(term: RandomTerm) -> bool:
    first = (term.codes[:64].T if term.is_spread else term.codes[None, :64]).tolist()
    return sum(sum(map(eq, codes, codes[1:])) for codes in first) > 32


@kernel
def _stride_through(stride: int, order: Integers) -> None:
    row = 0
    for place in range(len(order)):
        order[place] = row
        row = row + stride if row + stride < len(order) else row + stride - len(order)


def _stride(size: int) -> int:
    """A step that visits every row and parts neighbours: in a run of one group, each sum waits for the last."""
    step = size * 5 // 8 + 1
    while math.gcd(step, size) > 1:
        step += 1
    return step


def _deal(top: RandomTerm, shard_of_level: Integers, starts: Integers) -> Integers:
    """Sort rows by shard, and deal each shard's rows out."""
    strides, order = np.array([*map(_stride, np.diff(starts).tolist())]), np.empty(len(top.codes), np.int64)
    _place_rows(np.ascontiguousarray(top.codes, np.int32), shard_of_level, starts, strides, starts.copy(), order)
    return order


@kernel
def _place_rows(
    codes: NDArray[np.int32], shard_of: Integers, starts: Integers, strides: Integers, places: Integers, order: Integers
) -> None:
    for row in range(len(order)):
        shard = np.uint64(shard_of[np.uint32(codes[row])])
        order[np.uint64(places[shard])] = row
        place, last = places[shard] + strides[shard], starts[1:][shard]
        places[shard] = place if place < last else place - (last - starts[shard])
