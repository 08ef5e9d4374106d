"""The log-likelihood given the random effects, and its gradient."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.jit import inlined
from glmmbench.compiled.vectors import add_scaled, dot, gather, scatter, set_scaled, total
from glmmbench.engine.rows.derivatives import CHANNELS, FIRST, L, RowLikelihood, differentiate, row_likelihood
from glmmbench.engine.sampling.posterior.constraints import compiled_unconstrain
from glmmbench.engine.sampling.unknowns import effect_ranges
from glmmbench.model.model import Model

_CONSTANT = np.dtype([("channel", np.int64), ("parameter", np.int64), ("lower", float), ("upper", float)])


class Rows(NamedTuple):
    """The data as all our samplers read them, with the columns as given."""

    likelihood: RowLikelihood
    varying: Integers
    offsets: Floats
    """The channels that have a formula, and the offset of each."""
    constants: NDArray[np.void]
    """The other channels. Each is one parameter, on the free scale of its support."""
    columns: Floats
    channels: Integers
    """The fixed columns and then the random ones, and the channel of each."""
    coefficients: Integers
    effects: Indices
    """The unknown that multiplies each fixed column, and each entry of a random one."""

    def design(self, predictor: str, size: int) -> Any:
        """A sparse matrix of the rows by all `size` unknowns."""
        from scipy.sparse import csr_array

        chosen = self.channels == CHANNELS.index(predictor)
        unknowns = np.vstack([self.coefficients[:, None].repeat(self.columns.shape[1], axis=1), self.effects])
        entries, starts = self.columns[chosen].T, np.arange(self.columns.shape[1] + 1) * chosen.sum()
        return csr_array((entries.ravel(), unknowns[chosen].T.ravel(), starts), (len(entries), size))


def rows_of(model: Model, inherited: Collection[slice] = ()) -> Rows:
    """In the user's order. The ranges of effects in `inherited` are left out: those nested in them include them."""
    layout, parts, effects = model.layout, model.predictors, []
    columns = [(name, column) for name, part in parts.items() for column in part.matrix.T]
    for (term, predictor, _), own in zip(layout.blocks, effect_ranges(model), strict=True):
        if own not in inherited:
            columns += [(predictor, column) for column in term.matrix.T]
            effects += [codes + own.start + column * len(term.levels) for column, codes, _ in term.loads]
    constants = [(CHANNELS.index(name), k, *model.parameters[k].support) for name, k in layout.constants.items()]
    return Rows(
        row_likelihood(model),
        np.array([CHANNELS.index(name) for name in parts], np.int64),
        np.array([part.offset for part in parts.values()]),
        np.array(constants, _CONSTANT),
        np.array([column for _, column in columns]).reshape(-1, model.nobs),
        np.array([CHANNELS.index(name) for name, _ in columns], np.int64),
        np.r_[*(layout.fixed[name] for name in parts)].astype(np.int64),
        np.array(effects, np.uint32).reshape(-1, model.nobs),
    )


def for_gradients(rows: Rows) -> Rows:
    """The same likelihood at its cheapest: equal rows become one with their total weight, and the zeros come first."""
    own = rows.likelihood
    keys = [*rows.effects, *rows.offsets, own.trials, own.y, *rows.columns, own.y != 0]
    order, differs = np.lexsort(keys), np.zeros(len(own.y) - 1, bool)
    for key in keys:
        differs |= np.diff(key[order]) != 0
    starts = np.flatnonzero(np.append(True, differs))
    kept, weights = order[starts], own.weights
    if len(weights) or len(kept) < len(order):
        weights = np.add.reduceat(weights[order] if len(weights) else np.ones(len(order)), starts)
    return rows._replace(
        likelihood=own._replace(y=own.y[kept], trials=own.trials[kept], weights=weights, only_slopes=True),
        offsets=rows.offsets.take(kept, axis=1),
        columns=rows.columns.take(kept, axis=1),
        effects=rows.effects.take(kept, axis=1),
    )


@inlined
def set_constants(constants: NDArray[np.void], values: Floats, predictors: Floats) -> None:
    for own in constants:
        predictors[own.channel, 0] = compiled_unconstrain(values[own.parameter], own.lower, own.upper)[0]


@inlined
def log_likelihood(rows: Rows, values: Floats, slopes: Floats, predictors: Floats, derivatives: Floats) -> float:
    """Adds its gradient to `slopes`. Rows go in batches that stay in the processor's cache."""
    fixed, batch, result = len(rows.coefficients), predictors.shape[1], 0.0
    set_constants(rows.constants, values, predictors)
    for start in range(0, len(rows.likelihood.y), batch):
        stop = min(start + batch, len(rows.likelihood.y))
        count = stop - start
        for k in range(len(rows.varying)):
            set_scaled(predictors[rows.varying[k]][:count], rows.offsets[k][start:stop], 1.0)
        for k in range(len(rows.columns)):
            predictor, column = predictors[rows.channels[k]][:count], rows.columns[k][start:stop]
            if k < fixed:
                add_scaled(predictor, column, values[rows.coefficients[k]])
            else:
                gather(predictor, column, values, rows.effects[k - fixed][start:stop])
        differentiate(rows.likelihood, start, stop, predictors, derivatives)
        result += total(derivatives[L][:count])
        for own in rows.constants:
            dvalue = compiled_unconstrain(values[own.parameter], own.lower, own.upper)[1]
            slopes[own.parameter] += total(derivatives[FIRST[own.channel]][:count]) / dvalue
        for k in range(len(rows.columns)):
            by_predictor, column = derivatives[FIRST[rows.channels[k]]], rows.columns[k][start:stop]
            if k < fixed:
                slopes[rows.coefficients[k]] += dot(column, by_predictor)
            else:
                scatter(slopes, rows.effects[k - fixed][start:stop], column, by_predictor)
    return result
