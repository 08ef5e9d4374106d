"""Factors H = Q + Lambda' Z'Z Lambda, given what each cell adds: in blocks for one grouping factor, else sparse."""

from typing import NamedTuple, TypeAlias

import numpy as np

from glmmbench.arrays import Floats, Indices
from glmmbench.compiled.jit import by_first_argument, routine
from glmmbench.compiled.vector_math import log
from glmmbench.compiled.vectors import add_product, fill
from glmmbench.engine.laplace import sparse
from glmmbench.engine.laplace.ties import add_to_hessian
from glmmbench.engine.rows.linear import Span


class Blocks(NamedTuple):
    factor: Floats
    """Each level's L D L', with the reciprocals of D on the diagonal. Levels are innermost, so that loops vectorise."""


Solver: TypeAlias = Blocks | sparse.Sparse


@routine
def _factorise_blocks(solver: Blocks, added: Floats, effects: Indices, variances: Floats) -> float:
    factor, log_determinant = solver.factor, 0.0
    slots, levels = effects.shape
    for k in range(slots):
        pivots, diagonal = factor[k, k], added[k, k]
        for g in range(levels):
            log_determinant += log(1.0 + diagonal[g])
            pivots[g] = 1.0 / (1.0 + diagonal[g])
        for a in range(k + 1, slots):
            multipliers, entries = factor[a, k], added[a, k]
            for g in range(levels):
                multipliers[g] = entries[g] * pivots[g]
            for b in range(k + 1, a + 1):
                add_product(added[a, b], multipliers, added[b, k], -1.0)
    for b in range(slots):
        fill(variances[b], 0.0)
        fill(variances[b, b * levels : (b + 1) * levels], 1.0)
        _solve_one(factor, variances[b])
    return log_determinant


@routine
def _solve_blocks(solver: Blocks, lines: Floats) -> None:
    for j in range(len(lines)):
        _solve_one(solver.factor, lines[j])


@routine
def _solve_one(factor: Floats, vector: Floats) -> None:
    slots, _, levels = factor.shape
    for a in range(slots):
        for b in range(a):
            add_product(vector[a * levels : (a + 1) * levels], factor[a, b], vector[b * levels :], -1.0)
    for a in range(slots - 1, -1, -1):
        own, pivots = vector[a * levels : (a + 1) * levels], factor[a, a]
        for g in range(levels):
            own[g] *= pivots[g]
        for b in range(a + 1, slots):
            add_product(own, factor[b, a], vector[b * levels :], -1.0)


@routine
def _factorise_sparse(solver: sparse.Sparse, added: Floats, effects: Indices, variances: Floats) -> float:
    values, span = solver.factor, Span(0, 0, 0, variances.shape[1])
    fill(values, 0.0)
    for j in range(variances.shape[1]):
        values[solver.starts[j]] = 1.0
    for a in range(len(effects)):
        for b in range(a + 1):
            places, entries = solver.places[a * (a + 1) // 2 + b], added[a, b]
            for cell in range(len(places)):
                values[places[cell]] += entries[cell]
    add_to_hessian(solver.ties, values)
    log_determinant, least_pivot = sparse.decompose(solver, span)
    sparse.invert(solver, span)
    for a in range(len(effects)):
        for b in range(a + 1):
            places = solver.places[a * (a + 1) // 2 + b]
            for cell in range(len(places)):
                variances[b, effects[a, cell]] = solver.inverse[places[cell]]
    return log_determinant if least_pivot > 0.0 else np.nan


@routine
def _solve_sparse(solver: sparse.Sparse, lines: Floats) -> None:
    for j in range(len(lines)):
        sparse.solve(solver, Span(0, 0, 0, lines.shape[1]), lines[j])


def factorise(solver: Solver, added: Floats, effects: Indices, variances: Floats) -> float:
    """Gives log det H, and spoils `added`. For slots a >= b of one term, `variances[b, effect in slot a]` becomes the
    entry of the inverse of H between that effect and the same level's in slot b.
    """
    raise NotImplementedError


def solve(solver: Solver, lines: Floats) -> None:
    """Multiply each line by the inverse of H, in place."""


by_first_argument(factorise, {Blocks: _factorise_blocks, sparse.Sparse: _factorise_sparse})
by_first_argument(solve, {Blocks: _solve_blocks, sparse.Sparse: _solve_sparse})
