"""The Laplace log-likelihood, for the methods that aim at it and the models that quadrature cannot reach.

The engine evaluates it at a point, unless levels depend on each other and are few. The optimum and the standard errors
are found here, by differences.
"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.laplace.fit import LaplaceEvaluator
from glmmbench.judge.referee.coordinates import Coordinates
from glmmbench.judge.referee.dense import DenseLaplace, is_within_reach
from glmmbench.judge.referee.expansion import Expansion, expand_likelihood, in_coordinates
from glmmbench.judge.referee.linear import Linear
from glmmbench.judge.referee.objective import Likelihood


def laplace_likelihood(coordinates: Coordinates) -> Likelihood:
    laplace = _Laplace(coordinates)
    return Linear(coordinates, laplace.in_coefficients) if coordinates.model.family.is_linear else laplace


class _ByEngine:
    def __init__(self, coordinates: Coordinates) -> None:
        self._engine, count = LaplaceEvaluator(coordinates.model), coordinates.coefficients
        self._evaluate, self._to_user = in_coordinates(self._engine, coordinates), coordinates.colouring[:count, :count]

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        return self._evaluate(point)

    def linear_information(self) -> Floats:
        return self._to_user.T @ self._engine.linear_information() @ self._to_user


class _Laplace:
    def __init__(self, coordinates: Coordinates) -> None:
        self._coordinates, model = coordinates, coordinates.model
        is_own = model.layout.is_dependent and is_within_reach(model)
        self._evaluate = DenseLaplace(coordinates) if is_own else _ByEngine(coordinates)

    def value(self, point: Floats) -> float:
        return float(self._evaluate(point)[0])

    def expand(self, point: Floats, guide: Floats | None, in_part: bool = False) -> Expansion:
        return expand_likelihood(self._evaluate, self._coordinates, point, guide, in_part)

    def in_coefficients(self, point: Floats) -> Expansion:
        """For a Gaussian response."""
        size, count = len(point), self._coordinates.coefficients
        gradient, information = np.zeros(size), np.zeros((size, size))
        value, gradient[:count] = self._evaluate(point)
        if np.isfinite(value):
            information[:count, :count] = self._evaluate.linear_information()
        return Expansion(point, value, gradient, information, np.zeros(size, bool))
