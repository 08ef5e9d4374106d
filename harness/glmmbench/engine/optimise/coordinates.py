"""The map between the engine's parameters x and the values that are reported.

x holds the coefficients of the orthonormal columns, the entries of each random term's covariance factor L (diagonal
first; signs are free, so a variance of 0 lies inside the space), and any other parameter on its free scale.
"""

import math

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.rows.table import Prepared

_FARTHEST = math.log(1e25)


class Coordinates:
    def __init__(self, prepared: Prepared) -> None:
        model = prepared.model
        self.layout = layout = model.layout
        self.count = len(prepared.table.parameters)
        self.centre, self.spread = prepared.centre, prepared.spread
        self._constants = [
            (index, parameter.support, self.spread if parameter.role == "dispersion" else 1.0)
            for index, parameter in enumerate(model.parameters[layout.zi.stop :], layout.zi.stop)
            if parameter.role in ("dependence", "dispersion", "shape")
        ]
        """The parameters that x holds on their free scales, each with its unit."""
        self._linear = np.zeros((self.count, self.count))
        for place, to_user in zip(layout.fixed.values(), prepared.to_user, strict=False):
            self._linear[place, place] = to_user
        self._linear[layout.cond] *= prepared.unit
        self.effect_maps = [
            to_user * prepared.unit if block.predictor == "cond" else to_user
            for block, to_user in zip(layout.blocks, prepared.to_user[len(layout.fixed) :], strict=True)
        ]
        self.factor_columns = [
            [
                block.parameters.start + place
                for place, own in enumerate(block.term.structure.entries[1])
                if own == column
            ]
            for block in layout.blocks
            for column in range(len(block.term.columns))
        ]
        """For each column of each L: its parameters, the diagonal one first."""

    def loadings(self, x: Floats, position: int) -> Floats:
        """The matrix that turns a level's standardised effects into its effects on the user's columns."""
        block, to_user = self.layout.blocks[position], self.effect_maps[position]
        if len(to_user) == 1:
            return to_user * x[block.parameters.start]
        factor = np.zeros(to_user.shape)
        factor[block.term.structure.entries] = x[block.parameters]
        return to_user @ factor

    def to_values(self, x: Floats) -> tuple[Floats, Floats]:
        """The reported values, and their derivatives: one row per value and one column per element of x."""
        jacobian = self._linear.copy()
        values = jacobian @ x
        if self.centre:
            values[: len(self.centre)] += self.centre
        for position, block in enumerate(self.layout.blocks):
            if len(block.term.columns) == 1:
                index = block.parameters.start
                jacobian[index, index] = slope = math.copysign(self.effect_maps[position].item(), x[index])
                values[index] = slope * x[index]
            else:
                values[block.parameters], jacobian[block.parameters, block.parameters] = self._correlated(x, position)
        for index, support, unit in self._constants:
            values[index] = value = support.value(x.item(index)) * unit
            jacobian[index, index] = support.slope(value)
        return values, jacobian

    def _correlated(self, x: Floats, position: int) -> tuple[Floats, Floats]:
        block, loadings = self.layout.blocks[position], self.loadings(x, position)
        rows, columns = block.term.structure.entries
        width, covariance = len(loadings), loadings @ loadings.T
        half = self.effect_maps[position][:, None, rows] * loadings[None, :, columns]
        changes = (half + half.transpose(1, 0, 2))[rows, columns]
        sds = np.sqrt(covariance.diagonal())
        reciprocal = 1 / np.where(sds > 0, sds, np.inf)
        sd_changes = changes[:width] * reciprocal[:, None] / 2
        first, second = rows[width:], columns[width:]
        scale = reciprocal[first] * reciprocal[second]
        correlations = np.clip(covariance[first, second] * scale, -1, 1)
        relative = sd_changes * reciprocal[:, None]
        correlation_changes = changes[width:] * scale[:, None] - correlations[:, None] * (
            relative[first] + relative[second]
        )
        return np.concatenate([sds, correlations]), np.concatenate([sd_changes, correlation_changes])

    def inverse_jacobian(self, x: Floats) -> Floats:
        """The derivatives of x in the reported values; NaN for a term whose covariance is singular."""
        jacobian, inverse = self.to_values(x)[1], np.zeros((self.count, self.count))
        for place in self.layout.fixed.values():
            inverse[place, place] = np.linalg.inv(jacobian[place, place])
        for _, _, place in self.layout.blocks:
            is_regular = np.linalg.cond(jacobian[place, place]) < 1e12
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
