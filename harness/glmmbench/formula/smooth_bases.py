"""The bases of `s()`: thin-plate regression splines (Wood 2003) and cyclic cubic splines.

Each gives its penalised columns in the form whose penalty is the identity, smoothest first. Their coefficients are then
independent effects with one SD.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel
from glmmbench.errors import InputError

MOST_KNOTS = 2000
"""Of more distinct points, a thin-plate basis is built on this many."""
_FEW_KNOTS = 100  # up to here, all the eigenvectors come sooner than a few
_CELLS_AT_ONCE = 250_000
_LEAST_PENALTY = 1e-13  # of the largest; rounding decides any below


class Basis(NamedTuple):
    penalised: Callable[[Floats], Floats]
    """From rows by coordinates, to columns by rows."""
    has_slopes: bool
    """Besides a constant, the penalty leaves a slope in each coordinate free."""


def thin_plate(distinct: Floats, size: int) -> Basis:
    """The `size` leading eigenvectors of the radial function's matrix E, kept clear of the free plane.

    `distinct` are the sorted distinct points. A curve is E w plus that plane, and its penalty is w'E w.
    """
    knots = _knots_among(distinct)
    centre = knots.mean(axis=0)
    centred = knots - centre
    plane = np.column_stack([np.ones(len(knots)), centred / np.ptp(centred, axis=0)])
    if np.linalg.matrix_rank(plane, 1e-7) < plane.shape[1]:
        raise InputError("These points lie on one line. Smooth over one of the two columns.")
    product: Callable[[Floats], Floats]
    if knots.shape[1] == 1:
        radial, product = _cubes, partial(_cubes, centred, centred)
    else:
        radial, product = _log_squares, _log_square_matrix(centred, centred).__rmatmul__
    values, vectors = _leading_eigenvectors(product, len(knots), size)
    clear = np.linalg.qr(vectors.T @ plane, mode="complete")[0][:, plane.shape[1] :]
    weights = _whitened(vectors @ clear, (clear.T * values) @ clear)
    return Basis(partial(_about, radial, centre, centred, weights), has_slopes=True)


def cyclic(distinct: Floats, size: int) -> Basis:
    """Cubic splines that join at the two ends, with `size` knots spread evenly among the sorted distinct values."""
    from scipy.interpolate import CubicSpline

    knots = np.interp(np.linspace(0, len(distinct) - 1, size), np.arange(len(distinct)), distinct[:, 0])
    at_knots = np.eye(size - 1)[np.arange(size) % (size - 1)]
    bends, widths = CubicSpline(knots, at_knots, bc_type="periodic")(knots, 2), np.diff(knots)[:, None]
    middles, rises = (bends[1:] + bends[:-1]) / 2, np.diff(bends, axis=0)
    penalty = middles.T @ (widths * middles) + rises.T @ (widths * rises) / 12  # a bend is straight between knots
    clear = np.linalg.qr(np.ones((size - 1, 1)), mode="complete")[0][:, 1:]
    weights = _whitened(clear, clear.T @ penalty @ clear)
    return Basis(partial(_along, CubicSpline(knots, at_knots @ weights.T, bc_type="periodic")), has_slopes=False)


def _along(spline: Callable[[Floats], Floats], points: Floats) -> Floats:
    return np.ascontiguousarray(spline(points[:, 0]).T)


def _about(radial: Callable[..., Floats], centre: Floats, knots: Floats, weights: Floats, points: Floats) -> Floats:
    return radial(points - centre, knots, weights)


def _knots_among(distinct: Floats) -> Floats:
    if len(distinct) <= MOST_KNOTS:
        return distinct
    if distinct.shape[1] == 1:
        return distinct[np.linspace(0, len(distinct) - 1, MOST_KNOTS).round().astype(int)]
    # Even steps through a grid would fall on a few of its lines.
    return distinct[np.sort(np.random.default_rng(0).choice(len(distinct), MOST_KNOTS, replace=False))]


def _probe(size: int) -> Floats:
    """A vector that no symmetry of the knots is at right angles to."""
    return np.sin(np.arange(1.0, size + 1) ** 2)


def _leading_eigenvectors(product: Callable[[Floats], Floats], order: int, count: int) -> tuple[Floats, Floats]:
    """Those of largest size. `product` multiplies rows by the symmetric matrix."""
    if order <= max(_FEW_KNOTS, 4 * count):
        values, vectors = np.linalg.eigh(product(np.eye(order)))
        leading = np.argsort(-np.abs(values))[:count]
        return values[leading], vectors[:, leading]
    from scipy.sparse.linalg import LinearOperator, eigsh

    matrix = LinearOperator((order, order), lambda vector: product(vector.reshape(1, -1))[0], dtype=float)
    values, vectors = eigsh(matrix, count, v0=_probe(order))
    return values, vectors


def _whitened(columns: Floats, penalty: Floats) -> Floats:
    """As rows: the combinations of the columns whose penalty is the identity."""
    penalties, axes = np.linalg.eigh(penalty)
    if not min(penalties) > _LEAST_PENALTY * max(penalties):
        raise InputError("These values are too unevenly spread for so many knots. Lower k, or take their logarithm.")
    weights = (columns @ axes / np.sqrt(penalties)).T
    return np.ascontiguousarray(weights * np.copysign(1.0, weights @ _probe(len(columns)))[:, None])


def _cubes(points: Floats, knots: Floats, weights: Floats) -> Floats:
    """For each row of weights, sum_j w_j |x - knot_j|³. Between two knots that is one cubic, from running sums."""
    x, total = np.array(points[:, 0]), np.empty((len(weights), len(points)))
    pieces, cubics = np.zeros(len(x), np.int64), np.zeros((len(knots) + 1, 4))
    _sum_cubes(x, np.array(knots[:, 0]), np.array(weights, order="C"), pieces, cubics, total)
    return total


@kernel
def _sum_cubes(x: Floats, knots: Floats, weights: Floats, pieces: Integers, cubics: Floats, total: Floats) -> None:
    length = len(knots) + 1
    while length > 1:  # all the points bisect in step, so that none waits for its last comparison
        half = length // 2
        for i in range(len(x)):
            pieces[i] += half * (knots[np.uint64(pieces[i] + half - 1)] < x[i])
        length -= half
    for row in range(len(weights)):
        a = b = c = d = 0.0
        for j in range(len(knots)):
            w, k = weights[row, j], knots[j]
            a, b, c, d = a + w, b - 3 * w * k, c + 3 * w * k * k, d - w * k * k * k
            cubics[j + 1, 0], cubics[j + 1, 1], cubics[j + 1, 2], cubics[j + 1, 3] = a, b, c, d
        for i in range(len(x)):  # the knots below count for, and the others against
            below, at = cubics[np.uint64(pieces[i])], x[i]
            square = ((2 * below[0] - a) * at + (2 * below[1] - b)) * at + (2 * below[2] - c)
            total[row, i] = square * at + (2 * below[3] - d)


def _log_squares(points: Floats, knots: Floats, weights: Floats) -> Floats:
    """For each row of weights, sum_j w_j r_j² log r_j², where r_j is the distance to knot j."""
    distinct, places = np.unique(points @ [1, 1j], return_inverse=True, equal_nan=False)
    parts = np.array_split(distinct, 1 + len(distinct) * len(knots) // _CELLS_AT_ONCE)
    found = [weights @ _log_square_matrix(knots, np.column_stack([part.real, part.imag])) for part in parts]
    return np.hstack(found).take(places, axis=1)


def _log_square_matrix(first: Floats, second: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    squares: Floats = cdist(first, second, "sqeuclidean")
    squares *= np.log(squares + 1e-300)
    return squares
