"""Weakly informative priors for the parameters that a sampler would otherwise have none for.

A coefficient's usual scale is 2.5 on the link scale for a typical change in its column, where "typical" is the spread
that the other columns leave unexplained. That is the margin of Zellner's g-prior. It follows the units of a column, and
it widens for an intercept or a main effect that has to offset an uncentred covariate such as a year.

No rule on the columns alone can know how large an effect is, so a prior is widened, never narrowed, to cover what a
rough fit finds. An effect that the data do not bound keeps the usual scale, which is what tames separation.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.formula.columns import INTERCEPT
from glmmbench.formula.rank import unexplained_spread
from glmmbench.model.families import SUCCESSES
from glmmbench.model.parts import Numbers, Predictor, Prior, PriorClass
from glmmbench.model.priors.pilot import Pilot, Sample, fit_pilot, sample_of_rows

_EFFECT = 2.5
_DISPERSION = 10.0
_ESTIMATES, _ERRORS = 2.0, 3.0
"""A prior as wide as their hypotenuse moves an estimate by under 0.08 errors, and its error by under 6%."""
_GROUP_SPREADS = 1.5
_ATTENUATION = 0.346  # a logit's effects within groups are sqrt(1 + 0.346 variance) times those across them
_BLUR = 3.0  # a fit to all the zeros understates the effects on the structural ones
_ROWS_FOR_MEDIANS = 5000


def default_priors(model: Numbers) -> Iterator[Prior]:
    layout, kind = model.layout, model.family.response
    unit, centre = 1.0, 0.0
    if kind.has_units:
        centre = float(model.y.mean())
        unit = float(np.std(model.y - model.cond.offset)) or 1.0
    response = Sample(kind, model.y, model.trials)
    if model.family.truncated:
        response = Sample(kind, np.maximum(model.y - 1, 0), model.trials * (model.y > 0))
    elif model.zi:
        # A zero may be structural, and so says nothing sure about the counts.
        response = Sample(kind, model.y, model.trials * (model.y > 0))
    level = _EFFECT if kind.has_units else 5.0 if kind.has_trials else 10.0  # of the mean predictor, from 0
    means, scales, pilot = _coefficients(model.cond, response, unit, centre, level * unit)
    yield from _normals("fixef", layout.cond.start, means, scales)
    if kind.has_units:
        unit = max(unit, pilot.pearson**0.5)  # with no intercept, the level itself may be left over
    sds = _sd_scales(model.cond, pilot, unit)
    if model.zi:
        zeros = Sample(SUCCESSES, (model.y == 0).astype(float), np.ones(model.nobs))
        is_blurred = not model.family.truncated and len(model.zi.terms) > 1
        means, scales, zero_pilot = _coefficients(model.zi, zeros, 1.0, 0.0, 0.0, _BLUR if is_blurred else 1.0)
        yield from _normals("fixef_zi", layout.zi.start, means, scales)
        sds += _sd_scales(model.zi, zero_pilot, 1.0)
    for (term, _, parameters), scales in zip(layout.blocks, sds, strict=True):
        for index, scale in enumerate(scales, parameters.start):
            yield _default("ranef", (index,), "t", 0, scale, 3)
        if term.structure.pairs:
            yield _default("ranef_cor", tuple(range(parameters.start + len(term.columns), parameters.stop)), "lkj", 1)
    if layout.dispersion is not None:
        scale = _EFFECT * unit if kind.has_units else max(_DISPERSION, _dispersion(model, pilot))
        yield _default("disp", (layout.dispersion,), "t", 0, scale, 3)


def _coefficients(
    predictor: Predictor, response: Sample, unit: float, centre: float, level: float, margin: float = 1.0
) -> tuple[Floats, Floats, Pilot]:
    """The priors' means and scales, and the rough fit."""
    centre -= float(predictor.offset.mean())
    means, scales = np.zeros(len(predictor.terms)), _EFFECT * unit / _typical_changes(predictor.matrix)
    if predictor.terms[:1] == (INTERCEPT,):
        means[0], scales[0] = centre, np.hypot(scales[0], level)
    else:
        # With no intercept, any coefficient may have to carry the overall level.
        scales = np.hypot(scales, (level + abs(centre)) / np.abs(predictor.matrix).max(axis=0))
    pilot = fit_pilot(predictor, response, means, scales)
    needed = margin * np.hypot(_ESTIMATES * (pilot.coefficients - means), _ERRORS * pilot.errors)
    if response.kind.has_trials:
        needed *= np.sqrt(1 + _ATTENUATION * np.sum(np.square(pilot.group_spreads)))
    return means, np.fmax(scales, needed), pilot


def _typical_changes(matrix: Floats) -> Floats:
    """Each column's unexplained spread, less the share of it that comes from a long tail or from outliers."""
    changes, rows = unexplained_spread(matrix), sample_of_rows(len(matrix), _ROWS_FOR_MEDIANS)
    for index, column in enumerate(matrix.T):
        distances = np.abs(column[rows] - np.median(column[rows]))
        if distances.any():
            # Twice the median distance is 1.35 SDs of a normal column, and at least 2 of an indicator.
            changes[index] *= min(2 * np.median(distances[distances > 0]) / column.std(), 1.0)
    return changes


def _sd_scales(predictor: Predictor, pilot: Pilot, unit: float) -> list[Floats]:
    """For each random term, its SDs' scales. A slope may vary between groups by as much as its own size."""
    slopes = {
        term: abs(value) for term, value in zip(predictor.terms, pilot.coefficients, strict=True) if term != INTERCEPT
    }
    return [
        np.fmax(
            max(_EFFECT * unit, _GROUP_SPREADS * spread) / _typical_changes(term.matrix),
            [slopes.get(column, 0.0) for column in term.columns],
        )
        for term, spread in zip(predictor.random, pilot.group_spreads, strict=True)
    ]


def _dispersion(model: Numbers, pilot: Pilot) -> float:
    """The dispersion that gives the extra variance seen, or the least extra variance that these data could show."""
    excess = max(pilot.pearson - 1, 0.0) + (2 / model.nobs) ** 0.5
    if model.family.plain_limit == 0:
        return excess
    sizes = model.trials if model.family.response.has_trials else model.y
    return float(sizes @ sizes / max(sizes.sum(), 1.0)) / excess


def _normals(kind: PriorClass, start: int, means: Floats, scales: Floats) -> Iterator[Prior]:
    for index, (mean, scale) in enumerate(zip(means, scales, strict=True), start):
        step = 10 ** (np.floor(np.log10(scale)) - 1)
        yield _default(kind, (index,), "normal", float(f"{round(mean / step) * step:.12g}"), scale)


def _default(kind: PriorClass, indices: tuple[int, ...], distribution: Any, first: float, *others: float) -> Prior:
    """Scales are rounded, so that the printed prior is the one in force."""
    arguments = (float(first), *(float(f"{value:.2g}") for value in others))
    return Prior(kind, indices, distribution, arguments, is_default=True)
