"""The linear predictors of any rows at the conditional modes, with what their errors need.

New rows join the fitted ones with a weight of 0, and new groups as one more level. They then change nothing, while the
solver gives their conditional variances as it does those of every row. Only their groups matter to it, so they join as
copies of the first row: their own values could overflow.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.laplace.solver import Solver, inverse_entries, solve
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.optimise.result import group_modes
from glmmbench.engine.optimise.search import Search
from glmmbench.engine.rows.linear import span_of
from glmmbench.engine.rows.table import Table
from glmmbench.errors import InputError
from glmmbench.model.distribution import Distribution
from glmmbench.model.model import Model
from glmmbench.model.parts import Parts, Predictor

_LEAST_DIAGONAL = 1e-6


class Slot(NamedTuple):
    """One standardised effect of each row."""

    predictor: str
    loading: Floats
    change: Floats
    """Rows by parameters: the derivative of loading times mode."""
    effect: NDArray[Any]
    """Each row's place among the solver's effects."""


class Conditional(NamedTuple):
    distribution: Distribution
    slots: list[Slot]
    covariances: Floats
    """For each pair of slots, the first at least the second, and each row."""
    objective: LaplaceObjective
    """Whose solver holds the curvature at the modes."""

    def gradient(self, slopes: Mapping[str, Floats]) -> Floats:
        """Through the random effects, of a quantity with these slopes in each predictor."""
        return np.asarray(
            sum(np.reshape(slopes.get(slot.predictor, 0.0), (-1, 1)) * slot.change for slot in self.slots)
        )

    def variance(self, slopes: Mapping[str, Floats]) -> Floats:
        weights = [slopes.get(slot.predictor, 0.0) * slot.loading for slot in self.slots]
        pairs = zip(*np.tril_indices(len(weights)), self.covariances, strict=True)
        return np.asarray(sum((1 + (a != b)) * weights[a] * weights[b] * entries for a, b, entries in pairs))

    def variances_of_sums(self, slopes: Mapping[str, Any], codes: NDArray[np.intp]) -> Floats:
        """Over the rows of each code, with the covariances between rows."""
        table, variances = self.objective.table, np.empty(codes.max() + 1)
        weights = [slopes.get(slot.predictor, 0.0) * slot.loading for slot in self.slots]
        for code, rows in enumerate(np.split(codes.argsort(), np.bincount(codes).cumsum()[:-1])):
            along = np.zeros(table.bounds[-1, 1])
            for slot, weight in zip(self.slots, weights, strict=True):
                np.add.at(along, slot.effect[rows], weight[rows])
            _solve_all(table, self.objective.solver, solved := along.copy())
            variances[code] = along @ solved
        return variances


def conditional_predictors(model: Model, values: Floats, parts: Parts | None) -> Conditional:
    joined, rows = (model, slice(None)) if parts is None else (_joined(model, parts), slice(model.nobs, None))
    objective = LaplaceObjective(joined)
    objective.accept_flat_modes()
    search = Search(objective)
    coordinates, positions = search.coordinates, objective.prepared.positions
    x = coordinates.from_values(values)
    point = objective.evaluate(x, None, 1e-8)
    if not np.isfinite(point.value):
        raise InputError("The random effects have no conditional modes at these estimates. Predict without them.")
    numbers, modes = iter(objective.prepared.numbers), point.state
    to_x, slots = np.nan_to_num(coordinates.inverse_jacobian(_barely_regular(x, coordinates))), []
    mode_slopes, units = modes.slopes.T @ to_x, np.eye(len(x))
    own = [term.matrix for part in (parts or model.predictors).values() for term in part.random]
    for position, (term, predictor, place) in enumerate(joined.layout.blocks):
        changes = np.array([coordinates.loadings(unit, position) for unit in units[place]])
        for column, loading in enumerate((own[position] @ coordinates.loadings(x, position)).T):
            effect = next(numbers)[term.codes[rows]]
            change = loading[:, None] * mode_slopes[effect]
            change += modes.values[effect, None] * (own[position] @ changes[:, :, column].T @ to_x[place])
            slots.append(Slot(predictor, loading, change, effect))
    covariances = np.empty((len(slots) * (len(slots) + 1) // 2, joined.nobs))
    _row_covariances(objective.table, objective.solver, covariances)
    if positions is not None:
        covariances = covariances[:, positions]
    effects = group_modes(search, x, modes.values)  # a new group's mode, which comes last, is 0
    return Conditional(Distribution.of(model, values, effects, parts), slots, covariances[:, rows], objective)


def _barely_regular(x: Floats, coordinates: Coordinates) -> Floats:
    """The SDs of a singular covariance are uncertain too. Without this, rounding would decide whether that counts."""
    lifted, diagonal = x.copy(), [column[0] for column in coordinates.factor_columns]
    lifted[diagonal] = np.maximum(x[diagonal], _LEAST_DIAGONAL)
    return lifted


def _joined(model: Model, parts: Parts) -> Model:
    joined = model.take(np.append(np.arange(model.nobs), np.zeros(len(parts["cond"].offset), np.intp)))
    weights = np.ones(joined.nobs) if joined.weights is None else joined.weights
    weights[model.nobs :] = 0.0
    predictors = {name: _with_groups(part, parts[name]) for name, part in joined.predictors.items()}
    return joined.replace(weights=weights, predictors=predictors, priors=())


def _with_groups(joined: Predictor, new: Predictor) -> Predictor:
    """With the last rows in the groups of `new`."""
    terms = []
    for old, added in zip(joined.random, new.random, strict=True):
        is_new = added.codes < 0
        codes = np.append(old.codes[: -len(is_new)], np.where(is_new, len(old.levels), added.codes)).astype(np.int32)
        levels = [*old.levels, ""] if is_new.any() else added.levels  # dependent levels were extended already
        terms.append(replace(old, levels=levels, codes=codes, structure=added.structure))
    return replace(joined, random=tuple(terms))


@kernel
def _solve_all(table: Table, solver: Solver, vector: Floats) -> None:
    for shard in range(len(table.bounds) - 1):
        solve(solver, span_of(table, shard), vector)


@kernel
def _row_covariances(table: Table, solver: Solver, covariances: Floats) -> None:
    for shard in range(len(table.bounds) - 1):
        span = span_of(table, shard)
        for a in range(len(table.effects)):
            for b in range(a + 1):
                inverse_entries(solver, table, span, a, b, covariances[a * (a + 1) // 2 + b, span.lo : span.hi])
