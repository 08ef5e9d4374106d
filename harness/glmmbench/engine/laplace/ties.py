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
    total = size = product = 0.0
    last = len(values) - 1
    for tie in range(len(values)):
        a, b = effects[0, tie], effects[1, tie]
        value = 0.5 * values[tie] if a == b else values[tie]
        first, second = value * u[a], value * u[b]
        total, size, product = total + first * u[b], size + abs(first * u[b]), product + second
        out[b] += scale * first
        if tie == last or effects[0, tie + 1] != a:  # a field's ties come in long runs, best summed in a register
            out[a] += scale * product
            product = 0.0
    return 2 * total, 2 * size
