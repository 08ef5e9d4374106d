"""Builds the posterior that `density.evaluate` computes, and its first geometry, around a Laplace fit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.contract import Fit
from glmmbench.engine.laplace.fit import fit_laplace
from glmmbench.engine.predictors import dispersion_of, linear_predictors
from glmmbench.engine.priors import prior_table
from glmmbench.engine.rows import EE, INFLATED_LINES, PLAIN_LINES, ZZ, derivatives
from glmmbench.engine.sampling.density import GRADIENT, POSITION, Geometry, Rows, Scratch, Target, evaluate
from glmmbench.engine.sampling.layout import effect_slots
from glmmbench.engine.sampling.scales import (
    POWER,
    Scales,
    moved_inside,
    priors_of_free_values,
    scales_of,
    unconstrain,
    with_partial_correlations,
)
from glmmbench.model.model import Model
from glmmbench.model.parts import Floats

_BATCH = 712  # rows; not a power of two, whose lines would compete for the same cache sets
_WIDEST_FREE_SD = 1.5
_NUDGE = 1e-3


class Triangle(NamedTuple):
    starts: NDArray[np.uint32]
    below: NDArray[np.uint32]
    entries: Floats


def approximate_posterior(model: Model) -> tuple[Target, Geometry]:
    """The exact posterior, and the coordinates in which the Laplace approximation to it is a standard normal."""
    scales = scales_of(model)
    guide = fit_laplace(model.replace(priors=priors_of_free_values(model, scales)))
    rows, count = rows_of(model), len(model.parameters)
    terms = [
        (parameters.start, slots.start, len(term.levels), len(term.columns))
        for (term, _, parameters), slots in zip(model.layout.blocks, effect_slots(model), strict=True)
    ]
    size = count + sum(levels * width for _, _, levels, width in terms)
    geometry = Geometry(np.zeros(size), np.zeros((count, size)), np.zeros(size))
    geometry.centre[:count], geometry.axes[:, :count] = _free_normal(model, scales, guide)
    geometry.scales[count:] = 1.0
    triangle = Triangle(np.zeros(1, np.uint32), np.zeros(0, np.uint32), np.zeros(0))
    weights = _row_weights(model, guide) if len(rows.slots) > 1 else None
    evidence, maps = _evidence(model, guide, size, weights)
    if weights is not None:
        triangle, pivots = _factor_scores(model, rows, weights, maps, size)
        geometry.scales[count:] = pivots[count:] ** -0.5
    term_table = np.array(terms, dtype=np.int64).reshape(-1, 4)
    target = Target(rows, scales.limits, prior_table(scales.priors), term_table, evidence, *triangle)
    if terms:
        _let_effects_follow(target, geometry)
    return target, geometry


def rows_of(model: Model) -> Rows:
    parts = [model.cond] if model.zi is None else [model.cond, model.zi]
    columns = [(index, column) for index, part in enumerate(parts) for column in part.matrix.T]
    slots = []
    for (term, in_zero_part, _), own in zip(model.layout.blocks, effect_slots(model), strict=True):
        columns += [(int(in_zero_part), column) for column in term.matrix.T]
        slots += [term.codes + first for first in range(own.start, own.stop, len(term.levels))]
    return Rows(
        model.family.kernel(),
        np.array(model.y),
        np.array(model.trials),
        np.array([part.offset for part in parts]),
        np.array([column for _, column in columns]).reshape(-1, model.nobs),
        np.array([index for index, _ in columns], dtype=np.int64),
        np.array(slots, dtype=np.uint32).reshape(-1, model.nobs),
        -1 if model.layout.dispersion is None else model.layout.dispersion,
    )


def scratch_for(target: Target) -> Scratch:
    batch, lines = min(len(target.rows.y), _BATCH), INFLATED_LINES if len(target.rows.offsets) > 1 else PLAIN_LINES
    return Scratch(
        np.zeros((2, batch)),
        np.zeros((lines, batch)),
        np.zeros((5, target.evidence.shape[1])),
        np.zeros((2, 2 * len(target.limits))),
    )


def _free_normal(model: Model, scales: Scales, guide: Fit) -> tuple[Floats, Floats]:
    """The guide's estimates on the free scales, and axes whose squares add up to their covariance."""
    assert guide.estimates is not None
    values = with_partial_correlations(model, guide.estimates.copy())
    limits = scales.limits[:, :POWER]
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
    try:
        # Factored from the last parameter, so that the axes of the fixed effects leave the SDs where they are.
        root = np.linalg.cholesky(correlation[::-1, ::-1])[::-1, ::-1]
    except np.linalg.LinAlgError:
        root = np.eye(len(values))
    return centre, root.T * (sds * np.sign(slopes))


