"""The change of variable of `single` for a term with several columns, in which w and s are matrices.

With the covariance L L', one level's effects are u = L b, where

    b = V' (t + z),    t = V L' r,    V = inverse(C),    C C' = I + L' w L,    z standard normal.

Every step is a loop over the levels, so each entry of these small matrices is a vector over them.
"""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel, routine, view
from glmmbench.compiled.vector_math import log
from glmmbench.compiled.vectors import add_product, add_scaled, dot, fill, set_product, set_scaled
from glmmbench.engine.sampling.posterior.single import Effects


class CorrelatedWork(NamedTuple):
    """One term's matrices by row, column and level, its vectors by row and level, and a number for each level."""

    wl: Floats
    c: Floats
    v: Floats
    sv: Floats
    """(S + S') V"""
    by_h: Floats
    """-V' (S + S') V"""
    lr: Floats
    t: Floats
    b: Floats
    a: Floats
    entry: Floats
    root: Floats
    """L, which all levels share. Above the diagonal is each entry's slope in its partial correlation."""


@view
def _named(room: Floats) -> CorrelatedWork:
    matrices, vectors = (room[0], room[1], room[2], room[3], room[4]), (room[5, 0], room[6, 0], room[7, 0], room[8, 0])
    return CorrelatedWork(*matrices, *vectors, room[9, 0, 0], room[10, :, :, 0])


def set_root(own: Floats, width: int, root: Floats) -> None:
    """L, from a term's SDs and partial correlations. Further axes of both arrays may hold draws."""
    pair = width
    for row in range(width):
        root[row, row] = own[row]
    for column in range(width):
        for row in range(column + 1, width):
            root[row, column], root[column, row] = root[row, row] * own[pair], root[row, row]
            root[row, row] *= np.sqrt(1.0 - own[pair] * own[pair])
            pair += 1


_compiled_set_root = routine(set_root)


@kernel
def set_correlated(effects: Effects, index: int, z: Floats, values: Floats, room: Floats) -> float:
    """From one term's z to its effects in `values`. Gives their log prior density with the Jacobian."""
    term, work, result = effects.correlated[index], _named(room), 0.0
    first, n, k = term.effect, term.levels, term.width
    wl, c, v, lr, t, b, root = work.wl, work.c, work.v, work.lr, work.t, work.b, work.root
    _compiled_set_root(values[term.parameter :], k, root)
    for i in range(k):
        fill(lr[i], 0.0)
        for d in range(i, k):
            add_scaled(lr[i][:n], effects.r[first + d * n :], root[d, i])
        for j in range(k):
            fill(wl[j, i], 0.0)
            for d in range(i, k):
                add_scaled(wl[j, i][:n], effects.w[d][first + j * n :], root[d, i])
    for i in range(k):
        for j in range(i + 1):
            fill(c[i, j], 1.0 * (i == j))
            for d in range(i, k):
                add_scaled(c[i, j][:n], wl[d, j], root[d, i])
            for d in range(j):
                add_product(c[i, j][:n], c[i, d], c[j, d], -1.0)
            if j < i:
                set_product(c[i, j][:n], c[i, j], v[j, j])
        pivots, diagonal = c[i, i], v[i, i]
        for level in range(n):
            diagonal[level] = 1.0 / np.sqrt(pivots[level])
            result += log(diagonal[level])
        for j in range(i):
            fill(v[i, j], 0.0)
            for d in range(j, i):
                add_product(v[i, j][:n], c[i, d], v[d, j], -1.0)
            set_product(v[i, j][:n], v[i, j], diagonal)
        fill(t[i], 0.0)
        for j in range(i + 1):
            add_product(t[i][:n], v[i, j], lr[j], 1.0)
    for i in range(k):
        u = values[first + i * n :][:n]
        fill(b[i], 0.0)
        fill(u, 0.0)
        for d in range(i, k):
            add_product(b[i][:n], v[d, i], t[d], 1.0)
            add_product(b[i][:n], v[d, i], z[first + d * n :], 1.0)
        for d in range(i + 1):
            add_scaled(u, b[d], root[i, d])
        result -= 0.5 * dot(b[i][:n], b[i])
    return result


@kernel
def differentiate_correlated(
    effects: Effects, index: int, z: Floats, values: Floats, slopes: Floats, room: Floats
) -> float:
    """The reverse of `set_correlated`, whose `room` it needs. Gives 0, since `addresses.call` expects a number.

    With a = V (slope in b), which is the slope in z, the slope in L is
    (slope in u) b' + r a' V - w L V' (S + S') V, where S = a t' + I / 2 + z a' below the diagonal and half of it on it.
    """
    term, work = effects.correlated[index], _named(room)
    first, n, k = term.effect, term.levels, term.width
    own, own_slopes, by_u = values[term.parameter :], slopes[term.parameter :], slopes[first:]
    wl, v, t, b, root = work.wl, work.v, work.t, work.b, work.root
    a, sv, by_h, entry = work.a, work.sv, work.by_h, work.entry[:n]
    for i in range(k):
        fill(a[i], 0.0)
        for j in range(k):
            fill(sv[i, j], 0.0)
    for j in range(k):
        set_scaled(entry, b[j], -1.0)
        for d in range(j, k):
            add_scaled(entry, by_u[d * n :], root[d, j])
        for i in range(j, k):
            add_product(a[i][:n], v[i, j], entry, 1.0)
    for i in range(k):
        for d in range(k):
            fill(entry, 1.0 * (i == d))
            add_product(entry, a[i], t[d], 1.0)
            add_product(entry, a[d], t[i], 1.0)
            add_product(entry, z[first + max(i, d) * n :], a[min(i, d)], 1.0)
            for j in range(d + 1):
                add_product(sv[i, j][:n], entry, v[d, j], 1.0)
    for i in range(k):
        for j in range(k):
            fill(by_h[i, j], 0.0)
            for d in range(i, k):
                add_product(by_h[i, j][:n], v[d, i], sv[d, j], -1.0)
    for row in range(k):
        by_log_tail = 0.0  # the slope in the log of a factor common to the rest of this row of L
        for column in range(row, -1, -1):
            fill(entry, 0.0)
            for d in range(column, k):
                add_product(entry, v[d, column], a[d], 1.0)
            slope = dot(by_u[row * n :][:n], b[column]) + dot(entry, effects.r[first + row * n :])
            for d in range(k):
                slope += dot(wl[row, d][:n], by_h[d, column])
            if column < row:
                pair = k + column * (2 * k - column - 3) // 2 + row - 1
                own_slopes[pair] += slope * root[column, row] - by_log_tail * own[pair] / (1.0 - own[pair] * own[pair])
            by_log_tail += slope * root[row, column]
        own_slopes[row] += by_log_tail / own[row]
    for i in range(k):
        set_scaled(by_u[i * n :][:n], a[i], 1.0)
    return 0.0
