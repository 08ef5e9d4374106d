"""A cheap stand-in for the Hessian of a shard's objective, and the slopes of its modes in the parameters.

Each parameter j moves one channel of the rows by a column D_j, and pulls on the effects by N_j, so that the modes move
by S N_j. The Hessian of h(û) is then -D' l'' D - N' S N; without random effects that is the exact Hessian. The
curvature of log det H is left out. For covariance parameters it matters, and they get the average information of
variance-components estimation instead: the mean of that Hessian and of A'A, where A_j is N_j's part from the score.
"""

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import routine
from glmmbench.compiled.vectors import add_products, dot, fill, gather, scatter, set_product, set_scaled
from glmmbench.engine.laplace.modes import LOADED, PULLS, SPARE, Work
from glmmbench.engine.laplace.solver import Solver, solve
from glmmbench.engine.rows.derivatives import EE
from glmmbench.engine.rows.linear import FIRST, SECOND, Span, is_dispersed, part_count
from glmmbench.engine.rows.table import ABSENT, CHANNEL, DISPERSION, LINE, SLOT, Table


@routine
def _add_sparse_columns(table: Table, span: Span, work: Work, information: Floats) -> None:
    """The products of the mostly empty columns with each other, and their pulls."""
    for i in range(span[1] - span[0]):
        first, last = table.entry_starts[span[0] + i], table.entry_starts[span[0] + i + 1]
        for entry in range(first, last):
            j, value = table.entry_parameters[entry], table.entry_values[entry]
            seconds = SECOND[table.parameters[j, CHANNEL]]
            for other in range(first, entry + 1):
                k = table.entry_parameters[other]
                weight = work.out[seconds[table.parameters[k, CHANNEL]], i]
                information[j, k] -= weight * value * table.entry_values[other]
            for slot in range(len(table.effects)):
                weight = work.out[seconds[table.slot_parts[slot]], i] * work.lines[LOADED + slot, i]
                work.vectors[PULLS + j, table.effects[slot, span[0] + i]] += weight * value


@routine
def add_information(
    table: Table, solver: Solver, span: Span, modes: Floats, work: Work, information: Floats, slopes: Floats
) -> None:
    """Add to `information`, in either triangle but each entry once, and fill the shard's part of `slopes`."""
    out, lines, parameters = work.out, work.lines, table.parameters
    lo, hi, first, last = span
    n, slots, count = hi - lo, len(table.effects), len(parameters)
    pulls, weighted, moves = work.vectors[PULLS:], lines[SPARE:], lines[LOADED + slots :]
    first_loading = 0
    while first_loading < count and parameters[first_loading, SLOT] == ABSENT:
        first_loading += 1
    for j in range(count):
        fill(pulls[j, first:last], 0.0)
        slot = parameters[j, SLOT]
        if slot != ABSENT:
            column, index = table.lines[parameters[j, LINE], lo:hi], table.effects[slot, lo:hi]
            fill(moves[j - first_loading, :n], 0.0)
            gather(moves[j - first_loading], column, modes, index)
            scatter(pulls[j], index, column, out[FIRST[parameters[j, CHANNEL]]])
            for k in range(first_loading, j + 1):
                information[j, k] += dot(pulls[j, first:last], pulls[k, first:last])
    tiled = len(table.leading_lines)
    add_products(information, table.lines, table.leading_lines, lo, out[EE, :n], -1.0)
    for j in range(count):
        if parameters[j, LINE] == ABSENT or (j < tiled and not slots and not len(table.entry_starts)):
            continue
        column = table.lines[parameters[j, LINE], lo:hi] if parameters[j, SLOT] == ABSENT else moves[j - first_loading]
        for channel in range(DISPERSION + 1):
            if channel < part_count(out) or (channel == DISPERSION and is_dispersed(table)):
                set_product(weighted[channel, :n], column, out[SECOND[parameters[j, CHANNEL], channel]])
        for k in range(j + 1 if j >= tiled else 0):
            line = parameters[k, LINE]
            if line != ABSENT:
                other = table.lines[line, lo:hi] if parameters[k, SLOT] == ABSENT else moves[k - first_loading]
                information[j, k] -= dot(weighted[parameters[k, CHANNEL], :n], other)
        for slot in range(slots):
            scatter(pulls[j], table.effects[slot, lo:hi], lines[LOADED + slot], weighted[table.slot_parts[slot]])
        if len(table.entry_starts):
            for i in range(n):
                for entry in range(table.entry_starts[lo + i], table.entry_starts[lo + i + 1]):
                    sparse = table.entry_parameters[entry]
                    information[j, sparse] -= weighted[parameters[sparse, CHANNEL], i] * table.entry_values[entry]
    if len(table.entry_starts):
        _add_sparse_columns(table, span, work, information)
    if slots:
        for j in range(count):
            set_scaled(slopes[j, first:last], pulls[j, first:last], 1.0)
            solve(solver, span, slopes[j])
            for k in range(j + 1):
                information[j, k] -= dot(slopes[j, first:last], pulls[k, first:last])


@routine
def finish_information(table: Table, information: Floats) -> None:
    """Make it symmetric, and take the mean for the covariance parameters."""
    for j in range(len(information)):
        for k in range(j + 1):
            value = information[j, k] if j == k else information[j, k] + information[k, j]
            if table.parameters[j, SLOT] != ABSENT and table.parameters[k, SLOT] != ABSENT:
                value *= 0.5
            information[j, k] = information[k, j] = value
