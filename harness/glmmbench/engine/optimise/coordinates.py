"""The map between the engine's parameters x and the values that are reported.

x holds the coefficients of the orthonormal columns, the entries of each random term's covariance factor L (diagonal
first; signs are free, so a variance of 0 lies inside the space), and any other parameter on its free scale.
"""

import math

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel, unchecked
from glmmbench.compiled.vectors import fill, set_scaled
from glmmbench.engine.optimise.loadings import sd_of, sd_or_correlation, slope_in_column
from glmmbench.engine.rows.table import Prepared
from glmmbench.model.parameters import Support

_FARTHEST = math.log(1e25)
_NO_ENTRIES, _NO_LOADINGS = np.zeros((0, 3), np.int64), np.zeros((0, 0))


class Coordinates:
    def __init__(self, prepared: Prepared) -> None:
        model = prepared.model
        self.layout = layout = model.layout
        self.count, self._linear = len(model.parameters), prepared.to_user
        self.centre, self.spread = prepared.centre, prepared.spread
        self.factor_columns: list[list[int]] = []
        """For each column of each L: its parameters, the diagonal one first."""
        self._constants: list[tuple[int, Support, float]] = []
        """The parameters that x holds on their free scales, each with its unit."""
        entries = []
        for term, _, place in layout.blocks:
            first, start = len(self.factor_columns), place.start - layout.zi.stop
            self.factor_columns += [[] for _ in term.columns]
            for index, (r, s) in enumerate(zip(*term.structure.entries, strict=True), place.start):
                self.factor_columns[first + s].append(index)
                entries.append((index, start + r, start + s))
            for other in range(index + 1, place.stop):
                self._constants.append((other, model.parameters[other].support, 1.0))
        self._entries = np.array(entries) if entries else _NO_ENTRIES
        for index in layout.constants.values():
            unit = self.spread if index == layout.dispersion else 1.0
            self._constants.append((index, model.parameters[index].support, unit))

    @property
    def effect_maps(self) -> list[Floats]:
        """For each term: from its effects on the orthonormal columns to those on the user's."""
        places = (slice(place.start, place.start + len(term.columns)) for term, _, place in self.layout.blocks)
        return [self._linear[place, place] for place in places]

    def loadings(self, x: Floats, position: int) -> Floats:
        """The matrix that turns a level's standardised effects into its effects on the user's columns."""
        term, _, place = self.layout.blocks[position]
        start = place.start - self.layout.zi.stop
        return self.mapped(x)[2][start : start + len(term.columns), start : start + len(term.columns)]

    def to_values(self, x: Floats) -> tuple[Floats, Floats]:
        """The reported values, and their derivatives: one row per value and one column per element of x."""
        return self.mapped(x)[:2]

    def mapped(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Those two, and all the `loadings` in one matrix, where each term's begin as far in as its parameters do."""
        values, jacobian, loadings = np.empty(self.count), np.empty(self._linear.shape), _NO_LOADINGS
        if blocks := self.layout.blocks:
            size = blocks[-1].parameters.stop - blocks[0].parameters.start
            loadings = np.zeros((size, size))
        unchecked(_map, None, self._linear, self._entries, np.ascontiguousarray(x), values, jacobian, loadings)
        for index, lost in enumerate(self.centre):
            values[index] += lost
        for index, support, unit in self._constants:
            values[index] = value = support.value(x.item(index)) * unit
            jacobian[index, index] = support.slope(value)
        return values, jacobian, loadings

    def inverse_jacobian(self, x: Floats) -> Floats:
        """The derivatives of x in the reported values; NaN for a term whose covariance is singular."""
        jacobian, inverse = self.to_values(x)[1], np.zeros((self.count, self.count))
        for place in self.layout.fixed.values():
            inverse[place, place] = np.linalg.inv(jacobian[place, place])
        for (_, _, place), to_user in zip(self.layout.blocks, self.effect_maps, strict=True):
            unitless = jacobian[place, place].copy()
            unitless[: len(to_user)] /= np.linalg.norm(to_user, axis=1, keepdims=True)
            is_regular = np.linalg.cond(unitless) < 1e12
            inverse[place, place] = np.linalg.inv(jacobian[place, place]) if is_regular else np.nan
        for index, _, _ in self._constants:
            inverse[index, index] = 1 / jacobian[index, index]
        return inverse

    def from_values(self, values: Floats) -> Floats:
        x = np.array(values, dtype=float)
        x[: len(self.centre)] -= self.centre
        for place in self.layout.fixed.values():
            x[place] = np.linalg.solve(self._linear[place, place], x[place])
        for (term, _, place), to_user in zip(self.layout.blocks, self.effect_maps, strict=True):
            x[place][: len(term.structure.entries[0])] = term.structure.factor(
                values[place], np.asarray(np.linalg.inv(to_user), float)
            )
        with np.errstate(divide="ignore"):
            for index, support, unit in self._constants:
                x[index] = np.clip(support.free(values[index] / unit), -_FARTHEST, _FARTHEST)
        return x


@kernel
def _map(linear: Floats, entries: Integers, x: Floats, values: Floats, jacobian: Floats, loadings: Floats) -> None:
    """Coefficients, SDs and correlations. An entry of L is its parameter, then its row and column in `loadings`."""
    for j in range(len(x)):
        set_scaled(jacobian[j], linear[j], 1.0)
        values[j] = 0.0
        for k in range(j, len(x)):
            values[j] += linear[j, k] * x[k] if linear[j, k] else 0.0
    first = entries[0, 0] if len(entries) else 0
    basis = linear[first:, first:]
    for k in range(len(entries)):
        for a in range(len(loadings)):
            loadings[a, entries[k, 2]] += basis[a, entries[k, 1]] * x[entries[k, 0]]
    for j in range(len(entries)):
        own, a, b = entries[j, 0], entries[j, 1], entries[j, 2]
        if (
            sd_of(loadings, a) * sd_of(loadings, b) == 0.0
        ):  # an SD has a kink there, and takes the slope on the side of its sign
            fill(jacobian[own], 0.0)
            values[own], jacobian[own, own] = 0.0, np.copysign(basis[a, a], x[own]) if a == b else 0.0
            continue
        values[own] = sd_or_correlation(loadings, a, b)
        for k in range(len(entries)):
            r, s = entries[k, 1], entries[k, 2]
            jacobian[own, entries[k, 0]] = slope_in_column(loadings, a, b, s, basis[a, r], basis[b, r])
