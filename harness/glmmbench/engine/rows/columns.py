"""Fills a table's columns and makes them orthonormal, a set at a time. Threads take ranges of rows."""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.triangular import factor_in_place, invert
from glmmbench.compiled.vectors import add_products, add_scaled, fill, subtract_mix

ONES = 0  # the table's first column
MIXING, INVERSE, _PRODUCTS = range(3)
ROOM = 3
"""How many square matrices a set needs for each thread."""

_CHUNK = 512  # rows, so that a hundred columns of them stay in the cache


class ColumnSet(NamedTuple):
    """A predictor's dense columns, or a random term's."""

    source: Floats
    """Columns by the model's rows."""
    columns: Integers
    """Their places in the table. An intercept's is ONES."""
    places: Integers
    """Those of their parameters."""
    matrices: Floats
    """By thread and kind."""


@routine
def _shift(own: ColumnSet, j: int) -> float:
    """Beside an intercept, a column is first shifted by a typical value to keep its digits."""
    return own.source[j, 0] if j and own.columns[0] == ONES else 0.0


@kernel
def load(own: ColumnSet, positions: Integers, table: Floats, thread: int) -> None:
    """Copy the thread's rows of the model, to these `positions` unless there are none."""
    rows, threads = table.shape[1], len(own.matrices)
    first, last = rows * thread // threads, rows * (thread + 1) // threads
    for j in range(len(own.columns)):
        source, shift, targets = own.source[j, first:last], _shift(own, j), positions[first:]
        column = table[own.columns[j], 0 if len(positions) else first :]
        if own.columns[j] != ONES:
            for i in range(len(source)):
                column[np.uint64(targets[i] if len(positions) else i)] = source[i] - shift


@kernel
def sum_products(own: ColumnSet, table: Floats, threads: int, thread: int) -> None:
    """After every thread's `load`: the cross-products of this one's rows of the table."""
    rows = table.shape[1]
    first, last = rows * thread // threads, rows * (thread + 1) // threads
    for lo in range(first, last, _CHUNK):
        ones = table[ONES, lo : min(lo + _CHUNK, last)]
        add_products(own.matrices[thread, _PRODUCTS], table, own.columns, lo, ones, 1.0 / rows)


@kernel
def orthonormalise(
    own: ColumnSet, table: Floats, ridge: float, unit: float, to_user: Floats, threads: int, thread: int
) -> None:
    """After every thread's `sum_products`. Fills its block of `to_user`, for a predictor with this `unit`."""
    columns, mixing, inverse = own.columns, own.matrices[thread, MIXING], own.matrices[thread, INVERSE]
    for j in range(len(columns)):
        fill(mixing[j], 0.0)
        for other in range(len(own.matrices)):
            add_scaled(mixing[j], own.matrices[other, _PRODUCTS, j], 1.0)
        if columns[j] != ONES:  # keeps the factor finite if columns coincide, which the fit then reports as flat
            mixing[j, j] = mixing[j, j] * (1.0 + 1e-14 + ridge) + 1e-200
        else:
            mixing[j, j] = 1.0
    factor_in_place(mixing)
    last = table.shape[1] * (thread + 1) // threads
    for lo in range(table.shape[1] * thread // threads, last, _CHUNK):
        for j in range(len(columns)):
            if columns[j] != ONES:
                column, scale = table[columns[j], lo : min(lo + _CHUNK, last)], 1.0 / mixing[j, j]
                subtract_mix(column, table, columns[:j], lo, mixing[j])
                for i in range(len(column)):
                    column[i] *= scale
    if thread == 0:
        for j in range(len(columns)):
            mixing[j, 0] += _shift(own, j)
        invert(mixing, inverse)
        for j in range(len(columns)):
            for k in range(j + 1):
                to_user[own.places[k], own.places[j]] = unit * inverse[j, k]
