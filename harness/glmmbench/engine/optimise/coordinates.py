"""The map between the engine's parameters x and the values that are reported.

x holds the coefficients of the orthonormal columns, the entries of each random term's covariance factor L (diagonal
first; signs are free, so a variance of 0 lies inside the space), and the log dispersion.
"""

import math

import numpy as np
from scipy.linalg.lapack import dtrtri

from glmmbench.arrays import Floats
from glmmbench.engine.rows.table import Basis, Prepared
from glmmbench.model.parts import Block


def _to_user(basis: Basis) -> Floats:
    """The matrix that turns coefficients of the table's columns into coefficients of the user's."""
    inverse = dtrtri(basis.mixing, lower=1)[0].T if len(basis.mixing) else basis.mixing
    if basis.scales is None:
        return inverse
    whole = np.diag(1 / basis.scales)
    dense = np.arange(len(whole))[basis.dense]
    whole[np.ix_(dense, dense)] = inverse
    return whole


def _entries(block: Block) -> tuple[list[int], list[int]]:
    """The row and column in L of each of the block's parameters."""
    diagonal, pairs = list(range(len(block.term.columns))), block.term.pairs
    return diagonal + [second for _, second in pairs], diagonal + [first for first, _ in pairs]


class Coordinates:
    def __init__(self, prepared: Prepared) -> None:
        model = prepared.model
        self.layout = layout = model.layout
        self.count = len(prepared.table.parameters)
        self.centre, self.spread = prepared.centre, prepared.spread
        maps = [_to_user(basis) * self.spread for basis in prepared.bases]
        self._linear = np.zeros((self.count, self.count))
        self._linear[layout.cond, layout.cond] = maps[0]
        if model.zi is not None:
            self._linear[layout.zi, layout.zi] = maps[1]
        self.effect_maps = maps[1 + (model.zi is not None) :]
        self.factor_columns = [
            [block.parameters.start + place for place, own in enumerate(_entries(block)[1]) if own == column]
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
        factor[_entries(block)] = x[block.parameters]
        return to_user @ factor

    def to_values(self, x: Floats) -> tuple[Floats, Floats]:
        """The reported values, and their derivatives: one row per value and one column per element of x."""
        jacobian = self._linear.copy()
        values = jacobian @ x
        if self.centre:
            values[0] += self.centre
        for position, block in enumerate(self.layout.blocks):
            if len(block.term.columns) == 1:
                index = block.parameters.start
                jacobian[index, index] = slope = math.copysign(self.effect_maps[position].item(), x[index])
                values[index] = slope * x[index]
            else:
                values[block.parameters], jacobian[block.parameters, block.parameters] = self._correlated(x, position)
        if self.layout.dispersion is not None:
            values[-1] = jacobian[-1, -1] = math.exp(min(x[-1], 700.0)) * self.spread
        return values, jacobian

    def _correlated(self, x: Floats, position: int) -> tuple[Floats, Floats]:
        block, loadings = self.layout.blocks[position], self.loadings(x, position)
        rows, columns = _entries(block)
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
        fixed = slice(self.layout.zi.stop)
        inverse[fixed, fixed] = np.linalg.inv(jacobian[fixed, fixed])
        for _, _, place in self.layout.blocks:
            is_regular = np.linalg.cond(jacobian[place, place]) < 1e12
            inverse[place, place] = np.linalg.inv(jacobian[place, place]) if is_regular else np.nan
        if self.layout.dispersion is not None:
            inverse[-1, -1] = 1 / jacobian[-1, -1]
        return inverse

    def from_values(self, values: Floats) -> Floats:
        fixed = slice(self.layout.zi.stop)
        x = np.array(values, dtype=float)
        x[:1] -= self.centre
        x[fixed] = np.linalg.solve(self._linear[fixed, fixed], x[fixed])
        for block, to_user in zip(self.layout.blocks, self.effect_maps, strict=True):
            variances, axes = np.linalg.eigh(block.term.covariance(values[block.parameters]))
            root = np.linalg.solve(to_user, axes * np.sqrt(np.maximum(variances, 0)))
            factor = np.linalg.qr(root.T).R.T  # unlike Cholesky, allows a singular covariance
            x[block.parameters] = (factor * np.where(factor.diagonal() < 0, -1, 1))[_entries(block)]
        if self.layout.dispersion is not None:
            x[-1] = np.log(np.clip(values[-1] / self.spread, 1e-25, 1e25))
        return x
