"""The few loops over rows from which the engines are built. Each is simple enough for LLVM to vectorise."""

from typing import TypeAlias

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.jit import routine

_Four: TypeAlias = tuple[float, float, float, float]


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
def _is_one_group(index: Indices) -> bool:
    """Sums into one place wait for each other, so a group that fills a shard is better summed in registers."""
    if len(index) == 0 or index[0] != index[-1] or index[0] != index[len(index) // 2]:
        return False
    differences = 0
    for i in range(len(index)):
        differences |= index[i] ^ index[0]
    return differences == 0


@routine
def scatter(target: Floats, index: Indices, a: Floats, b: Floats) -> None:
    """target[index] += a * b"""
    if _is_one_group(index):
        target[index[0]] += dot(a[: len(index)], b)
        return
    for i in range(len(index)):
        target[index[i]] += a[i] * b[i]


@routine
def scatter_curvature(target: Floats, index: Indices, second: Floats, a: Floats, b: Floats) -> None:
    """target[index] -= second * a * b"""
    if _is_one_group(index):
        curvature = 0.0
        for i in range(len(index)):
            curvature -= second[i] * a[i] * b[i]
        target[index[0]] += curvature
        return
    for i in range(len(index)):
        target[index[i]] -= second[i] * a[i] * b[i]


@routine
def subtract_mix(out: Floats, table: Floats, columns: Integers, lo: int, shares: Floats) -> None:
    """out -= sum_k shares[k] * table[columns[k], lo:], four columns at a time."""
    whole = len(columns) // 4 * 4
    for k in range(0, whole, 4):
        a, b, c, d = (
            table[columns[k], lo:],
            table[columns[k + 1], lo:],
            table[columns[k + 2], lo:],
            table[columns[k + 3], lo:],
        )
        p, q, r, s = shares[k], shares[k + 1], shares[k + 2], shares[k + 3]
        for i in range(len(out)):
            out[i] -= p * a[i] + q * b[i] + r * c[i] + s * d[i]
    for k in range(whole, len(columns)):
        add_scaled(out, table[columns[k], lo:], -shares[k])


@routine
def add_products(target: Floats, table: Floats, columns: Integers, lo: int, weights: Floats, scale: float) -> None:
    """Add scale * X' diag(weights) X to the lower triangle of `target`, where X' is table[columns, lo:].

    Tiles of four by four keep the loop busy with arithmetic rather than with loads. One past the edge repeats a column.
    """
    last = len(columns) - 1
    for j in range(0, len(columns), 4):
        a, b = table[columns[j], lo:], table[columns[min(j + 1, last)], lo:]
        c, d = table[columns[min(j + 2, last)], lo:], table[columns[min(j + 3, last)], lo:]
        for k in range(0, j + 1, 4):
            p, q = table[columns[k], lo:], table[columns[min(k + 1, last)], lo:]
            r, s = table[columns[min(k + 2, last)], lo:], table[columns[min(k + 3, last)], lo:]
            first = second = third = fourth = (0.0, 0.0, 0.0, 0.0)
            for i in range(len(weights)):
                row = weights[i] * p[i], weights[i] * q[i], weights[i] * r[i], weights[i] * s[i]
                first, second = _plus(first, a[i], row), _plus(second, b[i], row)
                third, fourth = _plus(third, c[i], row), _plus(fourth, d[i], row)
            tile = first, second, third, fourth
            for down in range(min(4, len(columns) - j)):
                for across in range(min(4, j + down + 1 - k)):
                    target[j + down, k + across] += scale * tile[down][across]


@routine
def _plus(sums: _Four, factor: float, row: _Four) -> _Four:
    return sums[0] + factor * row[0], sums[1] + factor * row[1], sums[2] + factor * row[2], sums[3] + factor * row[3]
