"""The few loops over rows from which the engines are built. Each is simple enough for LLVM to vectorise."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from glmmbench.jit import routine
from glmmbench.model.parts import Floats

Integers: TypeAlias = NDArray[np.int64]
Indices: TypeAlias = NDArray[np.uint32]  # unsigned, so that numba adds no test for a negative index


@routine
def fill(out: Floats, value: float) -> None:
    for i in range(len(out)):
        out[i] = value


@routine
def set_scaled(out: Floats, x: Floats, scale: float) -> None:
    for i in range(len(out)):
        out[i] = scale * x[i]


@routine
def add_scaled(out: Floats, x: Floats, scale: float) -> None:
    for i in range(len(out)):
        out[i] += scale * x[i]


@routine
def set_product(out: Floats, a: Floats, b: Floats) -> None:
    for i in range(len(out)):
        out[i] = a[i] * b[i]


@routine
def add_product(out: Floats, a: Floats, b: Floats, scale: float) -> None:
    for i in range(len(out)):
        out[i] += scale * a[i] * b[i]


@routine
def total(x: Floats) -> float:
    result = 0.0
    for i in range(len(x)):
        result += x[i]
    return result


@routine
def dot(a: Floats, b: Floats) -> float:
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@routine
def largest(x: Floats) -> float:
    result = 0.0
    for i in range(len(x)):
        result = abs(x[i]) if abs(x[i]) > result else result
    return result


@routine
def gather(out: Floats, a: Floats, source: Floats, index: Indices) -> None:
    """out += a * source[index]"""
    for i in range(len(index)):
        out[i] += a[i] * source[index[i]]


@routine
def scatter(target: Floats, index: Indices, a: Floats, b: Floats) -> None:
    """target[index] += a * b"""
    for i in range(len(index)):
        target[index[i]] += a[i] * b[i]
