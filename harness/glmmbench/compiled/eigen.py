"""The eigenvalues and eigenvectors of a symmetric matrix, for compiled code that allocates nothing."""

from functools import cache

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.addresses import call_c
from glmmbench.compiled.jit import routine
from glmmbench.compiled.lapack import DEPTH, INFO, SIZE, Lapack, argument
from glmmbench.compiled.linalg import address

_SMALL = 10  # up to this order, Jacobi's rotations beat the call
_MOST_SWEEPS = 30
_VECTORS_AND_UPPER = np.frombuffer(b"VU", np.uint8).copy()


@cache
def syevd_address() -> int:
    return address("lapack", "dsyevd")


def eigen_room(size: int) -> int:
    return 2 * (2 * size * size + 6 * size + 3)


@routine
def eigen(lapack: Lapack, syevd: int, matrix: Floats, values: Floats, room: Floats) -> None:
    """From the lower triangle of `matrix`: ascending `values`, and their vectors in its rows."""
    size = len(values)
    if size <= _SMALL:
        _rotate(matrix, values, room)
        return
    lapack.arguments[DEPTH] = len(room) // 2
    order, length, letters = argument(lapack, SIZE), argument(lapack, DEPTH), _VECTORS_AND_UPPER.ctypes.data
    problem = letters, letters + np.uintp(1), order, matrix.ctypes.data, order, values.ctypes.data
    work = room.ctypes.data, length, room[len(room) // 2 :].ctypes.data, length
    call_c(syevd, (*problem, *work, argument(lapack, INFO)))


@routine
def _rotate(vectors: Floats, values: Floats, a: Floats) -> None:
    size = len(values)
    for p in range(size):
        values[p] = vectors[p, p]
        for q in range(p + 1):
            a[p * size + q] = a[q * size + p] = vectors[p, q]
            vectors[p, q] = vectors[q, p] = 1.0 if p == q else 0.0
    for _ in range(_MOST_SWEEPS):
        is_diagonal = True
        for p in range(size):
            for q in range(p):
                tie, gap = a[p * size + q], 0.5 * (values[q] - values[p])
                if tie * tie > 1e-32 * abs(values[p] * values[q]):
                    tangent = tie / (gap + np.copysign(np.sqrt(gap * gap + tie * tie), gap))
                    cosine = 1.0 / np.sqrt(1.0 + tangent * tangent)
                    sine, is_diagonal = tangent * cosine, False
                    values[p], values[q] = values[p] - tangent * tie, values[q] + tangent * tie
                    for k in range(size):
                        first, second = vectors[p, k], vectors[q, k]
                        vectors[p, k], vectors[q, k] = cosine * first - sine * second, sine * first + cosine * second
                        first, second = a[p * size + k], a[q * size + k]
                        a[p * size + k] = a[k * size + p] = cosine * first - sine * second
                        a[q * size + k] = a[k * size + q] = sine * first + cosine * second
                    a[p * size + q] = a[q * size + p] = 0.0
        if is_diagonal:
            break
    for p in range(size):
        for q in range(p):
            if values[p] < values[q]:
                values[p], values[q] = values[q], values[p]
                for k in range(size):
                    vectors[p, k], vectors[q, k] = vectors[q, k], vectors[p, k]
