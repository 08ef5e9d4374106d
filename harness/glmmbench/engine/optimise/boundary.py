"""Finds the parameters whose optimum lies at a limit, and says in plain words what that means."""

import math
from bisect import bisect
from operator import mul

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.optimise.newton import Objective, Optimum
from glmmbench.engine.optimise.search import Search
from glmmbench.engine.optimise.stages import DECREMENT
from glmmbench.formula.columns import Columns
from glmmbench.model.model import Model

_FLAT = 1e-5  # curvature per squared unit of a linear predictor: a standard error above 300
_DOUBTFUL = 0.05  # between tied levels, rounding can give a flat parameter a curvature up to this
_SMALL_SIGMA = math.log(0.01)  # and any curvature to a sigma below this share of the response's spread
_UNFELT = 1e-4  # a change in the log-likelihood over a whole unit of a free scale
NEGLIGIBLE = 1e-5  # twice the log-likelihood that setting an entry of a covariance factor to 0 may cost


def vanished_entries(optimum: Optimum, coordinates: Coordinates) -> list[int]:
    """The entries of covariance factors that cannot be told from 0, in those columns whose diagonal cannot."""
    x, vanished = optimum.point.x.tolist(), []

    def is_negligible(index: int) -> bool:
        if not abs(x[index]) < 0.05:
            return False
        axes = optimum.axes[index].tolist()
        return x[index] ** 2 * abs(sum(map(mul, map(mul, axes, axes), optimum.curvatures.tolist()))) < NEGLIGIBLE

    for diagonal, *others in coordinates.factor_columns:
        if is_negligible(diagonal):
            vanished += [diagonal, *filter(is_negligible, others)]
    return vanished


def singular_parameters(model: Model, values: Floats, vanished: list[int]) -> list[int]:
    """The SDs at 0 and the correlations of every term whose covariance is singular."""
    found = []
    for term, _, place in model.layout.blocks:
        width = len(term.columns)
        if any(place.start <= index < place.start + width for index in vanished):
            found += [index for index in range(place.start, place.start + width) if values[index] == 0]
            found += range(place.start + width, place.stop)
    return found


def without_rounding(search: Search, optimum: Optimum) -> Optimum:
    """Of a model with ties. Near a limit, a parameter's line of the Hessian is rounding alone, and is set to 0."""
    if not (lost := [k for k in _doubtful(search.model, optimum) if _is_unfelt(search.objective(), optimum, k)]):
        return optimum
    hessian = (optimum.axes * optimum.curvatures) @ optimum.axes.T
    hessian[lost] = hessian[:, lost] = 0.0
    curvatures, axes = np.linalg.eigh(hessian)
    return optimum._replace(curvatures=curvatures, axes=axes)


def _doubtful(model: Model, optimum: Optimum) -> list[int]:
    """The parameters that may be so near a limit that their curvature is rounding."""
    curvatures, sigma = np.square(optimum.axes).dot(optimum.curvatures), model.layout.dispersion
    found = [k for k, each in enumerate(model.parameters) if each.role == "dependence" and curvatures[k] < _DOUBTFUL]
    is_small = sigma is not None and model.family.is_linear and optimum.point.x[sigma] < _SMALL_SIGMA
    return [*found, sigma] if sigma is not None and is_small else found


def _is_unfelt(objective: Objective, optimum: Optimum, index: int) -> bool:
    point, step = optimum.point, 1.0 * (np.arange(len(optimum.axes)) == index)
    centre, *sides = (objective.evaluate(point.x + side * step, point, 1e-8).value for side in (0, -1, 1))
    return any(abs(value - centre) < _UNFELT for value in sides)


def flat_directions(search: Search, optimum: Optimum, jacobian: Floats) -> tuple[list[int], list[int]]:
    """The Hessian's axes along which the likelihood is flat, and the parameters that move along them.

    An estimate that runs off to infinity leaves a curvature near the last decrement, times the square of the rate at
    which the axis moves the rows concerned. That rate is large when they are few.
    """
    curvatures, flat, moving = optimum.curvatures.tolist(), [], set()
    if not curvatures:
        return [], []
    model, objective, rounding = search.model, search.likelihood, 1e-14 * curvatures[-1]
    if not (low := bisect(curvatures, _FLAT + 20 * DECREMENT * model.nobs + rounding)):
        return [], []
    mean_unit = math.inf if model.family.is_linear else search.prepared.unit  # a linear mean never runs off
    parts = [
        (part.fixed, model.layout.fixed[name], mean_unit if name == "cond" else 1.0)
        for name, part in model.predictors.items()
    ]
    for axis in range(low):
        direction, rate = optimum.axes[:, axis], 1.0
        change = jacobian.dot(direction)
        for columns, place, unit in parts:
            by_row = columns @ change[place]
            rate = max(rate, by_row.max() / unit, -by_row.min() / unit)
        is_low = -1e-2 < curvatures[axis] < max(_FLAT, 20 * DECREMENT * rate**2) + rounding
        if is_low and not _is_bowl(objective, optimum, axis):
            flat.append(axis)
            shares = direction.tolist()
            for columns, place, unit in parts:
                shares[place] = [each / (unit * rate) for each in map(mul, change[place].tolist(), _ranges(columns))]
            moving.update([index for index, share in enumerate(shares) if abs(share) > 1e-2])
    return flat, sorted(moving)


def _is_bowl(objective: Objective, optimum: Optimum, axis: int) -> bool:
    """Whether a small curvature holds over a hundredth of a standard error, as none does on the way to infinity.

    A well-determined coefficient has one where a few far rows, which say nothing, set the scale of its column.
    """
    curvature, direction, point = optimum.curvatures[axis], optimum.axes[:, axis], optimum.point
    if not curvature > 1e-14 * optimum.curvatures[-1]:
        return False
    for step in (0.01 * curvature**-0.5, -0.01 * curvature**-0.5):
        moved = objective.evaluate(point.x + step * direction, point, 1e-8)
        if not (moved.value < np.inf and 0.8 < (moved.gradient - point.gradient) @ direction / step / curvature < 1.25):
            return False
    return True


def _ranges(columns: Columns) -> list[float]:
    return [highest - lowest or abs(highest) for highest, lowest in columns.extremes.T.tolist()]
