"""The change of variable from scores to random effects, which removes the funnel of a small SD.

If an effect has the prior normal(m, s²), and its rows' log-likelihood is about r u - w u² / 2, then its posterior is
about that of u = m + s b with

    b = s (r - w m) q + z sqrt(q),    q = 1 / (1 + w s²),    z standard normal,

whatever s is: the non-centred form where the data are weak, and the centred form where they are strong.

m is 0 unless the term is nested in another. Then m is the parent's effect, which u includes, and with u integrated out
the parent's w and r gain w q and r q. Terms with several columns are in `correlated`.
"""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.jit import routine
from glmmbench.compiled.vector_math import log
from glmmbench.compiled.vectors import add_scaled

X, B, SPREAD, SLOPES, W, R, BY_W, BY_R = range(8)
"""The working lines, each as long as a point. X holds the scores, SPREAD is sqrt(q), and the BY lines are slopes."""
LINES = BY_R + 1
PARAMETER, SLOT, LEVELS, WIDTH = range(4)


class Effects(NamedTuple):
    single: Integers
    """For each term of one column, children before parents: its first PARAMETER and SLOT, its LEVELS and its WIDTH."""
    correlated: Integers
    """The same for the other terms."""
    r: Floats
    w: Floats
    """What comes straight from the rows, by slot. Line c of `w` pairs each slot with column c of its term and level."""
    parents: Indices
    """For each slot, the slot of the effect that it is nested in; 0 if there is none."""


@routine
def place_effects(effects: Effects, values: Floats, lines: Floats) -> float:
    """From scores to effects. Gives their log prior density with the Jacobian. Lines from SLOPES on must be 0."""
    terms, parents, result = effects.single, effects.parents, 0.0
    z, b, spread, w, r = lines[X], lines[B], lines[SPREAD], lines[W], lines[R]
    add_scaled(w, effects.w[0], 1.0)
    add_scaled(r, effects.r, 1.0)
    for term in range(len(terms)):
        first, s = np.uint64(terms[term, SLOT]), values[terms[term, PARAMETER]]
        last = first + np.uint64(terms[term, LEVELS])
        for j in range(first, last):
            spread[j] = 1.0 / np.sqrt(1.0 + w[j] * s * s)
            result += log(spread[j])
        if parents[first]:
            for j in range(first, last):
                w[parents[j]] += w[j] * spread[j] * spread[j]
                r[parents[j]] += r[j] * spread[j] * spread[j]
    for term in range(len(terms) - 1, -1, -1):
        first, s = np.uint64(terms[term, SLOT]), values[terms[term, PARAMETER]]
        for j in range(first, first + np.uint64(terms[term, LEVELS])):
            mean = values[parents[j]] if parents[j] else 0.0
            b[j] = (s * (r[j] - w[j] * mean) * spread[j] + z[j]) * spread[j]
            values[j] = mean + s * b[j]
            result -= 0.5 * b[j] * b[j]
    return result


@routine
def pull_back_effects(effects: Effects, values: Floats, lines: Floats) -> None:
    """The reverse of `place_effects`: from SLOPES in the effects to SLOPES in the scores and the SDs."""
    terms, parents, slopes, by_w, by_r = effects.single, effects.parents, lines[SLOPES], lines[BY_W], lines[BY_R]
    z, b, spread, w, r = lines[X], lines[B], lines[SPREAD], lines[W], lines[R]
    for term in range(len(terms)):
        first, s, by_s = np.uint64(terms[term, SLOT]), values[terms[term, PARAMETER]], 0.0
        for j in range(first, first + np.uint64(terms[term, LEVELS])):
            q, mean, by_b = spread[j] * spread[j], values[j] - s * b[j], s * slopes[j] - b[j]
            pull = (r[j] - w[j] * mean) * q
            by_product = -0.5 * q * (1.0 + by_b * (2.0 * s * pull + z[j] * spread[j]))  # in w s², through q
            by_s += slopes[j] * b[j] + by_b * pull + 2.0 * w[j] * s * by_product
            if parents[j]:
                slopes[parents[j]] += slopes[j] - by_b * s * q * w[j]
            by_r[j], by_w[j] = by_b * s * q, s * s * by_product - by_b * s * q * mean
            slopes[j] = by_b * spread[j]
        slopes[terms[term, PARAMETER]] += by_s
    for term in range(len(terms) - 1, -1, -1):
        first, s, by_s = np.uint64(terms[term, SLOT]), values[terms[term, PARAMETER]], 0.0
        if parents[first]:
            for j in range(first, first + np.uint64(terms[term, LEVELS])):
                parent, q = parents[j], spread[j] * spread[j]
                by_product = -q * q * (by_w[parent] * w[j] + by_r[parent] * r[j])
                by_w[j] += by_w[parent] * q + by_product * s * s
                by_r[j] += by_r[parent] * q
                by_s += 2.0 * w[j] * s * by_product
            slopes[terms[term, PARAMETER]] += by_s
