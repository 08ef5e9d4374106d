"""The exact log posterior and its gradient, in coordinates where it is close to a standard normal.

A position holds one number per parameter and then one per random effect. These changes of variable lead from it to the
model, and the density includes their Jacobians, so a poor choice of any costs time and never accuracy:

1. a `Geometry`, which the warm-up learns: a linear map, and then a bend in each parameter;
2. a linear map from the Laplace fit, and a triangular solve, which give the free parameters and the effects' scores;
3. from free parameters to their own ranges (`scales`), and from scores to effects (`effects`, `correlated`).
"""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices
from glmmbench.compiled.addresses import address_of, call
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.vectors import add_scaled, dot, fill, set_product, set_scaled
from glmmbench.engine.log_prior import log_prior
from glmmbench.engine.sampling.posterior.constraints import HIGH, LOW, POWER, constrain
from glmmbench.engine.sampling.posterior.correlated import SQUARES, place_correlated, pull_back_correlated
from glmmbench.engine.sampling.posterior.observations import Rows, log_likelihood
from glmmbench.engine.sampling.posterior.single import (
    LEVELS,
    LINES,
    SLOPES,
    Effects,
    X,
    place_effects,
    pull_back_effects,
)
from glmmbench.engine.sampling.posterior.warps import KNOT, LEVEL, SLOPE, TILT, WIDTH, bend

VALUES, POSITION, GRADIENT = range(3)
"""The lines of a point. VALUES holds parameters (with partial correlations) and effects (with their parents')."""

_BATCH = 712  # rows; not a power of two, whose lines would compete for the same cache sets
_LENT, _BENT, _BEND_SLOPE, _BEND_CHANGE, _RANGE_SLOPE, _RANGE_CHANGE = range(6)  # the lines of `Scratch.small`


class Triangle(NamedTuple):
    """The columns of a unit lower triangle over the slots, without its diagonal."""

    starts: Indices
    below: Indices
    entries: Floats


class Target(NamedTuple):
    rows: Rows
    effects: Effects
    triangle: Triangle
    limits: Floats
    priors: Floats
    origin: Floats
    mixing: Floats
    """The bent parameters y give the free ones, and move the scores, by origin + y @ mixing."""
    evaluate: int = 0
    """With the next two: the addresses of `evaluate` and of the kernels in `correlated`, which `linked` fills in."""
    place: int = 0
    pull_back: int = 0


class Geometry(NamedTuple):
    """x = centre + position[:parameters] @ axes + scales * position, where `scales` is 0 for the parameters.

    Every array is C-ordered, as `Target.evaluate` takes for granted.
    """

    centre: Floats
    axes: Floats
    scales: Floats
    bends: Floats


class Scratch(NamedTuple):
    predictors: Floats
    """Two lines, as long as a batch of rows."""
    derivatives: Floats
    lines: Floats
    squares: Floats
    """By correlated term, matrix, row, column and level."""
    small: Floats
    """Lines with room for two numbers per parameter."""


def scratch_for(target: Target) -> Scratch:
    batch, lines = min(len(target.rows.likelihood.y), _BATCH), target.rows.likelihood.size
    count, size = target.mixing.shape
    terms, width = target.effects.correlated, len(target.effects.w)
    squares = len(terms), SQUARES, width, width, terms[:, LEVELS].max(initial=0)
    return Scratch(*map(np.zeros, [(3, batch), (lines, batch), (LINES, size), squares, (_RANGE_CHANGE + 1, 2 * count)]))


@routine
def _forward(target: Target, geometry: Geometry, position: Floats, x: Floats, small: Floats) -> float:
    """From a position to the free parameters and the scores. Gives the log Jacobian, less a constant."""
    count, bends, triangle, result = len(geometry.axes), geometry.bends, target.triangle, 0.0
    set_product(x, geometry.scales, position)
    add_scaled(x, geometry.centre, 1.0)
    for k in range(count):
        add_scaled(x, geometry.axes[k], position[k])
    for k in range(count):
        small[_BENT, k], small[_BEND_SLOPE, k], jacobian, small[_BEND_CHANGE, k] = bend(
            x[k], bends[LEVEL, k], bends[SLOPE, k], bends[TILT, k], bends[KNOT, k], bends[WIDTH, k]
        )
        x[k] = target.origin[k]
        result += jacobian
    for k in range(count):
        add_scaled(x, target.mixing[k], small[_BENT, k])
    for i in range(len(triangle.starts) - 2, -1, -1):
        known = 0.0
        for entry in range(triangle.starts[i], triangle.starts[i + 1]):
            known += triangle.entries[entry] * x[triangle.below[entry]]
        x[i] -= known
    return result


@routine
def _backward(target: Target, geometry: Geometry, gradient: Floats, slopes: Floats, small: Floats) -> None:
    """The reverse of `_forward`."""
    count, triangle = len(geometry.axes), target.triangle
    for i in range(len(triangle.starts) - 1):
        slope = slopes[i]
        for entry in range(triangle.starts[i], triangle.starts[i + 1]):
            slopes[triangle.below[entry]] -= triangle.entries[entry] * slope
    for k in range(count):
        gradient[k] = dot(target.mixing[k], slopes) * small[_BEND_SLOPE, k] + small[_BEND_CHANGE, k]
    set_scaled(slopes[:count], gradient, 1.0)
    set_product(gradient, geometry.scales, slopes)
    for k in range(count):
        gradient[k] = dot(geometry.axes[k], slopes)


@kernel
def evaluate(target: Target, geometry: Geometry, scratch: Scratch, point: Floats) -> float:
    """The log posterior, less a constant, at `point[POSITION]`. Fills in the point's other lines."""
    values, lines, small, limits = point[VALUES], scratch.lines, scratch.small, target.limits
    x, slopes = lines[X], lines[SLOPES]
    for line in range(SLOPES, LINES):
        fill(lines[line], 0.0)
    result = _forward(target, geometry, point[POSITION], x, small)
    for k in range(len(limits)):
        values[k], small[_RANGE_SLOPE, k], jacobian, small[_RANGE_CHANGE, k] = constrain(
            x[k], limits[k, LOW], limits[k, HIGH]
        )
        result += limits[k, POWER] * jacobian
    result += place_effects(target.effects, values, lines)
    for term in range(len(scratch.squares)):
        result += call(target.place, (target.effects, term, values, lines, scratch.squares[term], small[_LENT]))
    result += log_likelihood(target.rows, values, slopes, scratch.predictors, scratch.derivatives)
    result += log_prior(target.priors, values, slopes)

    pull_back_effects(target.effects, values, lines)
    for term in range(len(scratch.squares)):
        call(target.pull_back, (target.effects, term, values, lines, scratch.squares[term], small[_LENT]))
    for k in range(len(limits)):
        slopes[k] = slopes[k] * small[_RANGE_SLOPE, k] + limits[k, POWER] * small[_RANGE_CHANGE, k]
    _backward(target, geometry, point[GRADIENT], slopes, small)
    return result


def linked(target: Target, geometry: Geometry) -> Target:
    """The target with its addresses. Compiles or loads only the kernels that it needs."""
    scratch = scratch_for(target)
    if len(scratch.squares):
        like = target.effects, 0, target.origin, scratch.lines, scratch.squares[0], target.origin
        place, pull_back = address_of(place_correlated, *like), address_of(pull_back_correlated, *like)
        target = target._replace(place=place, pull_back=pull_back)
    return target._replace(evaluate=address_of(evaluate, target, geometry, scratch, scratch.lines))
