"""The coefficients of smooths, which every row loads on, as a dense border around any solver.

    H = [A  B]      A is the solver's, G = -inverse(A) B says how its effects follow the border's,
        [B' D]      and S = inverse(D + B'G) is the border's own block of the inverse of H.

A row's loadings on the border, with the other effects following, are z + V G. All that the border adds to the row's
covariances comes from those, whitened by L where L L' = inverse(S). They are never stored, so a pass over the rows
reads the columns Z once.
A model with a border has one shard.
"""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.jit import routine
from glmmbench.compiled.lapack import Lapack, cholesky, cholesky_invert, cholesky_solve, lapack_for
from glmmbench.compiled.prefetch import prefetch
from glmmbench.compiled.vectors import (
    add_product,
    add_products,
    add_scaled,
    dot,
    fill,
    set_product,
    set_scaled,
    subtract_mix,
)
from glmmbench.engine.laplace.solver import Solver, solve
from glmmbench.engine.laplace.work import Work
from glmmbench.engine.rows.derivatives import COND, EE, EZ, FIRST, SECOND, ZZ
from glmmbench.engine.rows.linear import Span
from glmmbench.engine.rows.table import CHANNEL, COLUMN, Prepared, Table

CHUNK = 512  # rows


class Border(NamedTuple):
    lapack: Lapack
    parameters: Integers
    """For each curve: its SD's place in x."""
    starts: Integers
    """For each curve, and one past the last: its first effect among the border's."""
    columns: Integers
    """For each effect. Those of the mean come first."""
    channels: Integers
    numbers: Integers
    sds: Floats
    mix: Floats
    products: Floats
    """Z' l'' Z, by the sum of two channels."""
    B: Floats
    """At SDs of 1."""
    G: Floats
    white_G: Floats
    """All three are the border's effects by the solver's."""
    K: Floats
    """Z' l'' Z with the other effects following, at SDs of 1."""
    factor: Floats
    S: Floats
    white_z: Floats
    """By channel, in a chunk of rows."""
    Zu: Floats
    """By curve and row, at the last modes."""
    Zl: Floats
    """Z' l' there."""


def border_of(prepared: Prepared) -> Border | None:
    table, smooths = prepared.table, prepared.model.layout.smooths
    if not (size := table.bordered):
        return None
    rows, effects = table.bounds[-1].tolist()
    parameters = np.array([block.parameters.start for block in smooths], np.int64)
    sizes = [len(block.term.levels) for block in smooths]
    starts, numbers = np.cumsum([0, *sizes]), np.arange(size)
    columns = numbers + np.repeat(table.parameters[parameters, COLUMN] - starts[:-1], sizes)
    channels = np.repeat(table.parameters[parameters, CHANNEL], sizes)
    beside, square = (size, effects - size), size * size
    shapes = size, size, (3, size, size), beside, beside, beside, (size, size), square, square
    room = [np.zeros(shape) for shape in (*shapes, (table.varying, size, CHUNK + 8), (len(sizes), rows), size)]
    return Border(lapack_for(size), parameters, starts, columns, channels, numbers, *room)


def added_covariances(border: Border, first: Indices, second: Indices) -> Floats:
    """What the border adds to the solver's inverse between these of its effects, after `add_covariances`."""
    moved = border.S.reshape(len(border.sds), -1) @ border.G
    return np.asarray(sum(own.take(first) * other.take(second) for own, other in zip(border.G, moved, strict=True)))


@routine
def within(table: Table, span: Span) -> Span:
    """The solver's share."""
    return Span(span.lo, span.hi, span.first, span.last - table.bordered)


@routine
def set_sds(border: Border, x: Floats) -> None:
    for curve in range(len(border.parameters)):
        fill(border.sds[border.starts[curve] : border.starts[curve + 1]], x[border.parameters[curve]])


@routine
def add_curve(border: Border, columns: Floats, curve: int, effects: Floats, scale: float, out: Floats) -> None:
    """out += scale Z effects"""
    first, last = border.starts[curve], border.starts[curve + 1]
    set_scaled(border.mix[: last - first], effects[border.G.shape[1] + first :], -scale)
    subtract_mix(out, columns, border.columns[first:last], 0, border.mix)


