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
    for tie in range(len(values)):
        a, b, value = effects[0, tie], effects[1, tie], values[tie]
        out[a] += scale * value * u[b]
        if a != b:
            out[b] += scale * value * u[a]
        term = (1.0 if a == b else 2.0) * value * u[a] * u[b]
        total, size = total + term, size + abs(term)
    return total, size
