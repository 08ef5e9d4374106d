"""The exact log posterior and its gradient, in coordinates where it is close to a standard normal.

A position holds one number per parameter and then one per random effect. Two changes of variable lead from it to the
model, and the density includes their Jacobians, so a poor choice of either costs time and never accuracy.

The first is linear: a `Geometry`, and a sparse triangular solve that undoes the correlations among effects. It gives the
free parameters and one score z for each effect. The second removes the funnel. If an effect has the prior
normal(m, s²), and its rows' log-likelihood is about r u - w u² / 2, then its posterior is about that of u = m + s b with

    b = s (r - w m) q + z sqrt(q),    q = 1 / (1 + w s²),    z standard normal,

whatever s is: the non-centred form where the data are weak, and the centred form where they are strong. In a term with
several columns, m and s are those of one column given the columns before it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.engine.priors import log_prior
from glmmbench.engine.rows import D, E, L, Z, row_derivatives
from glmmbench.engine.sampling.scales import HIGH, LOW, POWER, constrain
from glmmbench.jit import kernel, routine
from glmmbench.model.parts import Floats
from glmmbench.vector_math import log

VALUES, POSITION, GRADIENT = range(3)
"""The lines of a point. VALUES holds the parameters (with partial correlations) and the effects."""


class Rows(NamedTuple):
    family: int
    y: Floats
    trials: Floats
    offsets: Floats
    """One line for each part of the model."""
    columns: Floats
    """One line for each fixed effect, and then for each column of a random term."""
    parts: NDArray[np.int64]
    """For each column: 0 in the count part, 1 in the zero part."""
    slots: NDArray[np.uint32]
    """For each random column and row: where in a point its effect is."""
    dispersion: int
    """Its index, or -1."""


class Target(NamedTuple):
    rows: Rows
    limits: Floats
    priors: Floats
    terms: NDArray[np.int64]
    """For each random term: its first parameter, its first effect's slot, its levels and its width."""
    evidence: Floats
    """w and r, by slot."""
    starts: NDArray[np.uint32]
    """With `below` and `entries`: the columns of a unit lower triangle over the slots, without its diagonal."""
    below: NDArray[np.uint32]
    entries: Floats


class Geometry(NamedTuple):
    """x = centre + position[:parameters] @ axes + scales * position, where `scales` is 0 for the parameters."""

    centre: Floats
    axes: Floats
    scales: Floats


class Scratch(NamedTuple):
    predictors: Floats
    """Two lines, as long as a batch of rows."""
    derivatives: Floats
    lines: Floats
    """Five lines as long as a point: x, the slopes, b, sqrt(q) and the slopes in b."""
    small: Floats
    """Two lines with room for two numbers per parameter."""


@routine
def _log_likelihood(rows: Rows, values: Floats, slopes: Floats, predictors: Floats, derivatives: Floats) -> float:
    """Adds its gradient to `slopes`. Rows go in batches that stay in the processor's cache."""
    fixed, batch, total = len(rows.columns) - len(rows.slots), predictors.shape[1], 0.0
    log_dispersion = np.log(values[rows.dispersion]) if rows.dispersion >= 0 else np.nan
    for start in range(0, len(rows.y), batch):
        stop = min(start + batch, len(rows.y))
        count = stop - start
        for part in range(len(rows.offsets)):
            linear, offset = predictors[part], rows.offsets[part][start:stop]
            for i in range(count):
                linear[i] = offset[i]
        for k in range(len(rows.columns)):
            linear, column = predictors[rows.parts[k]], rows.columns[k][start:stop]
            if k < fixed:
                coefficient = values[k]
                for i in range(count):
                    linear[i] += coefficient * column[i]
            else:
                slots = rows.slots[k - fixed][start:stop]
                for i in range(count):
                    linear[i] += values[slots[i]] * column[i]
        y, trials = rows.y[start:stop], rows.trials[start:stop]
        row_derivatives(rows.family, y, trials, predictors[0], predictors[1], log_dispersion, derivatives)
        for i in range(count):
            total += derivatives[L, i]
        if rows.dispersion >= 0:
            slope = 0.0
            for i in range(count):
                slope += derivatives[D, i]
            slopes[rows.dispersion] += slope / values[rows.dispersion]
        for k in range(len(rows.columns)):
            score, column = derivatives[Z if rows.parts[k] else E], rows.columns[k][start:stop]
            if k < fixed:
                slope = 0.0
                for i in range(count):
                    slope += score[i] * column[i]
                slopes[k] += slope
            else:
                slots = rows.slots[k - fixed][start:stop]
                for i in range(count):
                    slopes[slots[i]] += score[i] * column[i]
    return total


@routine
def _pair(width: int, column: int, row: int) -> int:
    """Where the correlation of two columns is among a term's parameters."""
    return width + column * (2 * width - column - 3) // 2 + row - 1


@routine
def _root_row(own: Floats, width: int, row: int, root: Floats, reach: Floats) -> float:
    """One row of a term's Cholesky factor, with its diagonal returned. `reach` gets each entry's slope in its partial."""
    left = own[row]
    for column in range(row):
        partial = own[_pair(width, column, row)]
        root[column], reach[column] = left * partial, left
        left *= np.sqrt(1.0 - partial * partial)
    return left


