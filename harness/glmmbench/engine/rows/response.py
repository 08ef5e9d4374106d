"""The size of a model's response, from which its units and its starts follow."""

import math
from typing import Any, NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel, unchecked
from glmmbench.compiled.vector_math import exp
from glmmbench.compiled.vectors import dot, total
from glmmbench.engine.rows.shards import arranged
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.links import Link
from glmmbench.model.model import Model

_FAR_MEAN = 10.0  # in SDs of the response


class Totals(NamedTuple):
    """Over the rows."""

    y: float
    size: float
    """Of the absolute responses."""
    trials: float
    zeros: float
    offset: float
    log_effort: float
    """The log of the total of exp(offset)."""


def totals_of(model: Model) -> Totals:
    plain, has_offset = np.ascontiguousarray, "offset" in model.features
    rows = plain(model.y), plain(model.trials), plain(model.predictors["cond"].offset)
    return Totals(*unchecked(_totals, None, *rows, has_offset))


@kernel
def _totals(y: Floats, trials: Floats, offset: Floats, has_offset: bool) -> tuple[float, ...]:
    size = zeros = offsets = peak = 0.0
    for i in range(len(y)):
        size += abs(y[i])
        zeros += 1.0 if y[i] == 0.0 else 0.0
    effort = 1.0 * len(y)
    if has_offset:
        peak, effort = offset[0], 0.0
        for i in range(len(y)):
            peak = offset[i] if offset[i] > peak else peak
        for i in range(len(y)):
            offsets += offset[i]
            effort += exp(offset[i] - peak)
    return total(y), size, total(trials), zeros, offsets, peak + math.log(effort)


def unit_of(link: Link, totals: Totals) -> float:
    """What it takes to double a typical mean, about. On the scale of a count or a weight, that is not 1."""
    mean: Any = np.float64(totals.size / totals.trials + 1e-300)
    return abs(float(mean / link.slope(link.forward(mean))))


def standardise(model: Model, y: Floats, positions: np.ndarray | None) -> tuple[list[float], float]:
    """Turn a linear model's `y`, with its rows at these positions, into a response of spread 1 without an offset.

    Gives what the first coefficients lose, and the unit.
    """
    part = model.predictors["cond"]
    has_intercept, centre = part.fixed.names[:1] == (INTERCEPT,), []
    if "offset" in model.features:
        y -= arranged(part.offset, positions)
    if not has_intercept and part.terms and abs(y.mean()) > _FAR_MEAN * y.std():
        # As in 0 + f, other columns may take the mean up.
        centre = np.linalg.lstsq(part.matrix, model.y - part.offset, rcond=None)[0].tolist()
        y -= arranged(part.fixed @ np.array(centre), positions)
    mean, spread = unchecked(_standardise, None, y, has_intercept)
    return [mean] if has_intercept else centre, spread


@kernel
def _standardise(y: Floats, centres: bool) -> tuple[float, float]:
    mean = total(y) / len(y) if centres else 0.0
    for i in range(len(y)):
        y[i] -= mean
    spread = math.sqrt(dot(y, y) / len(y))
    spread = spread if spread else 1.0
    for i in range(len(y)):
        y[i] /= spread
    return mean, spread