@routine
def add_curves(border: Border, columns: Floats, effects: Floats, predictors: Floats) -> None:
    for curve in range(len(border.parameters)):
        first = border.starts[curve]
        own = predictors[border.channels[first], : columns.shape[1]]
        add_curve(border, columns, curve, effects, border.sds[first], own)


@routine
def add_curves_at_modes(border: Border, columns: Floats, u: Floats, predictors: Floats) -> None:
    """As `add_curves`, and keeps Z u."""
    for curve in range(len(border.parameters)):
        first, own = border.starts[curve], border.Zu[curve]
        fill(own, 0.0)
        add_curve(border, columns, curve, u, 1.0, own)
        add_scaled(predictors[border.channels[first], : len(own)], own, border.sds[first])


@routine
def scatter_curves(border: Border, columns: Floats, by_channel: Floats, target: Floats) -> None:
    """The reverse of `add_curves`."""
    for d in range(len(border.sds)):
        along = dot(columns[border.columns[d]], by_channel[border.channels[d]])
        target[border.G.shape[1] + d] += border.sds[d] * along


@routine
def _scatter_columns(
    target: Floats, index: Indices, weights: Floats, table: Floats, columns: Integers, lo: int
) -> None:
    """target[k, index] -= weights * table[columns[k], lo:], four columns at a time."""
    whole = len(columns) // 4 * 4
    for k in range(0, whole, 4):
        a, b = table[columns[k], lo:], table[columns[k + 1], lo:]
        c, d = table[columns[k + 2], lo:], table[columns[k + 3], lo:]
        p, q, r, s = target[k], target[k + 1], target[k + 2], target[k + 3]
        for i in range(len(index)):
            j, weight = index[i], weights[i]
            p[j] -= weight * a[i]
            q[j] -= weight * b[i]
            r[j] -= weight * c[i]
            s[j] -= weight * d[i]
    for k in range(whole, len(columns)):
        a, p = table[columns[k], lo:], target[k]
        for i in range(len(index)):
            p[index[i]] -= weights[i] * a[i]


@routine
def factorise_border(border: Border, solver: Solver, table: Table, out: Floats, V: Floats) -> tuple[float, float]:
    """After the solver's own. Also fills Z' l'. Gives what log det H gains, and the smallest new pivot."""
    size, rows, columns, products = len(border.sds), table.columns.shape[1], border.columns, border.products
    means, weights = size, border.white_z[0, 0]
    while means and border.channels[means - 1] != COND:
        means -= 1
    for d in range(size):
        fill(border.B[d], 0.0)
        border.Zl[d] = 0.0
        for pair in range(3):
            fill(products[pair, d], 0.0)
    for lo in range(0, rows, CHUNK):
        hi = min(lo + CHUNK, rows)
        add_products(products[0], table.columns, columns[:means], lo, out[EE, lo:hi], 1.0)
        if means < size:
            add_products(products[2], table.columns, columns[means:], lo, out[ZZ, lo:hi], 1.0)
            if means:
                add_products(products[1], table.columns, columns, lo, out[EZ, lo:hi], 1.0)
        for d in range(size):
            prefetch(table.columns[columns[d], hi : hi + CHUNK])
            border.Zl[d] += dot(table.columns[columns[d], lo:hi], out[FIRST[border.channels[d]], lo:])
        for slot in range(len(table.effects)):
            for channel in range(table.varying):
                first, last = (0, means) if channel == COND else (means, size)
                set_product(weights[: hi - lo], out[SECOND[table.slots[slot, CHANNEL], channel], lo:], V[slot, lo:])
                index = table.effects[slot, lo:hi]
                _scatter_columns(border.B[first:], index, weights, table.columns, columns[first:last], lo)
    for d in range(size):
        set_scaled(border.G[d], border.B[d], -1.0)
        solve(solver, Span(0, rows, 0, border.G.shape[1]), border.G[d])
        for e in range(d + 1):
            product = products[2, d - means, e - means] if e >= means else products[int(d >= means), d, e]
            border.K[d, e] = border.K[e, d] = product - dot(border.G[d], border.B[e])
            border.factor[e * size + d] = (d == e) - border.sds[d] * border.sds[e] * border.K[d, e]
        set_scaled(border.G[d], border.G[d], border.sds[d])
    return cholesky(border.lapack, border.factor)


