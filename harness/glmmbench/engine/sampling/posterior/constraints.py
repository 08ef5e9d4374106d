"""The scales without limits on which samplers move, and the Jacobians that keep the priors as they were stated.

A parameter with one limit is exp of its free value, and one with two is logistic. A term's correlations are held as
partial correlations, which can each take any value in (-1, 1); under an LKJ prior they are independent betas.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import routine
from glmmbench.compiled.vector_math import exp, logistic
from glmmbench.engine.log_prior import prior_table, without_limits
from glmmbench.model.model import Model
from glmmbench.model.parts import Prior
from glmmbench.model.priors.stated import jacobians, proportional_to

_LIMITS = np.dtype([("lower", float), ("upper", float), ("power", float)])


class Scales(NamedTuple):
    limits: NDArray[np.void]
    """For each parameter. The power is that of the Jacobian, and is above 1 where it holds an LKJ prior."""
    priors: tuple[Prior, ...]
    """A density for the parameters as reported, correlations aside."""


def scales_of(model: Model) -> Scales:
    limits = np.array([(-np.inf, np.inf, 1.0)] * len(model.parameters), _LIMITS)
    limits["lower"][model.layout.zi.stop :] = 0.0
    stated = [prior for prior in model.sampling_priors if prior.applies_to != "ranef_cor"]
    lower, limits["upper"] = without_limits(prior_table(stated), len(limits))[1:]
    limits["lower"] = np.maximum(limits["lower"], lower)
    lkj = {prior.parameters[0]: prior.arguments[0] for prior in model.sampling_priors if prior.distribution == "lkj"}
    for term, _, parameters in model.layout.blocks:
        width = len(term.columns)
        first = parameters.start + width
        for index, (column, _) in enumerate(term.structure.pairs, first):
            limits[index] = -1.0, 1.0, lkj.get(first, 1.0) + (width - 2 - column) / 2
    return Scales(limits, (*stated, *jacobians(stated)))


def priors_of_free_values(model: Model, scales: Scales) -> tuple[Prior, ...]:
    """Priors whose MAP is about the mode on the free scales, where no SD is 0 and no correlation is ±1."""
    priors = list(scales.priors)
    correlations: set[int] = set()
    for term, _, parameters in model.layout.blocks:
        if indices := tuple(range(parameters.start + len(term.columns), parameters.stop)):
            priors.append(Prior("ranef_cor", indices, "lkj", (1 + scales.limits["power"][indices[-1]],)))
            correlations.update(indices)
    for index in range(model.layout.zi.stop, len(model.parameters)):
        if index not in correlations:
            priors.append(proportional_to(index))
    return tuple(priors)


@routine
def constrain(free: float, low: float, high: float) -> tuple[float, float, float, float]:
    """The value, its slope in `free`, and the log of that slope (less a constant) with its own slope."""
    if low > -np.inf and high < np.inf:
        p, q, tail = logistic(free)
        return low + (high - low) * p, (high - low) * p * q, -abs(free) - 2.0 * tail, q - p
    if low > -np.inf or high < np.inf:
        gap = exp(free) if low > -np.inf else -exp(free)
        return (low if low > -np.inf else high) + gap, gap, free, 1.0
    return free, 1.0, 0.0, 0.0


def moved_inside(value: float, low: float, high: float) -> float:
    """`value`, or a point a little way inside the limit that it lies on or past."""
    step = 0.05 * min(high - low, 1.0)
    if low > -np.inf and not value > low + 1e-9 * abs(low) + 1e-100:
        return low + step
    return high - step if high < np.inf and not value < high - 1e-9 * abs(high) - 1e-100 else value


def unconstrain(value: float, low: float, high: float) -> tuple[float, float]:
    """The free value and the slope of `value` in it."""
    if low > -np.inf and high < np.inf:
        return float(np.log((value - low) / (high - value))), (value - low) * (high - value) / (high - low)
    if low > -np.inf or high < np.inf:
        gap = value - (low if low > -np.inf else high)
        return float(np.log(abs(gap))), gap
    return value, 1.0


def correlation_root(partials: Floats, pairs: list[tuple[int, int]], width: int) -> Floats:
    """The lower Cholesky factor of a correlation matrix, from partial correlations on the last axis."""
    root = np.zeros((*partials.shape[:-1], width, width))
    root[..., range(width), range(width)] = 1.0
    for index, (column, row) in enumerate(pairs):
        root[..., row, column] = partials[..., index] * root[..., row, row]
        root[..., row, row] *= np.sqrt(1 - partials[..., index] ** 2)
    return root


def with_correlations(model: Model, values: Floats) -> Floats:
    """Turn the partial correlations on the last axis into correlations, in place."""
    for term, _, parameters in model.layout.blocks:
        if (width := len(term.columns)) > 2:
            partials = values[..., parameters.start + width : parameters.stop]
            root = correlation_root(partials, term.structure.pairs, width)
            partials[:] = (root @ np.swapaxes(root, -1, -2))[..., *np.triu_indices(width, 1)]
    return values


def with_partial_correlations(model: Model, values: Floats) -> Floats:
    """The inverse of `with_correlations`, for one vector, also in place."""
    for term, _, parameters in model.layout.blocks:
        if (width := len(term.columns)) > 2:
            correlations = values[parameters.start + width : parameters.stop]
            matrix = term.structure.covariance(np.concatenate([np.ones(width), (1 - 1e-12) * correlations]))
            root = np.linalg.cholesky(matrix)
            correlations[:] = [
                root[row, column] / np.linalg.norm(root[row, column:]) for column, row in term.structure.pairs
            ]
    return values
