"""A Gaussian likelihood is quadratic in the coefficients, so one pass over the rows serves any values of them."""

from collections.abc import Callable

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.judge.referee.coordinates import Coordinates
from glmmbench.judge.referee.expansion import Expansion, expand_likelihood


class Linear:
    """`in_coefficients` gives the value at a point, with the coefficients' slope and information."""

    def __init__(self, coordinates: Coordinates, in_coefficients: Callable[[Floats], Expansion]) -> None:
        self._coordinates, self._in_coefficients = coordinates, in_coefficients
        self._last: Expansion | None = None

    def value(self, point: Floats) -> float:
        return self._at(point).value

    def expand(self, point: Floats, guide: Floats | None, in_part: bool = False) -> Expansion:
        def evaluate(moved: Floats) -> tuple[float, Floats]:
            found = self._at(moved)
            return found.value, found.gradient

        return self._at(point) if in_part else expand_likelihood(evaluate, self._coordinates, point, guide, False)

    def _at(self, point: Floats) -> Expansion:
        variances, last = slice(self._coordinates.coefficients, None), self._last
        if not (last and np.isfinite(last.value) and np.array_equal(point[variances], last.point[variances])):
            last = self._last = self._in_coefficients(point)
        return last.moved_to(point)
