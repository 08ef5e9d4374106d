"""A cheap stand-in for the Hessian of a shard's objective, and the slopes of its modes in the parameters.

Each parameter j moves one channel of the rows by a column D_j, and the effects' score by N_j, so that the modes move
by S N_j. The Hessian of h(û) is then -D' l'' D - N' S N; without random effects that is the exact Hessian. The
curvature of log det H is left out. For covariance parameters it matters, and they get the average information of
variance-components estimation instead: the mean of that Hessian and of A'A, where A_j is N_j's part from l'.
"""

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import routine, view
from glmmbench.compiled.prefetch import prefetch
from glmmbench.compiled.vectors import add_products, dot, fill, gather, scatter, set_product, set_scaled
from glmmbench.engine.laplace.border import CHUNK, Border, add_moves, solve_whole
from glmmbench.engine.laplace.solver import Solver
from glmmbench.engine.laplace.work import Work
from glmmbench.engine.rows.derivatives import EE, FIRST, SECOND, uses
from glmmbench.engine.rows.linear import Span
from glmmbench.engine.rows.table import ABSENT, CHANNEL, COLUMN, COUNT, SLOT, Table


@routine
def _add_sparse_columns(table: Table, border: Border | None, span: Span, work: Work, information: Floats) -> None:
    """Their products with each other, and their N."""
    sparse = table.sparse
    for i in range(span.hi - span.lo):
        first, last = sparse.starts[span.lo + i], sparse.starts[span.lo + i + 1]
        for entry in range(first, last):
            j, value = sparse.parameters[entry], sparse.values[entry]
            seconds = SECOND[table.parameters[j, CHANNEL]]
            for other in range(first, entry + 1):
                k = sparse.parameters[other]
                information[j, k] -= work.out[seconds[table.parameters[k, CHANNEL]], i] * value * sparse.values[other]
            for slot in range(len(table.effects)):
                weight = work.out[seconds[table.slots[slot, CHANNEL]], i] * work.V[slot, i]
                work.N[j, table.effects[slot, span.lo + i]] += weight * value
            if border is not None:
                for d in range(len(border.sds)):
                    weight = work.out[seconds[border.channels[d]], i] * table.columns[border.columns[d], i]
                    work.N[j, border.G.shape[1] + d] += weight * border.sds[d] * value


@view
def _D(table: Table, span: Span, work: Work, j: int, first_entry: int) -> Floats:
    if table.parameters[j, SLOT] == ABSENT:
        return table.columns[table.parameters[j, COLUMN], span.lo : span.hi]
    return work.moves[j - first_entry]


@routine
def _add_border(table: Table, border: Border, span: Span, work: Work, first_entry: int) -> None:
    """Its part of N from l'', for all the parameters while a chunk of its columns is in the cache."""
    for lo in range(0, span.hi, CHUNK):
        weighted = work.spare[0, : min(CHUNK, span.hi - lo)]
        for j in range(len(table.parameters)):
            for d in range(j, len(border.sds), len(table.parameters)):
                prefetch(table.columns[border.columns[d], lo + CHUNK : lo + 2 * CHUNK])
            for d in range(len(border.sds) if table.parameters[j, COLUMN] != ABSENT else 0):
                if d == 0 or border.channels[d] != border.channels[d - 1]:
                    second = work.out[SECOND[table.parameters[j, CHANNEL], border.channels[d]], lo:]
                    set_product(weighted, _D(table, span, work, j, first_entry)[lo:], second)
                work.N[j, border.G.shape[1] + d] += border.sds[d] * dot(weighted, table.columns[border.columns[d], lo:])


@routine
def add_information(
    table: Table,
    solver: Solver,
    border: Border | None,
    span: Span,
    u: Floats,
    work: Work,
    information: Floats,
    slopes: Floats,
) -> None:
    """Add to `information`, in either triangle but each entry once, and fill the shard's part of `slopes`."""
    out, parameters, sparse, N, weighted = work.out, table.parameters, table.sparse, work.N, work.spare
    lo, hi, first, last = span
    n, slots, count = hi - lo, len(table.effects), len(parameters)
    first_entry = 0  # of Lambda
    while first_entry < count and parameters[first_entry, SLOT] == ABSENT:
        first_entry += 1
    for j in range(count):
        fill(N[j, first:last], 0.0)
        if parameters[j, SLOT] != ABSENT:
            moves = work.moves[j - first_entry, :n]
            fill(moves, 0.0)
            for k in range(parameters[j, COUNT]):
                column = table.columns[parameters[j, COLUMN] + k, lo:hi]
                index = table.effects[parameters[j, SLOT] + k, lo:hi]
                gather(moves, column, u, index)
                scatter(N[j], index, column, out[FIRST[parameters[j, CHANNEL]]])
            if border is not None:
                add_moves(border, j, u, work.step, moves, N[j])
            for k in range(first_entry, j + 1):
                information[j, k] += dot(N[j, first:last], N[k, first:last])
    tiled = len(table.leading)
    add_products(information, table.columns, table.leading, lo, out[EE, :n], -1.0)
    for j in range(count):
        if parameters[j, COLUMN] == ABSENT or (j < tiled and not table.varying and not len(sparse.starts)):
            continue
        own = _D(table, span, work, j, first_entry)
        for channel in range(table.likelihood.channels):
            if uses(table.likelihood, channel):
                set_product(weighted[channel, :n], own, out[SECOND[parameters[j, CHANNEL], channel]])
        for k in range(j + 1 if j >= tiled else 0):
            if parameters[k, COLUMN] != ABSENT:
                information[j, k] -= dot(weighted[parameters[k, CHANNEL], :n], _D(table, span, work, k, first_entry))
        for slot in range(slots):
            scatter(N[j], table.effects[slot, lo:hi], work.V[slot], weighted[table.slots[slot, CHANNEL]])
        if len(sparse.starts):
            for i in range(n):
                for entry in range(sparse.starts[lo + i], sparse.starts[lo + i + 1]):
                    k = sparse.parameters[entry]
                    information[j, k] -= weighted[parameters[k, CHANNEL], i] * sparse.values[entry]
    if border is not None:
        _add_border(table, border, span, work, first_entry)
    if len(sparse.starts):
        _add_sparse_columns(table, border, span, work, information)
    if table.varying:
        for j in range(count):
            set_scaled(slopes[j, first:last], N[j, first:last], 1.0)
            solve_whole(solver, border, span, slopes[j])
            for k in range(j + 1):
                information[j, k] -= dot(slopes[j, first:last], N[k, first:last])


@routine
def finish_information(table: Table, information: Floats) -> None:
    """Make it symmetric, and take the mean for the covariance parameters."""
    for j in range(len(information)):
        for k in range(j + 1):
            value = information[j, k] if j == k else information[j, k] + information[k, j]
            if table.parameters[j, SLOT] != ABSENT and table.parameters[k, SLOT] != ABSENT:
                value *= 0.5
            information[j, k] = information[k, j] = value
