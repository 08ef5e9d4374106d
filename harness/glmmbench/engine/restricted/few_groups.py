"""Errors that hold with few groups, for estimates that stay those of maximum likelihood.

Maximum likelihood makes variances too small, and then takes them as known. So the variance parameters are moved to the
optimum of the restricted likelihood (Cox and Reid's adjusted profile), the coefficients' covariance gains what it
gains on the way, and the curvature there gives Satterthwaite's degrees of freedom.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.linalg import dsyevd
from glmmbench.contract import Fit
from glmmbench.contract.fit import CONVERGED
from glmmbench.contract.freedom import FEW_GROUPS
from glmmbench.contract.notes import NO_ALLOWANCE
from glmmbench.engine.optimise.search import Found, Search
from glmmbench.engine.restricted.adjustment import Adjuster, Adjustment, least_error, satterthwaite, spreads_of
from glmmbench.engine.restricted.secant import Summit, by_secants
from glmmbench.model.model import Model
from glmmbench.model.parts import RandomTerm

_STEP = 0.005  # of a parameter's scale
_FLAT = 1e-2  # a coefficient with less curvature is all but unbounded, and says nothing of the variances
# The last step is not taken but extrapolated. It may change a coefficient's variance by this share.
_SETTLED = 0.03
_LAST_DECREMENT = 0.05
_MOST_STEPS = 12
_LEVELS_AS_ONE = 10
_SLACK = 0.2  # by which a step may raise the value, since the rest of x also moves the adjustment a little


def loose_parameters(model: Model) -> list[int]:
    """The variance parameters that rest on so few groups or rows that it can move a 5% test by a fifth of a point."""
    layout = model.layout
    enough = 200 + 40 * layout.zi.stop
    few = [block.parameters for block in layout.groups if _counts_as(block.term) < enough]
    loose = [index for place in few for index in range(place.start, place.stop)]
    if loose and model.nobs < enough:  # the dispersion's parameters come last
        loose += range(layout.blocks[-1].parameters.stop, len(model.parameters))
    return loose


def _counts_as(term: RandomTerm) -> float:
    """Levels that depend on each other tell less than their number."""
    return len(term.levels) / (_LEVELS_AS_ONE if term.structure.name else 1)


class _Expansion(NamedTuple):
    """The restricted objective near a point, as a function of the varied parameters with the rest at their best."""

    near: Adjustment
    x: Floats
    value: float
    covariance: Floats
    """Of the coefficients."""
    slopes: Floats
    """Of that covariance, in each varied parameter."""
    gradient: Floats
    curvatures: Floats
    axes: Floats
    paths: Floats
    """For each varied parameter, the direction in x along which the rest stay at their best."""
    others: Floats
    """The inverse of the Hessian in the rest."""


def for_few_groups(fit: Fit, search: Search, found: Found) -> Fit:
    """`fit` is made of `found`. It is returned as it is where groups are many."""
    varied = loose_parameters(fit.model) if fit.model.reml is None else []
    if not varied or fit.status not in CONVERGED or fit.covariance is None:
        return fit
    optimum, coordinates = found.optimum, search.coordinates
    hessian = (optimum.axes * optimum.curvatures).dot(optimum.axes.T)
    axes = _bounded_coefficients(fit.model, hessian)
    if not axes.size:
        return fit
    adjuster = Adjuster(search.objective(found.held), axes, varied, coordinates.factor_columns)
    first = adjuster.at(optimum.point.x, optimum.point)
    result = _climb(adjuster, first, hessian, _off_zero(fit.model, adjuster, first)) if first.value < math.inf else None
    if result is None:
        return replace(fit, notes=(NO_ALLOWANCE, *fit.notes))
    count = fit.model.layout.zi.stop
    values, jacobian = coordinates.to_values(result.x)
    to_user = jacobian[:count].dot(axes)
    if fit.quadrature:  # the search has Laplace's information, whose error would pass into the gain
        to_user = to_user.dot(_towards(first.covariance, axes.T.dot(hessian).dot(axes)))
    covariance = fit.covariance.copy()
    covariance[:count, :count] += to_user.dot(result.covariance - first.covariance).dot(to_user.T)
    se = np.sqrt(np.abs(covariance.diagonal()))
    se[list(fit.at_boundary)] = np.nan
    slopes = to_user @ result.slopes @ to_user.T
    freedom = satterthwaite(covariance[:count, :count], slopes, result.curvatures, result.axes)
    spreads = spreads_of(result.curvatures, result.axes).dot(result.paths)
    noise = _noise_in_groups(fit.model, adjuster, first)
    lifts = [
        result.paths[varied.index(index)] * math.copysign(noise[index], result.x[index])
        for index in noise
        if not result.slopes[varied.index(index)].any()
    ]
    summit = Summit(result.near, result.x, result.value, result.covariance, spreads, result.others, lifts)
    freedom = by_secants(freedom, adjuster, summit, to_user)
    notes = (*fit.notes, FEW_GROUPS)
    return replace(fit, se=se, covariance=covariance, notes=notes, freedom=freedom, restricted_optimum=values.tolist())


def _towards(covariance: Floats, information: Floats) -> Floats:
    """The map that stretches `covariance`, along the axes that the two share, into the inverse of `information`."""
    root = np.linalg.cholesky(covariance)
    ratios, axes = np.linalg.eigh(root.T.dot(information).dot(root))
    turn = root.dot(axes)
    return np.asarray((turn / np.sqrt(ratios)).dot(np.linalg.inv(turn)))


def _bounded_coefficients(model: Model, hessian: Floats) -> Floats:
    """Axes in x for the coefficients of the predictors that have random effects, less any that run off to infinity."""
    places = [model.layout.fixed[block.predictor] for block in model.layout.blocks]
    own = slice(places[0].start, places[-1].stop)
    curvatures, turn = _eigen(hessian[own, own])
    axes = np.zeros((len(hessian), np.count_nonzero(curvatures > _FLAT)))
    axes[own] = turn[:, curvatures > _FLAT]
    return axes


def _noise_in_groups(model: Model, adjuster: Adjuster, first: Adjustment) -> dict[int, float]:
    """For each SD's place in x, about the noise in the mean of one of its groups."""
    return {
        index: least_error(first) * math.sqrt(len(term.levels))
        for term, _, place in model.layout.blocks
        for index, *_ in adjuster.columns
        if place.start <= index < place.stop
    }


