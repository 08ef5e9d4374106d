"""Fills a table's columns and makes them orthonormal, a set at a time: a predictor's dense columns, or a term's."""

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.triangular import factor_in_place, invert
from glmmbench.compiled.vectors import add_products, add_scaled, fill, subtract_mix

ONES = 0  # the table's first column
COPY, SUM, UNMIX = STAGES = 1, 2, 4
ROOM = 3
"""How many square matrices a set needs for each thread."""

_MIXING, _INVERSE, _PRODUCTS = range(ROOM)
_CHUNK = 512  # rows, so that a hundred columns of them stay in the cache


@kernel
def condition(
    source: Floats,
    positions: Integers,
    table: Floats,
    columns: Integers,
    matrices: Floats,
    ridge: float,
    unit: float,
    to_user: Floats,
    start: int,
    stages: int,
    thread: int,
) -> None:
    """One thread's rows in these stages, each of which needs every thread's last.

    `source` is columns by the model's rows. These go to their `positions`, if there are any, in these `columns` of the
    table. The block of `to_user` from `start` on gets the way back, for a predictor with this `unit`. The first set
    also fills in the table's ONES.
    """
    rows, threads = table.shape[1], len(matrices)
    first, last = rows * thread // threads, rows * (thread + 1) // threads
    mixing, inverse = matrices[thread, _MIXING], matrices[thread, _INVERSE]
    if stages & COPY:
        if start == 0:
            fill(table[ONES, first:last], 1.0)
        for j in range(len(columns)):
            if columns[j] != ONES:
                column = table[columns[j], 0 if len(positions) else first :]
                _copy(source[j, first:last], _shift(source, columns, j), positions[first:], column)
    if stages & SUM:
        for lo in range(first, last, _CHUNK):
            ones = table[ONES, lo : min(lo + _CHUNK, last)]
            add_products(matrices[thread, _PRODUCTS], table, columns, lo, ones, 1.0 / rows)
    if stages & UNMIX:
        _factor(matrices, columns, ridge, mixing)
        for lo in range(first, last, _CHUNK):
            _unmix(table, columns, mixing, lo, min(lo + _CHUNK, last))
    if stages & UNMIX and thread == 0:
        for j in range(len(columns)):
            mixing[j, 0] += _shift(source, columns, j)
        invert(mixing, inverse)
        for j in range(len(columns)):
            for k in range(j + 1):
                to_user[start + k, start + j] = unit * inverse[j, k]


@routine
def _shift(source: Floats, columns: Integers, j: int) -> float:
    """Beside an intercept, a column is first shifted by a typical value to keep its digits."""
    return source[j, 0] if j and columns[0] == ONES else 0.0


@routine
def _copy(values: Floats, shift: float, positions: Integers, column: Floats) -> None:
    for i in range(len(values)):
        column[np.uint64(positions[i] if len(positions) else i)] = values[i] - shift


@routine
def _factor(matrices: Floats, columns: Integers, ridge: float, mixing: Floats) -> None:
    """Of all threads' products. It stays finite if columns coincide, which the fit then reports as flat."""
    for j in range(len(columns)):
        for thread in range(len(matrices)):
            add_scaled(mixing[j], matrices[thread, _PRODUCTS, j], 1.0)
        mixing[j, j] = 1.0 if columns[j] == ONES else mixing[j, j] * (1.0 + 1e-14 + ridge) + 1e-200
    factor_in_place(mixing)


@routine
def _unmix(table: Floats, columns: Integers, mixing: Floats, lo: int, hi: int) -> None:
    for j in range(len(columns)):
        if columns[j] != ONES:
            column, scale = table[columns[j], lo:hi], 1.0 / mixing[j, j]
            subtract_mix(column, table, columns[:j], lo, mixing[j])
            for i in range(len(column)):
                column[i] *= scale
