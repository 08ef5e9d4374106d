"""Turns an optimum into a Fit: reported values, their covariance, conditional modes, status and notes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from glmmbench.arrays import Floats, Indices
from glmmbench.compiled.jit import kernel, unchecked
from glmmbench.compiled.lapack import FIRST, SECOND, Lapack, blas_asleep, lapack_for, multiply
from glmmbench.compiled.vectors import fill, set_scaled
from glmmbench.contract import Fit, GroupEffects
from glmmbench.contract.notes import NOT_CONVERGED, boundary_notes, caution
from glmmbench.engine.optimise.boundary import flat_directions, singular_parameters, vanished_entries, without_rounding
from glmmbench.engine.optimise.newton import Optimum
from glmmbench.engine.optimise.search import Found, Search
from glmmbench.engine.rows.table import Prepared

_NO_VARIANCES = np.zeros((0, 0))


def log_likelihood(prepared: Prepared, value: float) -> float:
    """The log-likelihood with all constants, from an objective's value."""
    model = prepared.model
    return float(model.log_constant() - value - model.nobs * math.log(prepared.spread))


def to_fit(
    search: Search, found: Found, details: Mapping[str, Any], failure: str = NOT_CONVERGED, **fields: Any
) -> Fit:
    """`fields` are further ones of the Fit."""
    model, coordinates, optimum = search.model, search.coordinates, found.optimum
    if not math.isfinite(optimum.point.value):
        return Fit(model, status="failed", notes=("The likelihood could not be computed at any starting point.",))
    if model.layout.has_ties and optimum.converged:
        optimum = without_rounding(search, optimum)
    x = optimum.point.x.copy()
    vanished = vanished_entries(optimum, coordinates) if optimum.converged and model.layout.blocks else []
    for index in vanished:
        x[index] = 0.0
    values, jacobian, loadings = coordinates.mapped(x)
    for index, limit, _ in found.held:
        values[index] = limit
    flat, unbounded = flat_directions(search, optimum, jacobian) if optimum.converged else ([], [])
    at_boundary, notes = [], []
    if vanished or unbounded or found.held:
        singular, held = singular_parameters(model, values, vanished), [spring.parameter for spring in found.held]
        at_boundary = sorted({*singular, *unbounded, *held})
        notes = boundary_notes(model, values, singular, unbounded, held) if at_boundary else []
    covariance, se = _covariance(jacobian, optimum, flat)
    loglik: float | None = log_likelihood(search.prepared, optimum.point.value - found.penalty)
    notes += (breakdown := caution(model, values))
    if model.family.quasi:
        from glmmbench.model.distribution import pearson_dispersion

        dispersion = fields["pearson_dispersion"] = pearson_dispersion(model, values)
        loglik, covariance, se = None, covariance * dispersion, se * math.sqrt(dispersion)
        notes.append(f"Errors are widened for a Pearson dispersion of {dispersion:.4g}. There is no likelihood or AIC.")
    for index in at_boundary:
        se[index] = np.nan
    modes = optimum.point.state
    return Fit(
        model,
        values,
        se,
        loglik,
        "not_converged" if breakdown or not optimum.converged else "boundary" if at_boundary else "ok",
        tuple(notes if optimum.converged else [failure, *notes]),
        covariance,
        tuple(at_boundary),
        _group_effects(search.prepared, loadings, modes.values, modes.variances) if model.layout.blocks else (),
        details=details,
        **fields,
    )


def _covariance(jacobian: Floats, optimum: Optimum, flat: list[int]) -> tuple[Floats, Floats]:
    """The reported values' covariance, to which the `flat` axes add nothing, and their standard errors."""
    curvatures, axes = optimum.curvatures.copy(), np.ascontiguousarray(optimum.axes.T)
    for axis in flat:
        curvatures[axis] = np.inf
    sources, covariance, se = np.empty(axes.shape), np.empty(axes.shape), np.zeros(len(axes))
    if len(axes):
        with blas_asleep(len(axes)):
            unchecked(_propagate, None, lapack_for(), jacobian, axes, curvatures, sources, covariance, se)
    return covariance, se


@kernel
def _propagate(
    lapack: Lapack, jacobian: Floats, axes: Floats, curvatures: Floats, sources: Floats, covariance: Floats, se: Floats
) -> None:
    """Each line of `sources` is the independent error that one line of `axes` gives the values.

    An axis that moves one value alone, as that of a factor's level does, needs none: it adds to that value's variance.
    """
    size, shared, reached, alone = len(se), 0, sources[0], se
    fill(reached, 0.0)
    for i in range(size):
        for j in range(size):
            reached[j] += 1.0 if jacobian[i, j] != 0.0 else 0.0
    for k in range(size):
        axis, moved, own = axes[k], 0, 0
        for j in range(size):
            moved, own = moved + (axis[j] != 0.0), own + (j if axis[j] != 0.0 else 0)
        scale = 1.0 / np.sqrt(curvatures[k]) if curvatures[k] > 0.0 else np.nan
        if k and moved == 1 and reached[own] == 1.0 and jacobian[own, own] != 0.0 and scale >= 0.0:
            alone[own] += (scale * jacobian[own, own] * axis[own]) ** 2
        else:
            set_scaled(covariance[shared], axis, scale)
            shared += 1
    multiply(lapack, jacobian, covariance, sources, (size, shared, size), FIRST)
    multiply(lapack, sources, sources, covariance, (size, size, shared), SECOND)
    for j in range(size):
        covariance[j, j] += alone[j]
        se[j] = np.sqrt(covariance[j, j])


def group_modes(search: Search, x: Floats, standardised: Floats) -> list[Floats]:
    """Each term's effects, levels by the user's columns."""
    loadings = search.coordinates.mapped(x)[2]
    return [own.modes for own in _group_effects(search.prepared, loadings, standardised, _NO_VARIANCES)]


def _group_effects(prepared: Prepared, loadings: Floats, modes: Floats, variances: Floats) -> tuple[GroupEffects, ...]:
    """Each level's conditional modes and SDs, given the estimates. Without `variances`, the SDs are NaN."""
    layout, effects, first = prepared.model.layout, [], 0
    for term, _, place in layout.blocks:
        shape = len(term.levels), len(term.columns)
        own, columns = GroupEffects(np.zeros(shape), np.zeros(shape)), slice(first, first := first + shape[1])
        numbers, start = np.array(prepared.numbers[columns]), place.start - layout.zi.stop
        unchecked(_load_effects, None, loadings, start, numbers, modes, variances[columns], *own)
        effects.append(own)
    return tuple(effects)


@kernel
def _load_effects(
    loadings: Floats, start: int, numbers: Indices, u: Floats, variances: Floats, modes: Floats, sds: Floats
) -> None:
    for level in range(len(modes)):
        for column in range(len(numbers)):
            shares, variance = loadings[start + column, start:], 0.0 if len(variances) else np.nan
            for a in range(len(numbers)):
                modes[level, column] += shares[a] * u[numbers[a, level]]
                for b in range(a + 1 if len(variances) else 0):
                    variance += variances[b, numbers[a, level]] * shares[a] * shares[b] * (1.0 if a == b else 2.0)
            sds[level, column] = np.sqrt(abs(variance))
