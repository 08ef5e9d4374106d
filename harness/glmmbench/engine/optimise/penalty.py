"""Adds priors, and springs that hold reported values in place, to a likelihood objective."""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.log_prior import prior_density
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.optimise.newton import Objective, Point


class Spring(NamedTuple):
    """Adds (value - target)² / (2 give²). Wherever it comes to rest, the others are optimal for that value."""

    parameter: int
    target: float
    give: float


class Penalised:
    information_is_exact = False

    def __init__(
        self, likelihood: Objective, coordinates: Coordinates, priors: Floats, springs: tuple[Spring, ...] = ()
    ) -> None:
        self.likelihood, self.coordinates, self.priors, self.springs = likelihood, coordinates, priors, springs
        self.value_error = likelihood.value_error

    def penalty(self, values: Floats) -> tuple[float, Floats]:
        """The penalty and its slopes in the reported values."""
        density, slopes = prior_density(self.priors, values)
        value, slopes = -density, -slopes
        for parameter, target, give in self.springs:
            stretch = (values[parameter] - target) / give
            value += stretch**2 / 2
            slopes[parameter] += stretch / give
        return value, slopes

    def evaluate(self, x: Floats, near: Point | None, tolerance: float) -> Point:
        values, jacobian = self.coordinates.to_values(x)
        value, slopes = self.penalty(values)
        point = self.likelihood.evaluate(x, near, tolerance)
        if not np.isfinite(value + point.value):
            return point._replace(value=np.inf)
        nudge = -1e-6 * np.where(values == 0, -1.0, values)  # towards 0, which stays inside a correlation's range
        curvatures = np.maximum((self.penalty(values + nudge)[1] - slopes) / nudge, 0.0)
        information = point.information + jacobian.T @ (curvatures[:, None] * jacobian)
        gradient = point.gradient + slopes @ jacobian
        return Point(x, _if_finite(point.value + value, information + gradient), gradient, information, point.state)

    def survey(self, points: Floats, near: Point) -> tuple[Floats, Point]:
        gradients, centre = self.likelihood.survey(points, near)
        value = 0.0
        for x, gradient in zip(points, gradients, strict=True):
            values, jacobian = self.coordinates.to_values(x)
            value, slopes = self.penalty(values)
            gradient += slopes @ jacobian
        return gradients, centre._replace(value=_if_finite(centre.value + value, gradients), gradient=gradients[-1])


def _if_finite(value: float, derivatives: Floats) -> float:
    return value if np.isfinite(derivatives.sum()) else np.inf
