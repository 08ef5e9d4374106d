"""Changes of basis for many small symmetric matrices, whose size changes from one call to the next."""

from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.addresses import call_c
from glmmbench.compiled.jit import routine
from glmmbench.compiled.lapack import (
    DEPTH,
    FIRST,
    INFO,
    LOWER,
    NEITHER,
    PLAIN,
    SECOND,
    SIZE,
    Lapack,
    argument,
    in_place,
    multiply,
)
from glmmbench.compiled.vectors import set_scaled

_SMALL = 96  # up to this order, whole products are quicker than LAPACK's triangular ones


@routine
def _triangle(lapack: Lapack, size: int) -> tuple[int, int, int]:
    """The arguments that name the lower triangle, give the order, and receive any failure."""
    lapack.arguments[SIZE] = size
    return argument(lapack, LOWER), argument(lapack, SIZE), argument(lapack, INFO)


@routine
def _sygst(lapack: Lapack, kind: Any, root: Floats, matrix: Floats, size: int) -> None:
    lower, order, info = _triangle(lapack, size)
    lapack.arguments[DEPTH] = kind
    call_c(
        lapack.sygst, (argument(lapack, DEPTH), lower, order, matrix.ctypes.data, order, root.ctypes.data, order, info)
    )


@routine
def standardise(lapack: Lapack, root: Floats, matrix: Floats, spare: Floats, size: int) -> bool:
    """`root` goes from L L' to X, the inverse of L, and `matrix` from A to X A X'. False if there is no L.

    `root` is zero above the diagonal, and `matrix` is whole. Of the results here and below, the lower triangles count.
    """
    lower, order, info = _triangle(lapack, size)
    in_place(lapack, lapack.potrf, root)
    if lapack.arguments[INFO]:
        return False
    if size > _SMALL:
        _sygst(lapack, np.int64(1), root, matrix, size)
    call_c(lapack.trtri, (lower, argument(lapack, PLAIN), order, root.ctypes.data, order, info))
    if size <= _SMALL:
        multiply(lapack, root, matrix, spare, (size, size, size), NEITHER)
        multiply(lapack, spare, root, matrix, (size, size, size), SECOND)
    return True


@routine
def sandwich(lapack: Lapack, root: Floats, matrix: Floats, spare: Floats, size: int) -> None:
    """With both as `standardise` leaves them: A becomes X' A X."""
    if size > _SMALL:
        _sygst(lapack, np.int64(2), root, matrix, size)
    else:
        multiply(lapack, root, matrix, spare, (size, size, size), FIRST)
        multiply(lapack, spare, root, matrix, (size, size, size), NEITHER)


@routine
def square(lapack: Lapack, root: Floats, out: Floats, size: int) -> None:
    """out = X' X"""
    if size > _SMALL:
        lapack.arguments[SIZE] = size
        set_scaled(out[: size * size], root, 1.0)
        in_place(lapack, lapack.lauum, out)
    else:
        multiply(lapack, root, root, out, (size, size, size), FIRST)
