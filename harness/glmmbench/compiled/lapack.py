"""SciPy's BLAS and LAPACK, called by address from compiled code that allocates nothing."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.compiled.addresses import call_c
from glmmbench.compiled.jit import routine
from glmmbench.compiled.linalg import address
from glmmbench.compiled.vectors import add_scaled, dot, set_scaled

# Fortran takes every argument by reference, so they are kept in one array.
SIZE, DEPTH, _COLUMNS, INFO, LOWER, PLAIN, _TRANSPOSED = range(7)
NEITHER, FIRST, SECOND = np.arange(3)  # NumPy's, since numba compiles a routine again for each Python constant
_SMALL = 48  # up to this order, plain loops beat the call
_THREADED_WORK = 5e8
_AS_IT_IS = nullcontext()
_LETTERS = np.frombuffer(b"LLLLNNNNTTTT", np.int32).tolist()
_ONE_AND_ZERO = np.array([1.0, 0.0])


class Lapack(NamedTuple):
    """Routines for column-major matrices, for one thread at a time. Of a symmetric one, the lower triangle counts."""

    gemm: int
    potrf: int
    potri: int
    trtri: int
    lauum: int
    sygst: int
    arguments: NDArray[np.int32]


@cache
def _addresses() -> list[int]:
    return [address("blas" if name == "gemm" else "lapack", f"d{name}") for name in Lapack._fields[:-1]]


def lapack_for(size: int = 0, depth: int = 0) -> Lapack:
    """`size` is the order for `cholesky` and `cholesky_invert`. `multiply` replaces both numbers by its own."""
    return Lapack._make([*_addresses(), np.array([size, depth, 0, 0, *_LETTERS], np.int32)])


def threads_worth_waking(lapack: Lapack, threads: int) -> int | None:
    """None if the matrix never reaches BLAS. Its threads wait by spinning, which on a busy machine costs seconds."""
    size, depth = lapack.arguments[:2].tolist()
    if size <= _SMALL and not depth:
        return None
    return threads if size * size * max(size, depth) > _THREADED_WORK else 1


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """threadpoolctl's own `limit` takes as long as factoring a small matrix."""
    changed = [(library, had) for library in _blas() if (had := library.get_num_threads()) != count]
    try:
        for library, _ in changed:
            library.set_num_threads(count)
        yield
    finally:
        for library, had in changed:
            library.set_num_threads(had)


def blas_asleep(size: int) -> AbstractContextManager[Any]:
    """For brief algebra of this order between passes over the rows: once woken, BLAS's threads spin on our cores."""
    return blas_threads(1) if size > _SMALL else _AS_IT_IS


@routine
def argument(lapack: Lapack, position: int) -> int:
    return lapack.arguments[position:].ctypes.data


@routine
def in_place(lapack: Lapack, function: int, matrix: Floats) -> None:
    size = argument(lapack, SIZE)
    call_c(function, (argument(lapack, LOWER), size, matrix.ctypes.data, size, argument(lapack, INFO)))


@routine
def cholesky(lapack: Lapack, matrix: Floats) -> tuple[float, float]:
    """Factor in place. Gives the log determinant and the smallest pivot, which is 0 unless it is positive definite."""
    size = lapack.arguments[SIZE]
    log_determinant, smallest = 0.0, np.inf
    if size > _SMALL:
        in_place(lapack, lapack.potrf, matrix)
        if lapack.arguments[INFO]:
            return 0.0, 0.0
    for j in range(size):
        column = matrix[j * size + j : (j + 1) * size]
        if size <= _SMALL:
            for k in range(j):
                add_scaled(column, matrix[k * size + j :], -matrix[k * size + j])
            if not column[0] > 0.0:
                return 0.0, 0.0
            scale = 1.0 / np.sqrt(column[0])
            for i in range(len(column)):
                column[i] *= scale
        pivot = column[0] ** 2
        log_determinant += np.log(pivot)
        smallest = min(smallest, pivot)
    return log_determinant, smallest


@routine
def cholesky_solve(factor: Floats, vector: Floats) -> None:
    size = len(vector)
    for j in range(size):
        vector[j] /= factor[j * size + j]
        add_scaled(vector[j + 1 :], factor[j * size + j + 1 :], -vector[j])
    for j in range(size - 1, -1, -1):
        vector[j] = (vector[j] - dot(vector[j + 1 :], factor[j * size + j + 1 :])) / factor[j * size + j]


@routine
def cholesky_invert(lapack: Lapack, factor: Floats, inverse: Floats) -> None:
    size = lapack.arguments[SIZE]
    if size > _SMALL:
        set_scaled(inverse, factor, 1.0)
        in_place(lapack, lapack.potri, inverse)
    else:
        for j in range(size - 1, -1, -1):  # Takahashi's recurrence, from the columns after j
            below, own = factor[j * size + j + 1 : (j + 1) * size], inverse[j * size + j + 1 : (j + 1) * size]
            scale = 1.0 / factor[j * size + j]
            for k in range(j + 1, size):
                own[k - j - 1] = inverse[k * size + j] = -scale * dot(below, inverse[k * size + j + 1 :])
            inverse[j * size + j] = scale * (scale - dot(below, own))


@routine
def multiply(lapack: Lapack, a: Floats, b: Floats, out: Floats, shape: tuple[int, int, int], how: Any) -> None:
    """out = a b, with the one that `how` names transposed. `shape` has its rows, its columns, and the inner size."""
    lapack.arguments[SIZE], lapack.arguments[_COLUMNS], lapack.arguments[DEPTH] = shape
    rows, columns, depth = argument(lapack, SIZE), argument(lapack, _COLUMNS), argument(lapack, DEPTH)
    plain, transposed = argument(lapack, PLAIN), argument(lapack, _TRANSPOSED)
    how_a, stride_a = (transposed, depth) if how == FIRST else (plain, rows)
    how_b, stride_b = (transposed, columns) if how == SECOND else (plain, depth)
    one, zero = _ONE_AND_ZERO.ctypes.data, _ONE_AND_ZERO[1:].ctypes.data
    left, right, product = a.ctypes.data, b.ctypes.data, out.ctypes.data
    call_c(lapack.gemm, (how_a, how_b, rows, columns, depth, one, left, stride_a, right, stride_b, zero, product, rows))