def _off_zero(model: Model, adjuster: Adjuster, first: Adjustment) -> Adjustment:
    """An SD of 0 is always stationary, so it starts at a part of the noise."""
    x = first.point.x.copy()
    for index, noise in _noise_in_groups(model, adjuster, first).items():
        x[index] = math.copysign(max(abs(x[index]), 0.3 * noise), x[index])
    return adjuster.at(x, first.point) if (x != first.point.x).any() else first


def _climb(adjuster: Adjuster, first: Adjustment, hessian: Floats, here: Adjustment) -> _Expansion | None:
    """Newton's method. A search that does not settle, as when a variance has no bound, gives its best point."""
    axes, varied = adjuster.axes, adjuster.varied
    own = np.eye(len(hessian))[varied]
    rest = 1 - own.sum(axis=0)
    curvatures, turn = _eigen(hessian * rest * rest[:, None] + own.T.dot(own))
    turn *= rest[:, None]
    given = (turn / np.maximum(curvatures, _FLAT)).dot(turn.T)  # the rest's covariance, if the varied ones are known
    paths, radius, last = own - hessian[varied].dot(given), 1.0, np.zeros(len(varied))
    best, least = None, math.inf
    for _ in range(_MOST_STEPS):
        others, scales = given + axes.dot(here.covariance - first.covariance).dot(axes.T), adjuster.scales(here)
        if not here.total < math.inf or (near := _expand(adjuster, here, paths, _STEP * scales, others)) is None:
            break
        move = -near.axes.dot(near.gradient.dot(near.axes) / np.maximum(np.abs(near.curvatures), _FLAT))
        paths, settling, gain = near.paths, -others.dot(here.point.gradient), near.slopes.T.dot(move)
        decrement = -move.dot(near.gradient) - settling.dot(here.point.gradient)
        if decrement < _LAST_DECREMENT and np.abs(gain.diagonal() / here.covariance.diagonal()).max() < _SETTLED:
            x = near.x + move.dot(paths) + settling
            # An SD that is on its way to 0 will no longer move the covariance.
            for column in adjuster.columns:
                if x[column].dot(x[column]) < near.x[column].dot(near.x[column]) / 4:
                    near.slopes[[varied.index(index) for index in column]] = 0.0
            return near._replace(x=x, value=here.total - decrement / 2, covariance=here.covariance + gain)
        if here.total < least:
            best, least = near, here.total
        if (move / scales).dot(last) < 0:
            radius *= 0.7
        last = move / scales
        step = move.dot(paths) * radius / max(np.abs(last).max(), radius) + settling
        here = _downhill(adjuster, here, step / max(1.0, np.abs(step).max() / 2))
    return best


def _downhill(adjuster: Adjuster, here: Adjustment, step: Floats) -> Adjustment:
    for scale in (1.0, 0.3, 0.1, 0.03):
        trial = adjuster.at(here.point.x + scale * step, here.point)
        if trial.total < here.total + _SLACK:
            break
    return trial


def _expand(adjuster: Adjuster, here: Adjustment, paths: Floats, steps: Floats, others: Floats) -> _Expansion | None:
    """One evaluation for each varied parameter."""
    point, varied = here.point, adjuster.varied
    moved = [adjuster.at(point.x + shift, point) for shift in paths * steps[:, None]]
    rises = np.array([each.value - here.value for each in moved]) / steps
    if not np.isfinite(rises).all():
        return None
    slopes = np.array([each.covariance - here.covariance for each in moved]) / steps[:, None, None]
    bends = np.array([each.point.gradient - point.gradient for each in moved]) / steps[:, None]
    paths, shares = paths - bends.dot(others), np.linalg.solve(here.covariance, slopes)
    # The covariance is nearly linear in the variances, which gives the adjustment's curvature without more differences.
    hessian = bends.dot(paths.T)
    hessian = (hessian + hessian.T + np.einsum("aij,bji->ab", shares, shares)) / 2
    gradient = paths.dot(point.gradient) + rises
    for column in adjuster.columns:
        # An SD's square adds slope / length. Where the whole of that is negative it goes, as if variances were used.
        places, entries = [varied.index(index) for index in column], point.x[column]
        outwards = entries / max(entries.dot(entries), steps[places[0]] ** 2)
        hessian[places, places] += rises[places].dot(outwards) - min(gradient[places].dot(outwards), 0.0)
    return _Expansion(here, point.x, here.total, here.covariance, slopes, gradient, *_eigen(hessian), paths, others)


def _eigen(upper: Floats) -> tuple[Floats, Floats]:
    return dsyevd(upper)[:2] if len(upper) else (np.zeros(0), upper)
