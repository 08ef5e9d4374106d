"""Degrees of freedom from how far the restricted likelihood lets a coefficient's variance rise.

Satterthwaite's come from slope and curvature at the optimum. Where an SD is small and the groups are unequal, a
variance rises steeply at first and then hardly at all, so they come out far too few. An estimated variance with df
degrees of freedom loses df (log r + 1/r - 1) / 2 in log-likelihood at r times its size, and one point uphill solves
that for df. It does so for an SD of 0 too, which Satterthwaite's would take as known.
"""

import math
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract.freedom import Freedom
from glmmbench.engine.restricted.adjustment import Adjuster, Adjustment

_PLENTY = 30  # degrees of freedom, past which more would hardly move a test
_LEAST_GROWTH = 1e-3
_LIFT = 0.5  # of a step in `lifts`: more makes tests cautious in equal groups, and less bold in unequal ones
_ERRORS, _SCALES = 3.0, 4.0  # the step is so many standard errors, or of a parameter's scales if that is shorter


class Summit(NamedTuple):
    """The restricted optimum."""

    near: Adjustment
    """The last point evaluated."""
    x: Floats
    value: float
    covariance: Floats
    spreads: Floats
    """One standard error in x along each of the variance parameters' independent directions, as in `Freedom`."""
    others: Floats
    """The covariance in x of the other parameters, if those are known."""
    lifts: list[Floats]
    """For each SD that is 0 here, and so has no slope, the step in x to the noise in one group's mean."""


def by_secants(freedom: Freedom, adjuster: Adjuster, summit: Summit, to_user: Floats) -> Freedom:
    """Takes the direction that matters most to the coefficient with the fewest df, and then those that are left."""
    changes, left = freedom.changes, np.eye(len(freedom.changes))
    variances = np.where(freedom.covariance.diagonal() > 0, freedom.covariance.diagonal(), np.inf)
    for _ in range(len(changes)):
        doubts = left.dot(changes.diagonal(axis1=1, axis2=2)) / variances
        worst = int(np.square(doubts).sum(axis=0).argmax())
        if not (doubt := float(np.linalg.norm(doubts[:, worst]))) > math.sqrt(2 / _PLENTY):
            break
        direction = doubts[:, worst] / doubt
        left = left - np.outer(direction, direction)
        step = direction.dot(summit.spreads)
        across = summit.spreads - np.outer(direction, step)
        reach = np.abs(step[adjuster.varied] / adjuster.scales(summit.near)).max()
        gain, rise = _uphill(adjuster, summit, step * min(_ERRORS, _SCALES / reach), across, to_user)
        kept = min(_doubt(gain[worst, worst] / variances[worst], rise) / doubt, 1.0)
        changes = changes - (1 - kept) * np.multiply.outer(direction, np.tensordot(direction, changes, 1))
    for step in summit.lifts:
        gain, rise = _uphill(adjuster, summit, _LIFT * step, summit.spreads[:0], to_user)
        if (growth := (gain.diagonal() / variances).max()) > _LEAST_GROWTH:
            changes = np.concatenate([changes, [gain * min(_doubt(growth, rise) / growth, _LIFT**-2)]])
    return freedom._replace(changes=changes)


def _doubt(growth: float, rise: float) -> float:
    """The relative standard error, root of 2 / df, of a variance that loses `rise` in log-likelihood by this growth.

    A design that identifies a variance leaves it one degree of freedom, however flat sparse data make it look.
    """
    df = 2 * rise / (math.log1p(growth) - growth / (1 + growth)) if growth > _LEAST_GROWTH else 1.0
    return math.sqrt(2 / max(df, 1.0))


def _uphill(adjuster: Adjuster, summit: Summit, step: Floats, across: Floats, to_user: Floats) -> tuple[Floats, float]:
    """What the covariance and the objective gain by a step, once the rest and the directions `across` have followed."""
    there = adjuster.at(summit.x + step, summit.near.point)
    if not there.total < math.inf:
        return np.zeros((len(to_user), len(to_user))), 0.0
    pull = there.point.gradient - summit.near.point.gradient
    back = -summit.others.dot(there.point.gradient) - across.dot(pull).dot(across)
    settled = adjuster.at(there.point.x + back / max(1.0, np.abs(back).max()), there.point)
    there = settled if settled.total < there.total else there
    return to_user.dot(there.covariance - summit.covariance).dot(to_user.T), there.total - summit.value
