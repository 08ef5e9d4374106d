"""The rows that the model explains worst."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from glmmbench.analysis.checks.check import Check
from glmmbench.analysis.remedies import Remedy, other_spreads
from glmmbench.analysis.residuals import LEVEL, Residuals
from glmmbench.arrays import Floats
from glmmbench.engine.rows.derivatives import log_density

MOST_MISTAKES = 3
"""More rows than this are not taken for mistakes in the records."""
CANDIDATES = 25
"""From each end. Tails are summed for these rows only."""


def tail_probability(residuals: Residuals, row: int) -> float:
    """The chance of a response as far out as this row's, on its side of the fitted mean."""
    estimate = residuals.estimate
    own, y = residuals.distribution.take([row]), estimate.model.y[row]
    family, trials = own.family, own.trials[0]
    if family.is_linear:
        mean, variance = own.moments()
        return float(ndtr(-abs(y - mean[0]) / variance[0] ** 0.5))
    end = 0 if estimate.pearson[row] < 0 else trials if family.response.has_trials else 1000 * (y + 100)
    # Every count near both ends, and ever wider steps between them, summed by the trapezoid rule.
    steps = np.geomspace(1, abs(end - y) + 1, 600).round() - 1
    counts = np.unique([y + np.sign(end - y) * steps, end - np.sign(end - y) * steps])
    mass = np.exp(log_density(own, counts))
    return float(min(1, np.trapezoid(mass, counts) + (mass[0] + mass[-1]) / 2))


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
    extreme = 2 * model.nobs * chances < LEVEL
    remedies = other_spreads(model)
    if extreme.sum() <= MOST_MISTAKES and not residuals.private:
        remedies.insert(0, replace(Remedy.of(model), without_rows=tuple(model.rows[candidates[extreme]].tolist())))
    passed = None if model.family.quasi else not extreme.any()
    return Outliers(passed, candidates, pearson[candidates], chances, extreme, proposed=remedies)