@routine
def _place_effects(term: Any, evidence: Floats, values: Floats, lines: Floats, small: Floats) -> float:
    """From a term's scores to its effects. Returns their log prior density with the Jacobian."""
    first, levels, width, total = term[1], term[2], term[3], 0.0
    for row in range(width):
        at = first + row * levels
        s = _root_row(values[term[0] :], width, row, small[0], small[1])
        w, r, u, z, b, spread = (
            evidence[0][at:],
            evidence[1][at:],
            values[at:],
            lines[0][at:],
            lines[2][at:],
            lines[3][at:],
        )
        for j in range(levels):
            u[j] = 0.0
        for column in range(row):
            earlier, loading = lines[2][first + column * levels :], small[0, column]
            for j in range(levels):
                u[j] += loading * earlier[j]
        for j in range(levels):
            spread[j] = 1.0 / np.sqrt(1.0 + w[j] * s * s)
        for j in range(levels):
            b[j] = (s * (r[j] - w[j] * u[j]) * spread[j] + z[j]) * spread[j]
        for j in range(levels):
            u[j] += s * b[j]
            total += log(spread[j]) - 0.5 * b[j] * b[j]
    return total


@routine
def _pull_back_effects(term: Any, evidence: Floats, values: Floats, lines: Floats, small: Floats) -> None:
    """The reverse of `_place_effects`: from slopes in the effects to slopes in the scores and the term's parameters."""
    first, levels, width = term[1], term[2], term[3]
    own, own_slopes = values[term[0] :], lines[1][term[0] :]
    for row in range(width - 1, -1, -1):
        at = first + row * levels
        s = _root_row(own, width, row, small[0], small[1])
        w, r, u, z, b, spread = (
            evidence[0][at:],
            evidence[1][at:],
            values[at:],
            lines[0][at:],
            lines[2][at:],
            lines[3][at:],
        )
        by_u, by_b, by_s = lines[1][at:], lines[4][at:], 0.0
        for j in range(levels):
            by_b[j] += s * by_u[j] - b[j]
        for j in range(levels):
            q = spread[j] * spread[j]
            pull, shrink = (r[j] - w[j] * (u[j] - s * b[j])) * q, w[j] * s * q
            by_s += by_u[j] * b[j] + by_b[j] * (pull - shrink * (2.0 * s * pull + z[j] * spread[j])) - shrink
        by_log_tail = by_s * s  # the slope in the log of a factor common to the rest of this row of the root
        for column in range(row - 1, -1, -1):
            earlier, by_earlier = lines[2][first + column * levels :], lines[4][first + column * levels :]
            by_loading, loading = 0.0, small[0, column]
            for j in range(levels):
                by_mean = by_u[j] - by_b[j] * s * w[j] * spread[j] * spread[j]
                by_loading += by_mean * earlier[j]
                by_earlier[j] += by_mean * loading
            pair = _pair(width, column, row)
            own_slopes[pair] += by_loading * small[1, column] - by_log_tail * own[pair] / (1.0 - own[pair] * own[pair])
            by_log_tail += by_loading * loading
        own_slopes[row] += by_log_tail / own[row]
        for j in range(levels):
            by_u[j] = by_b[j] * spread[j]


@kernel
def evaluate(target: Target, geometry: Geometry, scratch: Scratch, point: Floats) -> float:
    """The log posterior, less a constant, at `point[POSITION]`. Fills in the point's other lines."""
    values, position, gradient, lines = point[VALUES], point[POSITION], point[GRADIENT], scratch.lines
    x, slopes = lines[0], lines[1]
    size, parameters = len(position), len(geometry.axes)
    for i in range(size):
        x[i] = geometry.centre[i] + geometry.scales[i] * position[i]
    for i in range(size):
        slopes[i] = lines[4, i] = 0.0
    for k in range(parameters):
        axis, distance = geometry.axes[k], position[k]
        for i in range(size):
            x[i] += distance * axis[i]
    for i in range(len(target.starts) - 2, -1, -1):
        known = 0.0
        for entry in range(target.starts[i], target.starts[i + 1]):
            known += target.entries[entry] * x[target.below[entry]]
        x[i] -= known

    total = 0.0
    for k in range(parameters):
        values[k], lines[2, k], jacobian, lines[3, k] = constrain(x[k], target.limits[k, LOW], target.limits[k, HIGH])
        total += target.limits[k, POWER] * jacobian
    for term in range(len(target.terms)):
        total += _place_effects(target.terms[term], target.evidence, values, lines, scratch.small)
    total += _log_likelihood(target.rows, values, slopes, scratch.predictors, scratch.derivatives)
    total += log_prior(target.priors, values, slopes, scratch.small[0])

    for term in range(len(target.terms)):
        _pull_back_effects(target.terms[term], target.evidence, values, lines, scratch.small)
    for k in range(parameters):
        slopes[k] = slopes[k] * lines[2, k] + target.limits[k, POWER] * lines[3, k]
    for i in range(len(target.starts) - 1):
        slope = slopes[i]
        for entry in range(target.starts[i], target.starts[i + 1]):
            slopes[target.below[entry]] -= target.entries[entry] * slope
    for i in range(size):
        gradient[i] = geometry.scales[i] * slopes[i]
    for k in range(parameters):
        axis, slope = geometry.axes[k], 0.0
        for i in range(size):
            slope += axis[i] * slopes[i]
        gradient[k] = slope
    return total
