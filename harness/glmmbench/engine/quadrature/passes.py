"""Passes over a whole table, for the integrators that are written in NumPy."""

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel
from glmmbench.engine.rows.derivatives import differentiate
from glmmbench.engine.rows.linear import Span, collect, spread_parameters
from glmmbench.engine.rows.table import Table


def summed(values: Floats, index: Integers, size: int) -> Floats:
    sums = np.zeros((len(values), size))
    _add_by(np.ascontiguousarray(values), index, sums)
    return sums


@kernel
def _add_by(values: Floats, index: Integers, sums: Floats) -> None:
    for k in range(len(values)):
        for i in range(len(index)):
            sums[k, index[i]] += values[k, i]


@kernel
def spread_over_table(table: Table, x: Floats, fixed: Floats, V: Floats) -> None:
    spread_parameters(table, Span(0, table.columns.shape[1], 0, 0), x, fixed, V, fixed)


@kernel
def differentiate_at_nodes(table: Table, eta: Floats, out: Floats) -> None:
    for node in range(len(eta)):
        differentiate(table.likelihood, 0, table.columns.shape[1], eta[node], out[node])


@kernel
def collect_over_table(table: Table, by_channel: Floats, by_slot: Floats, gradient: Floats) -> None:
    collect(table, Span(0, table.columns.shape[1], 0, 0), by_channel, by_slot, gradient)
