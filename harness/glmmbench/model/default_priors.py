"""Weakly informative priors for the parameters that a sampler would otherwise have none for.

A coefficient's scale is 2.5 on the link scale for a typical change in its column, where "typical" is the spread that
the other columns leave unexplained. That is the margin of Zellner's g-prior. It follows the units of a column, and it
widens for an intercept or a main effect that has to offset an uncentred covariate such as a year.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from glmmbench.model.parts import INTERCEPT, Predictor, Prior, PriorClass
from glmmbench.model.rank import unexplained_spread

if TYPE_CHECKING:
    from glmmbench.model.model import Model

_EFFECT = 2.5
_LEVEL = {"log": 10.0, "logit": 5.0, "identity": 2.5}
"""How far the mean of the linear predictor may lie from 0, by link."""
_DISPERSION = 10.0


def default_priors(model: Model) -> Iterator[Prior]:
    layout, link = model.layout, model.family.link
    unit, centre = 1.0, 0.0
    if link == "identity":
        centre = float(model.y.mean())
        unit = float(np.std(model.y - model.cond.offset)) or 1.0
    yield from _coefficients("fixef", model.cond, layout.cond.start, unit, centre, _LEVEL[link] * unit)
    if model.zi:
        yield from _coefficients("fixef_zi", model.zi, layout.zi.start, 1.0, 0.0, 0.0)
    for term, _, parameters in layout.blocks:
        for index, spread in enumerate(unexplained_spread(term.matrix), parameters.start):
            yield _default("ranef", (index,), "t", 0, _EFFECT * unit / spread, 3)
        if term.pairs:
            yield _default("ranef_cor", tuple(range(parameters.start + len(term.columns), parameters.stop)), "lkj", 1)
    if layout.dispersion is not None:
        yield _default("disp", (layout.dispersion,), "t", 0, _EFFECT * unit if link == "identity" else _DISPERSION, 3)


def _coefficients(
    kind: PriorClass, predictor: Predictor, start: int, unit: float, centre: float, level: float
) -> Iterator[Prior]:
    centre -= float(predictor.offset.mean())
    scales = _EFFECT * unit / unexplained_spread(predictor.matrix)
    if predictor.terms[0] == INTERCEPT:
        scales[0] = np.hypot(scales[0], level)
    else:
        # With no intercept, any coefficient may have to carry the overall level.
        scales = np.hypot(scales, (level + abs(centre)) / np.abs(predictor.matrix).max(axis=0))
    for index, (term, scale) in enumerate(zip(predictor.terms, scales, strict=True), start):
        step = 10 ** (np.floor(np.log10(scale)) - 1)
        mean = float(f"{round(centre / step) * step:.12g}") if term == INTERCEPT else 0
        yield _default(kind, (index,), "normal", mean, scale)


def _default(kind: PriorClass, indices: tuple[int, ...], distribution: Any, first: float, *others: float) -> Prior:
    """Scales are rounded, so that the printed prior is the one in force."""
    arguments = (float(first), *(float(f"{value:.2g}") for value in others))
    return Prior(kind, indices, distribution, arguments, is_default=True)
