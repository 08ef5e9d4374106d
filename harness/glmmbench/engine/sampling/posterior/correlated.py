"""The change of variable of `effects` for a term with several columns, in which w and s are matrices.

With the covariance L L', one level's effects are u = L b, where

    b = V' (t + z),    t = V L' r,    V = inverse(C),    C C' = I + L' w L,    z standard normal.

Every step is a loop over the levels, so each entry of these small matrices is a line of `Scratch.squares`.
"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.vector_math import log
from glmmbench.compiled.vectors import add_product, add_scaled, dot, fill, set_product, set_scaled
from glmmbench.engine.sampling.posterior.single import LEVELS, PARAMETER, SLOPES, SLOT, WIDTH, B, Effects, X

_WL, _C, _V, _FIRST, _SECOND, _VECTORS = range(6)
SQUARES = _VECTORS + 1
_T, _A = range(2)  # the rows of _VECTORS


@routine
def _pair(width: int, column: int, row: int) -> int:
    """Where the correlation of two columns is among a term's parameters."""
    return width + column * (2 * width - column - 3) // 2 + row - 1


@routine
def _root(own: Floats, width: int, root: Floats) -> None:
    """L, from the SDs and partial correlations. Above the diagonal goes each entry's slope in its partial."""
    for row in range(width):
        left = own[row]
        for column in range(row):
            partial = own[_pair(width, column, row)]
            root[row * width + column], root[column * width + row] = left * partial, left
            left *= np.sqrt(1.0 - partial * partial)
        root[row * width + row] = left


@kernel
def place_correlated(
    effects: Effects, index: int, values: Floats, lines: Floats, squares: Floats, root: Floats
) -> float:
    """From one term's scores to its effects. Gives their log prior density with the Jacobian."""
    term, result = effects.correlated[index], 0.0
    first, n, k = term[SLOT], term[LEVELS], term[WIDTH]
    wl, c, v, t, pulls = squares[_WL], squares[_C], squares[_V], squares[_VECTORS, _T], squares[_VECTORS, _A]
    _root(values[term[PARAMETER] :], k, root)
    for i in range(k):
        fill(pulls[i], 0.0)
        for d in range(i, k):
            add_scaled(pulls[i][:n], effects.r[first + d * n :], root[d * k + i])
        for j in range(k):
            fill(wl[j, i], 0.0)
            for d in range(i, k):
                add_scaled(wl[j, i][:n], effects.w[d][first + j * n :], root[d * k + i])
    for i in range(k):
        for j in range(i + 1):
            fill(c[i, j], 1.0 * (i == j))
            for d in range(i, k):
                add_scaled(c[i, j][:n], wl[d, j], root[d * k + i])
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
            add_product(t[i][:n], v[i, j], pulls[j], 1.0)
    for i in range(k):
        b, u = lines[B][first + i * n :][:n], values[first + i * n :][:n]
        fill(b, 0.0)
        fill(u, 0.0)
        for d in range(i, k):
            add_product(b, v[d, i], t[d], 1.0)
            add_product(b, v[d, i], lines[X][first + d * n :], 1.0)
        for d in range(i + 1):
            add_scaled(u, lines[B][first + d * n :], root[i * k + d])
        result -= 0.5 * dot(b, b)
    return result


@kernel
def pull_back_correlated(
    effects: Effects, index: int, values: Floats, lines: Floats, squares: Floats, root: Floats
) -> float:
    """The reverse of `place_correlated`, whose `squares` it needs. Gives 0, since `addresses.call` expects a number.

    With a = V (slope in b), which is the slope in z, the slope in L is
    (slope in u) b' + r a' V - w L V' (S + S') V, where S = a t' + I / 2 + z a' below the diagonal and half of it on it.
    """
    term = effects.correlated[index]
    first, n, k = term[SLOT], term[LEVELS], term[WIDTH]
    own, own_slopes, by_u = values[term[PARAMETER] :], lines[SLOPES][term[PARAMETER] :], lines[SLOPES][first:]
    wl, v, t, a = squares[_WL], squares[_V], squares[_VECTORS, _T], squares[_VECTORS, _A]
    sv, by_h, z, b, line = squares[_FIRST], squares[_SECOND], lines[X][first:], lines[B][first:], squares[_C, 0, 0][:n]
    _root(own, k, root)
    for i in range(k):
        fill(a[i], 0.0)
        for j in range(k):
            fill(sv[i, j], 0.0)
    for j in range(k):
        set_scaled(line, b[j * n :], -1.0)
        for d in range(j, k):
            add_scaled(line, by_u[d * n :], root[d * k + j])
        for i in range(j, k):
            add_product(a[i][:n], v[i, j], line, 1.0)
    for i in range(k):
        for d in range(k):
            fill(line, 1.0 * (i == d))
            add_product(line, a[i], t[d], 1.0)
            add_product(line, a[d], t[i], 1.0)
            add_product(line, z[max(i, d) * n :], a[min(i, d)], 1.0)
            for j in range(d + 1):
                add_product(sv[i, j][:n], line, v[d, j], 1.0)
    for i in range(k):
        for j in range(k):
            fill(by_h[i, j], 0.0)
            for d in range(i, k):
                add_product(by_h[i, j][:n], v[d, i], sv[d, j], -1.0)
    for row in range(k):
        by_log_tail = 0.0  # the slope in the log of a factor common to the rest of this row of L
        for column in range(row, -1, -1):
            fill(line, 0.0)
            for d in range(column, k):
                add_product(line, v[d, column], a[d], 1.0)
            slope = dot(by_u[row * n :][:n], b[column * n :]) + dot(line, effects.r[first + row * n :])
            for d in range(k):
                slope += dot(wl[row, d][:n], by_h[d, column])
            if column < row:
                pair = _pair(k, column, row)
                own_slopes[pair] += slope * root[column * k + row] - by_log_tail * own[pair] / (
                    1.0 - own[pair] * own[pair]
                )
            by_log_tail += slope * root[row * k + column]
        own_slopes[row] += by_log_tail / own[row]
    for i in range(k):
        set_scaled(by_u[i * n :][:n], a[i], 1.0)
    return 0.0
