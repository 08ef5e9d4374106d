"""Turns an optimum into a Fit: reported values, their covariance, conditional modes, status and notes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Fit, GroupEffects
from glmmbench.contract.notes import NOT_CONVERGED, boundary_notes, caution
from glmmbench.engine.optimise.boundary import flat_directions, singular_parameters, vanished_entries
from glmmbench.engine.optimise.search import Found, Search
from glmmbench.engine.rows.table import Prepared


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
    x = optimum.point.x.copy()
    vanished = vanished_entries(optimum, coordinates) if optimum.converged else []
    for index in vanished:
        x[index] = 0.0
    values, jacobian = coordinates.to_values(x)
    for index, limit, _ in found.held:
        values[index] = limit
    flat, unbounded = flat_directions(search, optimum, jacobian) if optimum.converged else ([], [])
    singular, held = singular_parameters(model, values, vanished), [spring.parameter for spring in found.held]
    at_boundary = sorted({*singular, *unbounded, *held})
    curvatures = [curvature if curvature > 0 else math.nan for curvature in optimum.curvatures.tolist()]
    for axis in flat:
        curvatures[axis] = np.inf
    along = jacobian.dot(optimum.axes)
    covariance = (along / curvatures).dot(along.T)
    loglik: float | None = log_likelihood(search.prepared, optimum.point.value - found.penalty)
    notes = boundary_notes(model, values, singular, unbounded, held) if at_boundary else []
    notes += (breakdown := caution(model, values))
    if model.family.quasi:
        from glmmbench.model.distribution import pearson_dispersion  # brings in scipy.special

        dispersion = fields["pearson_dispersion"] = pearson_dispersion(model, values)
        loglik, covariance = None, covariance * dispersion
        notes.append(f"Errors are widened for a Pearson dispersion of {dispersion:.4g}. There is no likelihood or AIC.")
    se = np.sqrt(covariance.diagonal())
    for index in at_boundary:
        se[index] = np.nan
    return Fit(
        model,
        values,
        se,
        loglik,
        "not_converged" if breakdown or not optimum.converged else "boundary" if at_boundary else "ok",
        tuple(notes if optimum.converged else [failure, *notes]),
        covariance,
        tuple(at_boundary),
        _group_effects(search, x, optimum.point.state),
        details=details,
        **fields,
    )


def group_modes(search: Search, x: Floats, standardised: Floats) -> list[Floats]:
    """Each term's effects, levels by the user's columns."""
    numbers = iter(search.prepared.numbers)
    return [
        np.dot(
            search.coordinates.loadings(x, position), [standardised.take(next(numbers)) for _ in block.term.columns]
        ).T
        for position, block in enumerate(search.model.layout.blocks)
    ]


def _group_effects(search: Search, x: Floats, modes: Any) -> tuple[GroupEffects, ...]:
    """Each level's conditional modes and SDs, given the estimates."""
    effects, first = [], 0
    for position, centres in enumerate(group_modes(search, x, modes.values)):
        loadings, width = search.coordinates.loadings(x, position), centres.shape[1]
        variances: Any = 0.0
        for a, effect in enumerate(search.prepared.numbers[first : first + width]):
            for b in range(a + 1):
                entries = modes.variances[first + b].take(effect) if len(modes.variances) else np.nan * effect
                variances = variances + entries[:, None] * (loadings[:, a] * loadings[:, b] * (1 + (a != b)))
        effects.append(GroupEffects(centres, np.sqrt(np.abs(variances))))
        first += width
    return tuple(effects)