def _row_weights(model: Model, guide: Fit) -> Floats:
    """Each row's curvature in the count and the zero predictor at the guide's modes, where it is positive."""
    assert guide.estimates is not None
    eta, zeta = linear_predictors(model, guide.estimates, [effects.modes for effects in guide.effects])
    lines = [EE] if zeta is None else [EE, ZZ]
    second = derivatives(model.family, model.y, model.trials, eta, zeta, dispersion_of(model, guide.estimates), lines)
    return np.maximum(-np.nan_to_num(second), 0.0)


def _evidence(
    model: Model, guide: Fit, size: int, weights: Floats | None
) -> tuple[Floats, list[tuple[Floats, Floats]]]:
    """Each effect's w and r, set so that a score of 0 is its conditional mode.

    Also, for each term, the derivatives of b and of the effects in the scores, as (level, column, score).
    """
    assert guide.estimates is not None
    evidence, maps = np.zeros((2, size)), []
    for block, slots, (modes, sds) in zip(model.layout.blocks, effect_slots(model), guide.effects, strict=True):
        term, (levels, width) = block.term, modes.shape
        covariance = term.covariance(guide.estimates[block.parameters])
        root = np.linalg.cholesky(covariance + np.diag(1e-8 * np.diag(covariance) + 1e-200))
        w, r = evidence[:, slots].reshape(2, width, levels)
        b, by_score = np.zeros((width, levels)), np.zeros((levels, width, width))
        for column, s in enumerate(np.diag(root)):
            if column and weights is not None:
                w[column] = np.bincount(term.codes, weights[int(block.in_zero_part)] * term.matrix[:, column] ** 2)
            else:
                # From the conditional SD, which leaves out what other terms could explain as well as this one.
                w[column] = np.maximum(np.nan_to_num(1 / (sds[:, column] ** 2 + 1e-200)) - 1 / s**2, 0.0)
            loadings, q = root[column, :column], 1 / (1 + w[column] * s**2)
            mean = loadings @ b[:column]
            b[column] = (modes[:, column] - mean) / s
            r[column] = b[column] / (s * q) + w[column] * mean
            by_score[:, column] = -(s * w[column] * q)[:, None] * (loadings @ by_score[:, :column])
            by_score[:, column, column] = np.sqrt(q)
        maps.append((by_score, root @ by_score))
    return evidence, maps


def _factor_scores(
    model: Model, rows: Rows, weights: Floats, maps: list[tuple[Floats, Floats]], size: int
) -> tuple[Triangle, Floats]:
    """L and D in L D L', the Hessian over all slots: of the scores given the parameters, and an identity for those."""
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import splu

    count = len(model.parameters)
    pieces: list[tuple[NDArray[np.integer], NDArray[np.integer], Floats]] = []
    pieces.append((np.arange(count), np.arange(count), np.ones(count)))
    loadings = []
    for (term, in_zero_part, _), own, (b, effects) in zip(model.layout.blocks, effect_slots(model), maps, strict=True):
        slots, prior = np.arange(own.start, own.stop).reshape(len(term.columns), -1), np.swapaxes(b, 1, 2) @ b
        pieces += [(slots[i], slots[j], prior[:, i, j]) for i, j in np.ndindex(prior.shape[1:])]
        loadings += [(int(in_zero_part), line) for line in np.einsum("nc,ncs->sn", term.matrix, effects[term.codes])]
    for (part, loading), first in zip(loadings, rows.slots, strict=True):
        for (other_part, other), second in zip(loadings, rows.slots, strict=True):
            if part == other_part:
                pieces.append((first, second, weights[part] * loading * other))
    first, second, entries = (np.concatenate(piece) for piece in zip(*pieces, strict=True))
    hessian = csc_array((entries, (first.astype(np.int32), second.astype(np.int32))), shape=(size, size))
    factor = splu(hessian, permc_spec="NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True, "Equil": False})
    lower = factor.L
    off_diagonal = lower.indices != np.repeat(np.arange(size), np.diff(lower.indptr))
    starts = (lower.indptr - np.arange(size + 1)).astype(np.uint32)
    return Triangle(
        starts, lower.indices[off_diagonal].astype(np.uint32), lower.data[off_diagonal]
    ), factor.U.diagonal()


def _let_effects_follow(target: Target, geometry: Geometry) -> None:
    """Extend each parameter's axis to the scores, so that they stay at their conditional mode along it."""
    count, scratch = len(geometry.axes), scratch_for(target)
    point, slopes = np.zeros((3, len(geometry.centre))), []
    for position in np.eye(count + 1, count):
        point[POSITION, :count] = _NUDGE * position
        evaluate(target, geometry, scratch, point)
        slopes.append(point[GRADIENT, count:].copy())
    shifts = np.nan_to_num((np.array(slopes[:-1]) - slopes[-1]) / _NUDGE, posinf=0, neginf=0)
    geometry.axes[:, count:] = shifts * geometry.scales[count:]
