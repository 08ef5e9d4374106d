"""Minus the log-likelihood as a function of Lambda alone, with the coefficients and sigma at their best.

The rows have the covariance sigma² V, where V = I + Z Lambda Lambda' Z'. With H = I + Lambda' Z'Z Lambda,

    U = inverse of H times Lambda' Z' [X y]
    L L' = [X y]' inverse of V [X y] = [X y]' [X y] - [X y]' Z Lambda U
    value = constant + log det H / 2 + freedom log L_yy, and for REML the log of each other diagonal entry of L

Everything after that is in the columns that L makes orthonormal, where U's last line u belongs to the residual. A
change E in Lambda changes V by Z Lambda F Lambda' Z', where F = D + D' and D = inverse of Lambda times E, and
Lambda' Z' inverse of V Z Lambda = I - inverse of H. So the derivatives need nothing but U and H.
Where levels depend on each other, their precision Q takes the place of I: see `tied.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.addresses import call_c
from glmmbench.compiled.jit import kernel, routine, view
from glmmbench.compiled.triangular import divide, factor_in_place, invert
from glmmbench.compiled.vectors import add_scaled, dot, fill, set_scaled
from glmmbench.engine.gaussian.products import FIRST, LEAD, STOP, Products
from glmmbench.engine.gaussian.solvers import Solver, factorise, solve
from glmmbench.engine.gaussian.tied import Tied, add_tied_change, is_tied, move_to, tied_slope
from glmmbench.model.model import Model

OF_Q = -1
"""In place of a column of Lambda, for a parameter of its slot's Q."""


class Work(NamedTuple):
    """After an evaluation, these hold its point's."""

    freedom: int
    """The number of rows, less that of the coefficients for REML."""
    is_reml: bool
    constant: float
    entries: Integers
    """The row and the column in Lambda of each parameter. Lambda is triangular in some order of the slots."""
    tied: Tied
    small: Floats
    """Lambda, its inverse, and the value's slopes in D."""
    added: Floats
    variances: Floats
    U: Floats
    L: Floats
    moves: Floats
    """For each parameter, U' F u: how it moves the coefficients and the residual's sum of squares."""
    spare: Floats


def work_for(model: Model, products: Products, tied: Tied, reml: bool) -> Work:
    (m, q), k = products.mixed.shape, 0
    entries: list[int] = []
    for term, _, place in model.layout.blocks:
        rows, columns = term.structure.entries
        for j in range(place.stop - place.start):
            entries += (k + rows[j], k + columns[j]) if j < len(rows) else (k, OF_Q)
        k += len(term.columns)
    count, freedom = len(entries) // 2, model.nobs - (m - 1 if reml else 0)
    constant = freedom * (1 + math.log(2 * math.pi / freedom)) / 2
    if model.weights is not None:
        constant -= np.log(model.weights).sum() / 2
    shapes = (3, k, k), products.random.shape, (k, q), (m, q), (m, m), (count, m), (2 * count + 1, q)
    return Work(freedom, reml, constant, np.array(entries, np.int64).reshape(count, 2), tied, *map(np.zeros, shapes))


@view
def of_slot(vector: Floats, slots: Integers, slot: int) -> Floats:
    return vector[slots[slot, FIRST] : slots[slot, STOP]]


