"""The compiled steps between a table's parameters and its rows, which Laplace and quadrature share.

A span is one shard: (first row, last row, first effect, last effect), the last ones excluded.
"""

from typing import TypeAlias

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import routine
from glmmbench.compiled.vectors import add_scaled, dot, fill, set_scaled
from glmmbench.engine.rows.derivatives import (
    DD,
    ED,
    EE,
    EED,
    EEE,
    EEZ,
    EZ,
    EZD,
    EZZ,
    INFLATED_LINES,
    ZD,
    ZZ,
    ZZD,
    ZZZ,
    D,
    E,
    Z,
    row_derivatives,
)
from glmmbench.engine.rows.table import ABSENT, CHANNEL, DISPERSION, LINE, RESPONSE, SLOT, Table

Span: TypeAlias = tuple[int, int, int, int]

# The lines of `row_derivatives` by channel.
FIRST = np.array([E, Z, D])
SECOND = np.array([[EE, EZ, ED], [EZ, ZZ, ZD], [ED, ZD, DD]])
THIRD = np.array([[[EEE, EEZ], [EEZ, EZZ]], [[EEZ, EZZ], [EZZ, ZZZ]], [[EED, EZD], [EZD, ZZD]]])


@routine
def span_of(table: Table, shard: int) -> Span:
    return table.bounds[shard, 0], table.bounds[shard + 1, 0], table.bounds[shard, 1], table.bounds[shard + 1, 1]


@routine
def part_count(out: Floats) -> int:
    return 2 if len(out) == INFLATED_LINES else 1


@routine
def is_dispersed(table: Table) -> bool:
    return len(table.parameters) > 0 and table.parameters[-1, CHANNEL] == DISPERSION


@routine
def spread_parameters(table: Table, span: Span, x: Floats, fixed: Floats, loaded: Floats) -> None:
    """Fill `fixed` with each predictor at random effects of 0, and `loaded` with each slot's entry of Z L."""
    lo, hi = span[0], span[1]
    n = hi - lo
    for part in range(len(fixed)):
        if table.offset_lines[part] == ABSENT:
            fill(fixed[part, :n], 0.0)
        else:
            set_scaled(fixed[part, :n], table.lines[table.offset_lines[part], lo:hi], 1.0)
    for slot in range(len(table.effects)):
        fill(loaded[slot, :n], 0.0)
    for j in range(len(x)):
        line, channel, slot = table.parameters[j, LINE], table.parameters[j, CHANNEL], table.parameters[j, SLOT]
        if line != ABSENT and channel != DISPERSION:
            add_scaled(fixed[channel, :n] if slot == ABSENT else loaded[slot, :n], table.lines[line, lo:hi], x[j])
    if len(table.entry_starts):
        for i in range(n):
            for entry in range(table.entry_starts[lo + i], table.entry_starts[lo + i + 1]):
                k = table.entry_parameters[entry]
                fixed[table.parameters[k, CHANNEL], i] += table.entry_values[entry] * x[k]


@routine
def differentiate_rows(table: Table, span: Span, x: Floats, eta: Floats, out: Floats) -> None:
    """`row_derivatives` for the shard at the predictors `eta`, times the rows' weights if they have any."""
    lo, hi = span[0], span[1]
    log_dispersion = x[-1] if is_dispersed(table) else np.nan
    y, trials = table.lines[RESPONSE, lo:hi], table.lines[table.trials_line, lo:hi]
    row_derivatives(table.family, y, trials, eta[0], eta[-1], log_dispersion, out)
    if table.weights_line != ABSENT:
        weights = table.lines[table.weights_line, lo:hi]
        for kind in range(len(out)):
            for i in range(len(weights)):
                out[kind, i] *= weights[i]


@routine
def collect_fixed(table: Table, span: Span, adjoint: Floats, gradient: Floats) -> None:
    """Add X' adjoint to the fixed effects' gradient, where `adjoint` is the objective's slope in each predictor."""
    lo, hi = span[0], span[1]
    for j in range(len(gradient)):
        line, channel = table.parameters[j, LINE], table.parameters[j, CHANNEL]
        if line != ABSENT and channel != DISPERSION and table.parameters[j, SLOT] == ABSENT:
            gradient[j] += dot(table.lines[line, lo:hi], adjoint[channel])
    if len(table.entry_starts):
        for i in range(hi - lo):
            for entry in range(table.entry_starts[lo + i], table.entry_starts[lo + i + 1]):
                k = table.entry_parameters[entry]
                gradient[k] += table.entry_values[entry] * adjoint[table.parameters[k, CHANNEL], i]


@routine
def collect_loading(table: Table, span: Span, slot: int, slope: Floats, gradient: Floats) -> None:
    """Add to the gradient of one column of a covariance factor, given the objective's slope in that slot's Z L."""
    for j in range(len(gradient)):
        if table.parameters[j, SLOT] == slot:
            gradient[j] += dot(slope, table.lines[table.parameters[j, LINE], span[0] :])
