"""The effects' precision Q = I + T, where T is a list of ties between two effects. Independent levels have none."""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices
from glmmbench.compiled.jit import kernel, routine

NO_TIES = np.zeros((2, 0), np.uint32)


class Ties(NamedTuple):
    effects: Indices
    """Two by ties, in either order."""
    places: Indices
    """Where a solver keeps each one's entry of H, and of its inverse."""
    values: Floats


@routine
def add_to_hessian(ties: Ties, hessian: Floats) -> None:
    for tie in range(len(ties.values)):
        hessian[ties.places[tie]] += ties.values[tie]


@kernel
def add_tied(effects: Indices, values: Floats, u: Floats, scale: float, out: Floats) -> tuple[float, float]:
    """out += scale T u. Gives u'T u, and the sum of its terms' sizes, which sets its rounding error."""
    total = size = 0.0
    firsts, seconds, tie, count = effects[0], effects[1], np.uint64(0), np.uint64(len(values))
    while tie < count:  # a field's ties come in long runs of one first effect, whose sums are kept in registers
        a, product, sizes = firsts[tie], 0.0, 0.0
        scaled = scale * u[a]
        while tie < count and firsts[tie] == a:
            b = seconds[tie]
            value = 0.5 * values[tie] if a == b else values[tie]
            term = value * u[b]
            out[b] += value * scaled
            product, sizes, tie = product + term, sizes + abs(term), tie + np.uint64(1)
        out[a] += scale * product
        total, size = total + 2 * product * u[a], size + 2 * sizes * abs(u[a])
    return total, size
