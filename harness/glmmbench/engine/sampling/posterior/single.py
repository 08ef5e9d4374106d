"""The change of variable from standardised effects z to random effects, which removes the funnel of a small SD.

If an effect has the prior normal(m, s²), and its rows' log-likelihood is about r u - w u² / 2, then its posterior is
about that of u = m + s b with

    b = s (r - w m) q + z sqrt(q),    q = 1 / (1 + w s²),    z standard normal,

whatever s is: the non-centred form where the data are weak, and the centred form where they are strong.

m is 0 unless the term is nested in another. Then m is the parent's effect, which u includes, and with u integrated out
the parent's w and r gain w q and r q. Terms with several columns are in `correlated`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats, Indices
from glmmbench.compiled.jit import inlined
from glmmbench.compiled.vector_math import log
from glmmbench.compiled.vectors import set_scaled

TERM = np.dtype([(name, np.int64) for name in ("parameter", "effect", "levels", "width")])
"""A random term: the indices of its first parameter and of its first effect among the unknowns, and its size."""


class Effects(NamedTuple):
    single: NDArray[np.void]
    """The terms of one column, children before parents."""
    correlated: NDArray[np.void]
    r: Floats
    w: Floats
    """What comes straight from the rows. `w[c]` pairs each effect with that of column c in its term and level."""
    parents: Indices
    """For each unknown, the effect that it is nested in; 0 if there is none."""


class SingleWork(NamedTuple):
    """One number for each unknown. `w` and `r` include the children's, and `by_w` and `by_r` are the slopes in them."""

    b: Floats
    root_q: Floats
    w: Floats
    r: Floats
    by_w: Floats
    by_r: Floats


@inlined
def set_single(effects: Effects, z: Floats, values: Floats, work: SingleWork) -> float:
    """From z to the effects in `values`. Gives their log prior density with the Jacobian."""
    terms, parents, result = effects.single, effects.parents, 0.0
    b, root_q, w, r, _, _ = work
    set_scaled(w, effects.w[0], 1.0)
    set_scaled(r, effects.r, 1.0)
    for term in terms:
        first, s = np.uint64(term.effect), values[term.parameter]
        last = first + np.uint64(term.levels)
        for j in range(first, last):
            root_q[j] = 1.0 / np.sqrt(1.0 + w[j] * s * s)
            result += log(root_q[j])
        if parents[first]:
            for j in range(first, last):
                w[parents[j]] += w[j] * root_q[j] * root_q[j]
                r[parents[j]] += r[j] * root_q[j] * root_q[j]
    for term in terms[::-1]:
        first, s = np.uint64(term.effect), values[term.parameter]
        for j in range(first, first + np.uint64(term.levels)):
            mean = values[parents[j]] if parents[j] else 0.0
            b[j] = (s * (r[j] - w[j] * mean) * root_q[j] + z[j]) * root_q[j]
            values[j] = mean + s * b[j]
            result -= 0.5 * b[j] * b[j]
    return result


@inlined
def differentiate_single(effects: Effects, z: Floats, values: Floats, slopes: Floats, work: SingleWork) -> None:
    """The reverse of `set_single`: from the slopes in the effects to those in z and in the SDs."""
    terms, parents = effects.single, effects.parents
    b, root_q, w, r, by_w, by_r = work
    for term in terms:
        first, s, by_s = np.uint64(term.effect), values[term.parameter], 0.0
        for j in range(first, first + np.uint64(term.levels)):
            q, mean, by_b = root_q[j] * root_q[j], values[j] - s * b[j], s * slopes[j] - b[j]
            shift = (r[j] - w[j] * mean) * q
            by_product = -0.5 * q * (1.0 + by_b * (2.0 * s * shift + z[j] * root_q[j]))  # in w s², through q
            by_s += slopes[j] * b[j] + by_b * shift + 2.0 * w[j] * s * by_product
            if parents[j]:
                slopes[parents[j]] += slopes[j] - by_b * s * q * w[j]
            by_r[j], by_w[j] = by_b * s * q, s * s * by_product - by_b * s * q * mean
            slopes[j] = by_b * root_q[j]
        slopes[term.parameter] += by_s
    for term in terms[::-1]:
        first, s, by_s = np.uint64(term.effect), values[term.parameter], 0.0
        if parents[first]:
            for j in range(first, first + np.uint64(term.levels)):
                parent, q = parents[j], root_q[j] * root_q[j]
                by_product = -q * q * (by_w[parent] * w[j] + by_r[parent] * r[j])
                by_w[j] += by_w[parent] * q + by_product * s * s
                by_r[j] += by_r[parent] * q
                by_s += 2.0 * w[j] * s * by_product
            slopes[term.parameter] += by_s
