"""Splits a model's rows into shards that share no random effect, and numbers the effects shard by shard.

The likelihood is a sum over shards. Each is small enough to stay in the processor's cache while its modes are found,
and threads take whole shards. The split depends on the data alone, never on the number of threads.
"""

import math
from itertools import pairwise
from operator import eq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel, unchecked
from glmmbench.engine.obstacles import same_grouping
from glmmbench.model.model import Model
from glmmbench.model.parts import RandomTerm

SHARD_ROWS = 2048
_ONE_SHARD = np.zeros(1, np.int64)


class Sharding(NamedTuple):
    positions: Integers | None
    """Each row's in the table; None if the rows stay as they are."""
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
    slots, sizes, ranked = [], [], [0]
    for term, _, _ in model.layout.blocks:
        slots += [term] * len(term.columns)
        sizes += [len(term.levels)] * len(term.columns)
    if len(slots) > 1:
        ranked = sorted(range(len(slots)), key=lambda slot: 0 if slots[slot].is_smooth else -sizes[slot])
    top = slots[ranked[-1]]
    parents = None if whole or rows < 2 * SHARD_ROWS else _parents(slots, top)
    if parents is None:
        numbering = np.arange(sum(sizes), dtype=np.uint32)
        bounds = np.array([(0, 0), (rows, len(numbering))])
        positions = None
        if rows > 200 and any(_has_runs(term) for term in slots if not term.is_smooth):
            positions = _deal(np.zeros(rows, np.int32), _ONE_SHARD, [0, rows], True)
    else:
        counts = np.bincount(top.codes, minlength=len(top.levels))
        shard_of_top = np.unique((counts.cumsum() - counts) // SHARD_ROWS, return_inverse=True)[1]
        shard_of_effect = np.concatenate([shard_of_top[parents[slot]] for slot in ranked])
        numbering = np.empty(len(shard_of_effect), np.uint32)
        numbering[np.argsort(shard_of_effect, kind="stable")] = np.arange(len(numbering))
        bounds = np.zeros((shard_of_top[-1] + 2, 2), np.int64)
        bounds[1:, 0] = np.bincount(shard_of_top, counts).cumsum()
        bounds[1:, 1] = np.bincount(shard_of_effect).cumsum()
        has_runs = 4 * int(np.count_nonzero(top.codes[1:] == top.codes[:-1])) > rows
        positions = _deal(np.ascontiguousarray(top.codes, np.int32), shard_of_top, bounds[:, 0].tolist(), has_runs)
    numbers, first = [numbering] * len(slots), 0
    for slot in ranked:
        numbers[slot] = numbering[first : first + sizes[slot]]
        first += sizes[slot]
    return Sharding(positions, bounds, numbers)


def arranged(values: Floats, positions: Integers | None) -> Floats:
    """A copy in the table's order. Writing to each shard in turn misses the cache less than seeking its rows does."""
    if positions is None:
        return values.copy()
    copy = np.empty(len(values))
    copy[positions] = values
    return copy


def _parents(terms: list[RandomTerm], top: RandomTerm) -> list[NDArray[np.int32]] | None:
    """For each term, the level of `top` that holds each of its levels; None unless all are nested in `top`."""
    itself = np.arange(len(top.levels), dtype=np.int32)
    found = [itself if same_grouping(term, top) else term.owners(top.codes) for term in terms]
    parents = [parent for parent in found if parent is not None]
    return parents if len(parents) == len(terms) else None


def _has_runs(term: RandomTerm) -> bool:
    first = (term.codes[:64].T if term.is_spread else term.codes[None, :64]).tolist()
    return sum(sum(map(eq, codes, codes[1:])) for codes in first) > 32


def _stride(size: int) -> int:
    """A step that visits every position and parts neighbours: in a run of one group, each sum waits for the last."""
    step = size * 5 // 8 + 1
    while math.gcd(step, size) > 1:
        step += 1
    return pow(step, -1, size)  # so that the rows in neighbouring positions are `step` apart


def _deal(codes: NDArray[np.int32], shard_of_level: Integers, starts: list[int], has_runs: bool) -> Integers:
    """Sort rows by shard, and deal each shard's rows out if they have runs."""
    shards = [(lo, _stride(hi - lo) if has_runs else 1, hi, hi - lo) for lo, hi in pairwise(starts)]
    positions = np.empty(len(codes), np.int64)
    unchecked(_place_rows, None, codes, shard_of_level, np.array(shards), positions)
    return positions


@kernel
def _place_rows(codes: NDArray[np.int32], shard_of_level: Integers, shards: Integers, positions: Integers) -> None:
    """Each of `shards` has its next position, its stride, its end and its size."""
    for row in range(len(positions)):
        own = shards[np.uint64(shard_of_level[np.uint32(codes[row])])]
        positions[row], following = own[0], own[0] + own[1]
        own[0] = following if following < own[2] else following - own[3]