@kernel
def evaluate(products: Products, solver: Solver, work: Work, x: Floats, gradient: Floats, information: Floats) -> float:
    """Lambda must have no 0 on its diagonal. `information`, unless empty, gets a stand-in for the Hessian."""
    slots, factor, inverse, slopes = products.slots, work.small[0], work.small[1], work.small[2]
    entries, tied, U, L, p = work.entries, work.tied, work.U, work.L, len(work.L) - 1
    log_determinant_of_q = move_to(tied, x) if len(tied.table) else 0.0
    if not abs(log_determinant_of_q) < np.inf:
        return np.inf
    for a in range(len(factor)):
        fill(factor[a], 0.0)
    for k in range(len(x)):
        if entries[k, 1] != OF_Q:
            factor[entries[k, 0], entries[k, 1]] = x[k]
    invert(factor, inverse)
    _sandwich(factor, products.random, work.added)
    value = (factorise(solver, work.added, products.effects, work.variances) - log_determinant_of_q) / 2

    for j in range(p + 1):
        _load(factor, slots, products.mixed[j], U[j])
    solve(solver, U)
    for j in range(p + 1):
        _load(factor, slots, products.mixed[j], work.spare[0])
        for k in range(j + 1):
            L[j, k] = products.fixed[j, k] - dot(work.spare[0], U[k])
    if not (factor_in_place(L) > 0.0 and value < np.inf):
        return np.inf
    divide(L, U)
    value += work.constant + work.freedom * np.log(L[p, p] / products.unmixing[p, p])
    for j in range(p if work.is_reml else 0):
        value += np.log(L[j, j] / products.unmixing[j, j])

    counted = U[0 if work.is_reml else p :]
    for k in range(len(x)):
        gradient[k] = (
            tied_slope(tied, k, counted, work.freedom, work.variances[entries[k, 0]]) if is_tied(tied, k) else 0.0
        )
    _slopes(slots, work.variances, counted, work.freedom, slopes)
    for k in range(len(x)):
        row, column = entries[k, 0], entries[k, 1]
        if column == OF_Q:
            gradient[k] /= 2
        else:
            slopes[row, column] -= gradient[k]
            gradient[k] = 0.0
            for a in range(len(slots)):
                gradient[k] += inverse[a, row] * slopes[a, column]
    if len(information):
        changed, solved, direction = work.spare[: len(x)], work.spare[len(x) : -1], work.spare[-1]
        for k in range(len(x)):
            change(work, slots, k, U[p], direction, changed[k])
            if entries[k, 1] == OF_Q:
                set_scaled(tied.vector, changed[k], 1.0)
                call_c(tied.callback, (k,))
                set_scaled(direction, tied.vector, 1.0)
            set_scaled(solved[k], changed[k], 1.0)
            for j in range(p + 1):
                work.moves[k, j] = dot(U[j], changed[k])
            for j in range(k + 1):
                information[k, j] = dot(direction, changed[j]) - dot(work.moves[k], work.moves[j])
        solve(solver, solved)
        for k in range(len(x)):
            for j in range(k + 1):  # the average of the observed and the expected information
                information[k, j] = work.freedom / 2 * (information[k, j] - dot(solved[k], changed[j]))
        _add_bend(inverse, slopes, entries, information)
    return value


@routine
def _sandwich(factor: Floats, random: Floats, added: Floats) -> None:
    """Lambda' Z'Z Lambda, cell by cell."""
    for s in range(len(factor)):
        for t in range(s + 1):
            fill(added[s, t], 0.0)
            for a in range(len(factor)):
                for b in range(len(factor) if factor[a, s] != 0.0 else 0):
                    scale = factor[a, s] * factor[b, t]
                    if scale != 0.0:
                        add_scaled(added[s, t], random[a, b] if a > b else random[b, a], scale)


@routine
def _load(factor: Floats, slots: Integers, vector: Floats, loaded: Floats) -> None:
    """Lambda' times the vector."""
    for s in range(len(slots)):
        own = of_slot(loaded, slots, s)
        set_scaled(own, vector[slots[s, FIRST] :], factor[s, s])
        for a in range(len(slots)):
            if a != s and factor[a, s] != 0.0:
                add_scaled(own, vector[slots[a, FIRST] :], factor[a, s])


@routine
def _slopes(slots: Integers, variances: Floats, U: Floats, freedom: int, slopes: Floats) -> None:
    """Over each term's levels, the sum of I - inverse of H - U U', where U's last line counts `freedom` times."""
    for a in range(len(slots)):
        for b in range(slots[a, LEAD], a + 1):
            own, first, slope = of_slot(variances[b], slots, a), slots[b, FIRST], 0.0
            identity = 1.0 if a == b else 0.0
            for g in range(len(own)):
                slope += identity - own[g]
            for j in range(len(U)):
                slope -= (freedom if j == len(U) - 1 else 1) * dot(of_slot(U[j], slots, a), U[j, first:])
            slopes[a, b] = slopes[b, a] = slope


@routine
def change(work: Work, slots: Integers, k: int, vector: Floats, plain: Floats, changed: Floats) -> None:
    """For this parameter: F times the vector in `plain`, and G times it in `changed`. They differ only by ties."""
    inverse, row, column = work.small[1], work.entries[k, 0], work.entries[k, 1]
    fill(plain, 0.0)
    for a in range(len(slots) if column != OF_Q else 0):
        if inverse[a, row] != 0.0:
            add_scaled(of_slot(plain, slots, a), vector[slots[column, FIRST] :], inverse[a, row])
            add_scaled(of_slot(plain, slots, column), vector[slots[a, FIRST] :], inverse[a, row])
    set_scaled(changed, plain, 1.0)
    if is_tied(work.tied, k):
        add_tied_change(work.tied, k, 2 * inverse[row, row], vector, changed)


@routine
def _add_bend(inverse: Floats, slopes: Floats, entries: Integers, information: Floats) -> None:
    """What the Hessian owes to the covariance being a square of Lambda. At a variance of 0, that is all of it."""
    for k in range(len(entries)):
        for j in range(k + 1):
            if entries[k, 1] == entries[j, 1] != OF_Q:
                for a in range(len(slopes)):
                    for b in range(len(slopes)):
                        information[k, j] += inverse[a, entries[k, 0]] * slopes[a, b] * inverse[b, entries[j, 0]]
