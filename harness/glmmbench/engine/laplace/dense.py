"""The dense solver: builds the rows-by-effects matrix and factors the whole Hessian. Cost: rows x effects²."""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices
from glmmbench.compiled.jit import routine
from glmmbench.compiled.lapack import FIRST, Lapack, cholesky, cholesky_invert, cholesky_solve, lapack_for, multiply
from glmmbench.engine.laplace.ties import Ties, add_tied, add_to_hessian
from glmmbench.engine.rows.derivatives import SECOND
from glmmbench.engine.rows.linear import Span
from glmmbench.engine.rows.table import CHANNEL, Table


class Dense(NamedTuple):
    lapack: Lapack
    design: Floats
    """Effects by rows; with a zero part, the rows of its predictor follow those of the count's."""
    weighted: Floats
    factor: Floats
    inverse: Floats
    ties: Ties


def build(table: Table, ties: Indices) -> Dense:
    rows, effects = table.bounds[-1]
    shape = effects, (1 + table.likelihood.is_inflated) * rows
    tied = Ties(ties, (ties.min(axis=0) * effects + ties.max(axis=0)).astype(np.uint32), np.zeros(ties.shape[1]))
    return Dense(lapack_for(*shape), np.zeros(shape), np.zeros(shape), np.empty(effects**2), np.empty(effects**2), tied)


@routine
def factorise(solver: Dense, table: Table, span: Span, out: Floats, V: Floats) -> tuple[float, float]:
    rows, effects = span.hi, span.last
    for slot in range(len(table.effects)):
        own = table.slots[slot, CHANNEL]
        for i in range(rows):
            effect = table.effects[slot, i]
            solver.design[effect, own * rows + i] = V[slot, i]
            for part in range(1 + table.likelihood.is_inflated):
                solver.weighted[effect, part * rows + i] = -out[SECOND[own, part], i] * V[slot, i]
    effects, depth = solver.design.shape
    multiply(solver.lapack, solver.design, solver.weighted, solver.factor, (effects, effects, depth), FIRST)
    for j in range(effects):
        solver.factor[j * effects + j] += 1.0
    add_to_hessian(solver.ties, solver.factor)
    return cholesky(solver.lapack, solver.factor)


@routine
def subtract_ties(solver: Dense, u: Floats, score: Floats) -> tuple[float, float]:
    return add_tied(solver.ties.effects, solver.ties.values, u, -1.0, score)


@routine
def solve(solver: Dense, span: Span, vector: Floats) -> None:
    cholesky_solve(solver.factor, vector)


@routine
def invert(solver: Dense, span: Span) -> None:
    cholesky_invert(solver.lapack, solver.factor, solver.inverse)


@routine
def inverse_entries(solver: Dense, table: Table, span: Span, a: int, b: int, entries: Floats) -> None:
    for i in range(span.hi):
        first, second = np.int64(table.effects[a, i]), np.int64(table.effects[b, i])
        entries[i] = solver.inverse[min(first, second) * span.last + max(first, second)]
