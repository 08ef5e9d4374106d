"""The rows that the model explains worst."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from glmmbench.analysis.checks.check import Check
from glmmbench.analysis.remedies import Remedy, other_spreads
from glmmbench.analysis.residuals import LEVEL, Residuals
from glmmbench.analysis.weighting import observation_count
from glmmbench.arrays import Floats
from glmmbench.engine.rows.derivatives import log_density
from glmmbench.model.distribution import Distribution
from glmmbench.model.parameters import POSITIVE, Support

_LOG_RANGE, _LARGEST_LOGIT = 300.0, 35.0
MOST_MISTAKES = 3
"""More rows than this are not taken for mistakes in the records."""
CANDIDATES = 25
"""From each end. Tails are summed for these rows only."""


def tail_probability(residuals: Residuals, row: int) -> float:
    """The chance of a response as far out as this row's, on its side of the fitted mean."""
    estimate = residuals.estimate
    own, y = residuals.distribution.take([row]), estimate.model.y[row]
    family, trials = own.family, own.trials[0]
    if family.response.has_units:
        mean, variance = own.moments()
        return float(ndtr(-abs(y - mean[0]) / variance[0] ** 0.5))
    if family.response.is_density:
        return _continuous_tail(own, y, -1 if y < own.moments()[0][0] else 1)
    end = 0 if estimate.pearson[row] < 0 else trials if family.response.has_trials else 1000 * (y + 100)
    # Every count near both ends, and ever wider steps between them, summed by the trapezoid rule.
    steps = np.geomspace(1, abs(end - y) + 1, 600).round() - 1
    counts = np.unique([y + np.sign(end - y) * steps, end - np.sign(end - y) * steps])
    mass = np.exp(log_density(own, counts))
    return float(min(1, np.trapezoid(mass, counts) + (mass[0] + mass[-1]) / 2))


def _continuous_tail(row: Distribution, y: float, side: int) -> float:
    """For an amount or a share: the density, integrated on the log or logit scale, and the chance of the end itself."""
    kind = row.family.response
    support = Support(0.0, 1.0) if kind.is_share else POSITIVE
    end = support.lower if side < 0 else support.upper
    is_possible = end == 0 or (end == 1 and not kind.stays_below_one)
    chance = float(np.nan_to_num(np.exp(log_density(row, np.array([end]))[0]))) if is_possible else 0.0
    if y == end:
        return chance
    start = support.free(y)
    reach = _LOG_RANGE if side < 0 else np.log(1000) if end > 1 else max(_LARGEST_LOGIT - start, 1e-3)
    free = start + side * np.append(0.0, np.geomspace(1e-5, reach, 600))
    values = support.value(free)
    density = np.nan_to_num(np.exp(log_density(row, values))) * support.slope(values)
    return min(1.0, chance + abs(float(np.trapezoid(density, free))))


@dataclass(frozen=True)
class Outliers(Check):
    positions: NDArray[np.intp]
    """Among the model's rows, from the largest residual down. The other arrays go with it."""
    pearson: Floats
    chances: Floats
    extreme: NDArray[np.bool_]


def outlier_check(residuals: Residuals) -> Outliers:
    estimate, model = residuals.estimate, residuals.estimate.model
    pearson = estimate.pearson
    if model.family.quasi:
        pearson = pearson / estimate.dispersion_statistic**0.5
    edge = min(CANDIDATES, model.nobs) - 1
    ends = np.union1d(*(np.argpartition(side * pearson, edge)[: edge + 1] for side in (1, -1)))
    candidates = ends[np.argsort(-np.abs(pearson[ends]), kind="stable")]
    chances = np.array([tail_probability(residuals, row) for row in candidates])
    extreme = 2 * observation_count(model) * chances < LEVEL
    remedies = other_spreads(model)
    if extreme.sum() <= MOST_MISTAKES and not residuals.private:
        remedies.insert(0, replace(Remedy.of(model), without_rows=tuple(model.rows[candidates[extreme]].tolist())))
    passed = None if model.family.quasi else not extreme.any()
    return Outliers(passed, candidates, pearson[candidates], chances, extreme, proposed=remedies)