@routine
def solve_whole(solver: Solver, border: Border | None, span: Span, vector: Floats) -> None:
    """Multiply the shard's part of `vector` by the inverse of H, in place."""
    if border is None:
        solve(solver, span, vector)
    else:
        inner, own = vector[: border.G.shape[1]], vector[border.G.shape[1] :]
        for d in range(len(own)):
            own[d] += dot(border.G[d], inner)
        cholesky_solve(border.factor, own)
        solve(solver, Span(span.lo, span.hi, 0, len(inner)), inner)
        for d in range(len(own)):
            add_scaled(inner, border.G[d], own[d])


@routine
def _whiten(border: Border, d: int, given: Floats, scale: float, white: Floats) -> None:
    """Row d of the inverse of L times a matrix, from scale times the matrix's own row and the earlier white rows."""
    size, own = len(border.sds), white[d, : len(given)]
    reciprocal = 1.0 / border.factor[d * size + d]
    for e in range(d):
        border.mix[e] = border.factor[e * size + d] * reciprocal
    set_scaled(own, given, scale * reciprocal)
    subtract_mix(own, white, border.numbers[:d], 0, border.mix)


@routine
def add_covariances(border: Border, table: Table, work: Work) -> None:
    """Add the border's share to V S, and to C that of its own loadings."""
    size, rows, slots, S = len(border.sds), table.columns.shape[1], len(table.effects), border.S
    cholesky_invert(border.lapack, border.factor, S)
    for d in range(size):
        _whiten(border, d, border.G[d], 1.0, border.white_G)
        for e in range(d):
            S[d * size + e] = S[e * size + d]
    z, g = border.white_z, work.by_slot
    for lo in range(0, rows, CHUNK):
        hi = min(lo + CHUNK, rows)
        followed = work.spare[0, : hi - lo]
        for d in range(size):
            prefetch(table.columns[border.columns[d], hi : hi + CHUNK])
            for channel in range(table.varying):
                sd = border.sds[d] if border.channels[d] == channel else 0.0
                _whiten(border, d, table.columns[border.columns[d], lo:hi], sd, z[channel])
            for slot in range(slots):
                _take(g[slot], border.white_G[d], table.effects[slot, lo:hi])
            for channel in range(table.varying):
                set_scaled(followed, z[channel, d], 1.0)
                for slot in range(slots):
                    if table.slots[slot, CHANNEL] == channel:
                        add_product(followed, work.V[slot, lo:], g[slot], 1.0)
                for slot in range(slots):
                    add_product(work.VS[slot, channel, lo:hi], g[slot], followed, 1.0)
                for other in range(table.varying):
                    add_product(work.C[other + channel, lo:hi], z[other, d], followed, 1.0)


@routine
def _take(out: Floats, source: Floats, index: Indices) -> None:
    for i in range(len(index)):
        out[i] = source[index[i]]


@routine
def add_sd_slopes(border: Border, work: Work, gradient: Floats) -> None:
    """Of the objective, from r in `work.by_channel`."""
    size = len(border.sds)
    for curve in range(len(border.parameters)):
        first, last = border.starts[curve], border.starts[curve + 1]
        channel, t = border.channels[first], work.t[border.G.shape[1] + first :]
        slope = dot(border.Zu[curve], work.by_channel[channel]) + dot(border.Zl[first:last], t)
        for d in range(first, last):
            for e in range(size):
                slope -= border.S[d * size + e] * border.K[d, e] * border.sds[e]
        gradient[border.parameters[curve]] += slope


@routine
def add_moves(border: Border, j: int, u: Floats, step: Floats, moves: Floats, N: Floats) -> None:
    """If parameter j is a curve's SD: the predictor's slope in it, and that of the effects' score by way of l'.

    The second is Z' l' at the modes, where it equals u over the SD. Just beside them, many rows' errors can swamp it.
    """
    for curve in range(len(border.parameters)):
        if border.parameters[curve] == j:
            add_scaled(moves, border.Zu[curve], 1.0)
            for d in range(border.starts[curve], border.starts[curve + 1]):
                effect, sd = border.G.shape[1] + d, border.sds[d]
                is_swamped = abs(sd * border.Zl[d] - u[effect]) > 1.0 and sd != 0.0
                N[effect] += (u[effect] + step[effect]) / sd if is_swamped else border.Zl[d]
