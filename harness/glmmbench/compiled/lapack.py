"""SciPy's BLAS and LAPACK, called by address from compiled code that allocates nothing."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.compiled.addresses import call_c
from glmmbench.compiled.jit import routine
from glmmbench.compiled.vectors import add_scaled, dot, fill, set_scaled

# Fortran takes every argument by reference, so they are kept in one array.
_SIZE, _DEPTH, _INFO, _LOWER, _PLAIN, _TRANSPOSED = range(6)
_SMALL = 48  # up to this order, plain loops beat the call
_THREADED_WORK = 5e8
_LETTERS = np.frombuffer(b"LLLLNNNNTTTT", np.int32).tolist()
_ONE_AND_ZERO = np.array([1.0, 0.0])


class Lapack(NamedTuple):
    """Routines for one square, column-major matrix of which the lower triangle counts."""

    potrf: int
    potri: int
    gemm: int
    arguments: NDArray[np.int32]


@cache
def _addresses() -> tuple[int, int, int]:
    lapack, blas = "scipy.linalg.cython_lapack", "scipy.linalg.cython_blas"
    address = get_cython_function_address
    return address(lapack, "dpotrf"), address(lapack, "dpotri"), address(blas, "dgemm")


def lapack_for(size: int, depth: int = 0) -> Lapack:
    return Lapack(*_addresses(), np.array([size, depth, 0, *_LETTERS], np.int32))


def threads_worth_waking(lapack: Lapack, threads: int) -> int | None:
    """None if the matrix never reaches BLAS. Its threads wait by spinning, which on a busy machine costs seconds."""
    size, depth = lapack.arguments[:2].tolist()
    if size <= _SMALL and not depth:
        return None
    return threads if size * size * max(size, depth) > _THREADED_WORK else 1


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def blas_threads(count: int) -> AbstractContextManager[Any]:
    return cast(AbstractContextManager[Any], _blas().limit(limits=count))


@routine
def _argument(lapack: Lapack, position: int) -> int:
    return lapack.arguments[position:].ctypes.data


@routine
def _in_place(lapack: Lapack, function: int, matrix: Floats) -> None:
    size = _argument(lapack, _SIZE)
    call_c(function, (_argument(lapack, _LOWER), size, matrix.ctypes.data, size, _argument(lapack, _INFO)))


@routine
def cholesky(lapack: Lapack, matrix: Floats) -> tuple[float, float]:
    """Factor in place. Gives the log determinant and the smallest pivot, which is 0 unless it is positive definite."""
    size = lapack.arguments[_SIZE]
    log_determinant, smallest = 0.0, np.inf
    if size > _SMALL:
        _in_place(lapack, lapack.potrf, matrix)
        if lapack.arguments[_INFO]:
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
    size = lapack.arguments[_SIZE]
    if size > _SMALL:
        set_scaled(inverse, factor, 1.0)
        _in_place(lapack, lapack.potri, inverse)
    else:
        fill(inverse, 0.0)
        for j in range(size):
            inverse[j * size + j] = 1.0
            cholesky_solve(factor, inverse[j * size : (j + 1) * size])


@routine
def cross_product(lapack: Lapack, left: Floats, right: Floats, product: Floats) -> None:
    """product = left right', for C-ordered arrays of size by depth."""
    size, depth = _argument(lapack, _SIZE), _argument(lapack, _DEPTH)
    one, zero = _ONE_AND_ZERO.ctypes.data, _ONE_AND_ZERO[1:].ctypes.data
    how, plain = _argument(lapack, _TRANSPOSED), _argument(lapack, _PLAIN)
    a, b, c = left.ctypes.data, right.ctypes.data, product.ctypes.data
    call_c(lapack.gemm, (how, plain, size, size, depth, one, a, depth, b, depth, zero, c, size))
