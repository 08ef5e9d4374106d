"""The Laplace engine's buffers, named as in its mathematics."""

from operator import sub
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.rows.derivatives import CHANNELS, VARYING
from glmmbench.engine.rows.table import SLOT, Table


class Work(NamedTuple):
    """One thread's. The last axis runs over a shard's rows, down to `moves`, and from there over all the effects."""

    out: Floats
    """The derivatives of the log densities."""
    fixed: Floats
    eta: Floats
    V: Floats
    VS: Floats
    """By slot and channel."""
    C: Floats
    """By the sum of two channels; the entry between two different ones is doubled."""
    by_channel: Floats
    by_slot: Floats
    spare: Floats
    moves: Floats
    """From the first entry of Lambda on: the slope of the predictor in it."""
    score: Floats
    step: Floats
    previous: Floats
    t: Floats
    N: Floats


def work_for(table: Table, threads: int) -> list[Work]:
    """Shards touch different effects, so threads share the arrays that run over them."""
    starts, slots, channels = table.bounds[:, 0].tolist(), len(table.effects), len(CHANNELS)
    width = (max(map(sub, starts[1:], starts)) | 15) + 9  # a whole number of cache lines, but never of pages
    empty, effects, count = np.empty, table.bounds.item(-1), len(table.parameters)
    entries = count - table.parameters[:, SLOT].tolist().index(0) if table.varying else 0
    by_effect = empty(effects), empty(effects), empty(effects), empty(effects), empty((count, effects))
    by_channel, by_slot, work = (channels, width), (slots, width), []
    shapes = by_channel, by_channel, by_slot, (slots, VARYING, width), (3, width), by_channel, by_slot, by_channel
    for _ in range(threads):
        out = table.likelihood.room((table.likelihood.size, width))
        work.append(Work._make((out, *map(empty, shapes), empty((entries, width)), *by_effect)))
    return work
