"""The head as one panel, where each level of the largest factor meets much of the rest, as subjects meet items.

Its columns are untied and stored in full, so they are a matrix as they lie, whose first row holds the pivots.
"""

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.addresses import address_of
from glmmbench.compiled.jit import kernel
from glmmbench.compiled.lapack import NEITHER, SECOND, lapack_for, multiply
from glmmbench.compiled.vectors import add_scaled, dot, set_scaled
from glmmbench.engine.laplace.panels import Panels, no_panels
from glmmbench.engine.laplace.pattern import Pattern


def strip_for(pattern: Pattern, values: Floats) -> Panels:
    head, starts = pattern.head, pattern.starts
    arguments = no_panels(), 0, starts, values
    return no_panels()._replace(
        bounds=np.array([(0, head, 0)]),
        decompose=address_of(_decompose, *arguments),
        invert=address_of(_invert, *arguments, values),
        lapack=lapack_for(),
        sides=np.empty((1, starts[head])),
        square=np.empty(starts[1] ** 2),
    )


@kernel
def _decompose(panels: Panels, panel: int, starts: Integers, values: Floats) -> float:
    head, size, entries = panels.bounds[panel, 1], starts[1], panels.sides[0]
    set_scaled(entries, values, 1.0)
    for first in range(0, head * size, size):
        set_scaled(values[first + 1 : first + size], entries[first + 1 :], 1.0 / entries[first])
    multiply(panels.lapack, entries, values, panels.square, (size, size, head), SECOND)
    for b in range(1, size):
        diagonal = starts[head + b - 1]
        add_scaled(values[diagonal : diagonal + size - b], panels.square[b * size + b :], -1.0)
    return 0.0


@kernel
def _invert(panels: Panels, panel: int, starts: Integers, values: Floats, inverse: Floats) -> float:
    head, size, known = panels.bounds[panel, 1], starts[1], panels.square
    for b in range(size):
        for a in range(b, size):
            known[b * size + a] = known[a * size + b] = -inverse[starts[head + b - 1] + a - b] if b else 0.0
    multiply(panels.lapack, known, values, inverse, (size, head, size), NEITHER)
    for first in range(0, head * size, size):
        inverse[first] = 1.0 / values[first] - dot(inverse[first + 1 : first + size], values[first + 1 :])
    return 0.0
