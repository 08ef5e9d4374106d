"""The search's algebra where the Hessian has a large diagonal block D, as the levels of a fixed factor give it.

With B the ties of the other parameters to those, and G = B / D, all cubic work is on the Schur complement A - G B'.
The search calls these by address, so only a model with many parameters compiles them.
"""

from functools import cache

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.addresses import address_of
from glmmbench.compiled.eigen import eigen
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.lapack import FIRST, NEITHER, SIZE, Lapack, cholesky, cholesky_solve, lapack_for, multiply
from glmmbench.compiled.vectors import add_scaled, dot, fill, set_scaled

FEWEST = 48
"""A smaller block is not worth it."""
NO_BLOCK = -1.0


@cache
def addresses(syevd: int) -> tuple[int, int]:
    """Of `solve` and `conjugate_axes`."""
    lapack, vector = lapack_for(), np.zeros(1)
    return (
        address_of(solve, lapack, vector, vector, vector),
        address_of(conjugate_axes, lapack, syevd, vector[None], vector, vector),
    )


@routine
def _block(matrix: Floats, size: int) -> tuple[int, int]:
    """The first and the number of the longest run of parameters that have no ties to each other. It leaves out one."""
    first, count, end = 0, 0, size
    for j in range(size - 1, 0, -1):
        ties = matrix[j * size + j + 1 : j * size + end]
        if matrix[j * size + j] == 0.0:
            end = j
        elif dot(ties, ties) != 0.0:
            end = j + 1
            while matrix[j * size + end] == 0.0:
                end += 1
        if end - j > count:
            first, count = j, end - j
    return first, count


@routine
def _eliminate(lapack: Lapack, matrix: Floats, size: int, first: int, count: int, room: Floats) -> None:
    """Fill `room` with G, B and the complement, each with a line for each of the other parameters."""
    rest, order = size - count, lapack.arguments[SIZE]
    G, B, complement = room, room[rest * count :], room[2 * rest * count :]
    for i in range(rest):
        for j in range(count):
            B[i * count + j] = matrix[i * size + first + j if i < first else (first + j) * size + i + count]
            G[i * count + j] = B[i * count + j] / matrix[(first + j) * (size + 1)]
    multiply(lapack, G, B, complement, (rest, rest, count), FIRST)
    lapack.arguments[SIZE] = order
    for i in range(rest):
        for k in range(i, rest):
            entry = matrix[(i if i < first else i + count) * size + (k if k < first else k + count)]
            complement[i * rest + k] = complement[k * rest + i] = entry - complement[i * rest + k]


@kernel
def solve(lapack: Lapack, matrix: Floats, vector: Floats, room: Floats) -> float:
    """In place, from the upper triangle. Gives 1, or 0 unless the matrix is positive definite, or NO_BLOCK."""
    size = len(vector)
    first, count = _block(matrix, size)
    if count < FEWEST:
        return NO_BLOCK
    for j in range(first, first + count):
        if not matrix[j * (size + 1)] > 0.0:
            return 0.0
    _eliminate(lapack, matrix, size, first, count, room)
    rest, own = size - count, vector[first : first + count]
    complement, others = room[2 * rest * count :], room[rest * count : rest * count + rest]
    lapack.arguments[SIZE] = rest
    pivot = cholesky(lapack, complement)[1]
    lapack.arguments[SIZE] = size
    if pivot == 0.0:
        return 0.0
    for i in range(rest):
        others[i] = vector[i if i < first else i + count] - dot(own, room[i * count :])
    cholesky_solve(complement, others)
    for j in range(count):
        own[j] /= matrix[(first + j) * (size + 1)]
    for i in range(rest):
        vector[i if i < first else i + count] = others[i]
        add_scaled(own, room[i * count :], -others[i])
    return 1.0


@kernel
def conjugate_axes(lapack: Lapack, syevd: int, matrix: Floats, curvatures: Floats, room: Floats) -> float:
    """As `eigen`, from the upper triangle, or NO_BLOCK. The axes have length 1, but not right angles.

    Each of the block's parameters is one. The others are the complement's, along which the block stays at its optimum.
    """
    size, flat = len(curvatures), matrix.reshape(matrix.size)
    first, count = _block(flat, size)
    if count < FEWEST:
        return NO_BLOCK
    _eliminate(lapack, flat, size, first, count, room)
    rest = size - count
    followers, turn = room[rest * count :], room[2 * rest * count : 2 * rest * count + rest * rest]
    unsorted, lengths = room[size * size : size * (size + 1)], room[size * (size + 1) :]
    lapack.arguments[SIZE] = rest
    eigen(lapack, syevd, turn.reshape((rest, rest)), unsorted[:rest], lengths)
    multiply(lapack, room, turn, followers, (count, rest, rest), NEITHER)
    lapack.arguments[SIZE] = size
    for i in range(rest):
        lengths[i] = np.sqrt(1.0 + dot(followers[i * count : (i + 1) * count], followers[i * count :]))
        unsorted[i] /= lengths[i] ** 2
    for j in range(count):
        unsorted[rest + j] = matrix[first + j, first + j]
    for i in range(size):
        rank = _rank(unsorted, i)
        axis, curvatures[rank] = matrix[rank], unsorted[i]
        fill(axis, 0.0)
        if i < rest:
            set_scaled(axis[:first], turn[i * rest :], 1.0 / lengths[i])
            set_scaled(axis[first : first + count], followers[i * count :], -1.0 / lengths[i])
            set_scaled(axis[first + count :], turn[i * rest + first :], 1.0 / lengths[i])
        else:
            axis[first + i - rest] = 1.0
    return 1.0


@routine
def _rank(values: Floats, place: int) -> int:
    rank = 0
    for k in range(len(values)):
        rank += (values[k] < values[place]) | ((values[k] == values[place]) & (k < place))
    return rank
