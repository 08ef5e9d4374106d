"""Builds the posterior that `density.evaluate` computes, and its first geometry, around a Laplace fit."""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Fit
from glmmbench.engine.log_prior import prior_table
from glmmbench.engine.sampling.posterior.constraints import (
    Scales,
    moved_inside,
    scales_of,
    unconstrain,
    with_partial_correlations,
)
from glmmbench.engine.sampling.posterior.density import (
    GRADIENT,
    POSITION,
    Geometry,
    Target,
    Workspace,
    evaluate,
    linked,
    workspace_for,
)
from glmmbench.engine.sampling.posterior.joint import Joint
from glmmbench.engine.sampling.posterior.observations import for_gradients
from glmmbench.engine.sampling.posterior.pseudo_data import describe_effects
from glmmbench.engine.sampling.posterior.warps import straight
from glmmbench.model.model import Model

_WIDEST_FREE_SD = 1.5
_NUDGE = 1e-3


class Approximation(NamedTuple):
    target: Target
    geometry: Geometry
    joint: Joint | None

    def workspace(self) -> Workspace:
        """For one chain, and for as long as this object lasts."""
        work = workspace_for(self.target)
        return self.joint.serving(work) if self.joint else work


def approximate_posterior(guide: Fit) -> Approximation:
    """The exact posterior, and the coordinates in which the Laplace approximation to it is a standard normal."""
    model, scales = guide.model, scales_of(guide.model)
    rows, effects, triangle, effect_scales = describe_effects(model, guide)
    origin, sds, correlation = _free_normal(model, scales, guide)
    if joint := Joint(guide, rows) if model.layout.is_dependent else None:
        own = joint.coefficients  # it makes them from standard normals
        origin[own], sds[own], correlation[own], correlation[:, own] = 0.0, 1.0, 0.0, 0.0
        correlation[own, own] = 1.0
    count, size = len(origin), len(effect_scales)
    fixed = np.array([parameter.role == "coefficient" for parameter in model.parameters])

    # A warp acts on what a coefficient adds to those before it, which for a factor's level is about its own logit.
    root = np.eye(count)
    for part in model.layout.fixed.values():
        root[part, part] = np.linalg.cholesky(correlation[part, part])
    mixing = np.zeros((count, size))
    mixing[:, :count] = root.T * sds
    target = Target(for_gradients(rows), effects, triangle, scales.limits, prior_table(scales.priors), origin, mixing)
    geometry = Geometry(np.zeros(size), np.eye(count, size), effect_scales, straight(count))
    geometry.scales[:count] = 0.0
    found = Approximation(linked(target, geometry), geometry, joint)
    shifts = _shifts_of_effects(found)
    mixing[fixed, count:] = shifts[fixed]

    # Factored from the last parameter, so that the axes of the fixed effects leave the SDs where they are.
    axes = np.linalg.solve(root, np.linalg.cholesky(correlation[::-1, ::-1])[::-1, ::-1]).T
    geometry.axes[:] = np.hstack([axes, axes[:, ~fixed] @ shifts[~fixed]])
    return found


def _free_normal(model: Model, scales: Scales, guide: Fit) -> tuple[Floats, Floats, Floats]:
    """The guide's estimates on the free scales, and their covariance as SDs and correlations."""
    assert guide.estimates is not None
    values = with_partial_correlations(model, guide.estimates.copy())
    limits = np.column_stack([scales.limits["lower"], scales.limits["upper"]])
    centre, slopes = np.array(
        [unconstrain(moved_inside(value, *limit), *limit) for value, limit in zip(values, limits, strict=True)]
    ).T
    covariance = np.full((len(values),) * 2, np.nan) if guide.covariance is None else guide.covariance
    with np.errstate(divide="ignore", invalid="ignore"):
        sds = np.sqrt(np.diag(covariance))
        correlation = np.nan_to_num(covariance / np.outer(sds, sds), posinf=0, neginf=0)
    sds = np.where(sds > 0, np.nan_to_num(sds / np.abs(slopes), nan=1.0, posinf=1.0), 1.0)
    sds = np.where(np.isfinite(limits).any(axis=1), np.minimum(sds, _WIDEST_FREE_SD), sds)
    np.fill_diagonal(correlation, 1.0)
    variances, axes = np.linalg.eigh(correlation)
    if variances[0] < 1e-14:
        correlation = (axes * np.maximum(variances, 1e-14 if variances[0] > -1e-8 else 0.1)) @ axes.T
    return centre, sds * np.sign(slopes), correlation


def _shifts_of_effects(found: Approximation) -> Floats:
    """How far each standardised effect's conditional mode moves along each parameter's axis."""
    target, geometry, _ = found
    count, size = geometry.axes.shape
    if size == count:
        return np.zeros((count, 0))
    point, work, slopes = np.zeros((3, size)), found.workspace(), []
    for position in np.eye(count + 1, count):
        point[POSITION, :count] = _NUDGE * position
        evaluate(target, geometry, work, point)
        slopes.append(point[GRADIENT, count:].copy())
    shifts = np.nan_to_num((np.array(slopes[:-1]) - slopes[-1]) / _NUDGE, posinf=0, neginf=0)
    return shifts * geometry.scales[count:]
