"""The log-likelihood given the random effects, and its gradient."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.jit import routine
from glmmbench.compiled.vectors import add_scaled, dot, gather, scatter, set_scaled, total
from glmmbench.engine.rows.derivatives import D, E, L, Z, row_derivatives
from glmmbench.engine.sampling.unknowns import effect_ranges
from glmmbench.model.model import Model


class Rows(NamedTuple):
    likelihood: RowLikelihood
    offsets: Floats
    """One line for each part of the model."""
    columns: Floats
    """One line for each fixed effect, and then for each column of a random term."""
    parts: Integers
    """For each column: 0 in the count part, 1 in the zero part."""
    slots: Indices
    """For each random column and row: where in a point its effect is."""
    dispersion: int
    """Its index, or -1."""


def rows_of(model: Model, inherited: Collection[int]) -> Rows:
    """The blocks in `inherited` are left out, since the effects nested in them include theirs."""
    parts = model.predictors.values()
    columns = [(index, column) for index, part in enumerate(parts) for column in part.matrix.T]
    slots = []
    for index, ((term, in_zero_part, _), own) in enumerate(zip(model.layout.blocks, effect_ranges(model), strict=True)):
        if index not in inherited:
            columns += [(CHANNELS.index(predictor), column) for column in term.matrix.T]
            slots += [term.codes + first for first in range(own.start, own.stop, len(term.levels))]
    return Rows(
        row_likelihood(model),
        np.array([part.offset for part in parts]),
        np.array([column for _, column in columns]).reshape(-1, model.nobs),
        np.array([index for index, _ in columns], dtype=np.int64),
        np.array(slots, dtype=np.uint32).reshape(-1, model.nobs),
        -1 if model.layout.dispersion is None else model.layout.dispersion,
    )


@routine
def log_likelihood(rows: Rows, values: Floats, slopes: Floats, predictors: Floats, derivatives: Floats) -> float:
    """Adds its gradient to `slopes`. Rows go in batches that stay in the processor's cache."""
    fixed, batch, result = len(rows.columns) - len(rows.slots), predictors.shape[1], 0.0
    predictors[DISPERSION, 0] = np.log(values[rows.dispersion]) if rows.dispersion >= 0 else np.nan
    for start in range(0, len(rows.likelihood.y), batch):
        stop = min(start + batch, len(rows.likelihood.y))
        count = stop - start
        for part in range(len(rows.offsets)):
            set_scaled(predictors[part][:count], rows.offsets[part][start:stop], 1.0)
        for k in range(len(rows.columns)):
            linear, column = predictors[rows.parts[k]][:count], rows.columns[k][start:stop]
            if k < fixed:
                add_scaled(linear, column, values[k])
            else:
                gather(linear, column, values, rows.slots[k - fixed][start:stop])
        differentiate(rows.likelihood, start, stop, predictors, derivatives)
        result += total(derivatives[L][:count])
        if rows.dispersion >= 0:
            slopes[rows.dispersion] += total(derivatives[D][:count]) / values[rows.dispersion]
        for k in range(len(rows.columns)):
            score, column = derivatives[Z if rows.parts[k] else E], rows.columns[k][start:stop]
            if k < fixed:
                slopes[k] += dot(column, score)
            else:
                scatter(slopes, rows.slots[k - fixed][start:stop], column, score)
    return result
