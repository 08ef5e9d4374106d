"""Coordinates in which the objective is smooth at every boundary, and a unit step moves the predictor by about 1.

Coefficients are whitened by their design. A covariance is its Cholesky factor L, whose diagonal may take either sign.
A dispersion is t² or 1/t², so that t = 0 is the family's plain limit. A variance of 0, a correlation of 1 and an
infinite theta are then ordinary stationary points. A point has one coordinate for each of `model.parameters`.
"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.model.model import Model
from glmmbench.model.parts import Block

_SMALLEST_ROOT = 1e-6


class Coordinates:
    def __init__(self, model: Model) -> None:
        self.model, self.layout = model, model.layout
        self.size = len(model.parameters)
        self.unit = float(np.std(model.y) or 1.0) if model.family.is_linear else 1.0
        """The size of a large change in the count predictor."""
        self._power = -2 if model.family.plain_limit == np.inf else 2

        parts = [(self.layout.cond, model.cond, self.unit), (self.layout.zi, model.zi, 1.0)]
        self.coefficients = sum(len(part.terms) for _, part, _ in parts if part is not None)
        """How many there are. They come first."""
        self.whitening = np.eye(self.size)
        """Turns a change in the coefficients into a change in the point, and leaves the other coordinates alone."""
        for place, part, unit in parts:
            if part is not None:
                self.whitening[place, place] = _whitening(part.matrix) / unit
        self.colouring = np.asarray(np.linalg.inv(self.whitening), dtype=np.float64)
        self.designs = [(place, part.matrix @ self.colouring[place, place]) for place, part, _ in parts if part]
        """For the count part and any zero part: its coordinates, and the matrix that they multiply."""
        self._term_whitening = {
            block.parameters.start: _whitening(block.term.matrix) / (1.0 if (block.predictor == "zi") else self.unit)
            for block in self.layout.blocks
        }

    def effect_design(self, block: Block) -> Floats:
        """The matrix that multiplies L z, where z is a level's standard normal effects."""
        return block.term.matrix @ np.linalg.inv(self._term_whitening[block.parameters.start])

    def factor(self, block: Block, point: Floats) -> Floats:
        factor = np.zeros((len(block.term.columns),) * 2)
        factor[factor_entries(block)] = point[block.parameters]
        return factor

    def dispersion(self, point: Floats) -> tuple[float, float, float]:
        """The dispersion, and the first two derivatives of its log with respect to t."""
        if self.layout.dispersion is None:
            return np.nan, 0.0, 0.0
        root = point[self.layout.dispersion]
        root = np.copysign(max(abs(root), _SMALLEST_ROOT), root)
        return self.unit * root**self._power, self._power / root, -self._power / root**2

    def point(self, values: Floats) -> Floats:
        """Not finite if the values are outside the parameter space."""
        point = self.whitening @ np.concatenate([values[: self.coefficients], np.zeros(self.size - self.coefficients)])
        for block in self.layout.blocks:
            own, width = values[block.parameters], len(block.term.columns)
            if not np.isfinite(own[:width]).all() or (own[:width] < 0).any():
                return np.full(self.size, np.nan)
            # A correlation has no value, and does not matter, where an SD is 0.
            variances, axes = np.linalg.eigh(block.term.structure.covariance(np.nan_to_num(own)))
            if variances[0] < -1e-8 * variances[-1]:
                return np.full(self.size, np.nan)
            root = self._term_whitening[block.parameters.start] @ (axes * np.sqrt(np.maximum(variances, 0)))
            point[block.parameters] = _triangular_factor(root.T).T[factor_entries(block)]
        if (index := self.layout.dispersion) is not None:
            point[index] = self.finite(values)[index]
        return point

    def values(self, point: Floats) -> Floats:
        values = self.colouring @ point
        for block in self.layout.blocks:
            root = np.linalg.solve(self._term_whitening[block.parameters.start], self.factor(block, point))
            sds = np.linalg.norm(root, axis=1)
            directions = root / np.where(sds > 0, sds, 1.0)[:, None]
            correlations = [directions[first] @ directions[second] for first, second in block.term.structure.pairs]
            values[block.parameters] = [*sds, *np.clip(correlations, -1, 1)]
        if self.layout.dispersion is not None:
            values[self.layout.dispersion] = self.dispersion(point)[0]
        return values

    def finite(self, values: Floats) -> Floats:
        """`values` with t in place of the dispersion: a scale on which fits at its limit can be compared."""
        finite = np.array(values, dtype=float)
        if (index := self.layout.dispersion) is not None:
            with np.errstate(all="ignore"):
                finite[index] = (finite[index] / self.unit) ** (1 / self._power)
        return finite

    def jacobian(self, point: Floats) -> Floats:
        """d values / d point. The differences lead away from 0, where an SD has a corner."""
        jacobian, here = self.colouring.copy(), self.values(point)
        for index in range(self.coefficients, self.size):
            moved = point.copy()
            step = np.copysign(1e-6 * max(abs(point[index]), 1e-4), point[index])
            moved[index] += step
            jacobian[self.coefficients :, index] = (self.values(moved) - here)[self.coefficients :] / step
        return jacobian

    def leverages(self, jacobian: Floats) -> Floats:
        """The furthest that a unit of each parameter moves any row's predictor, or its own coordinates."""
        parts = zip(self.model.predictors.values(), (self.unit, 1.0), strict=False)
        columns = [np.abs(part.matrix).max(axis=0) / unit for part, unit in parts]
        return np.concatenate([*columns, 1 / np.linalg.norm(jacobian[self.coefficients :], axis=1)])

    def reach(self, directions: Floats) -> Floats:
        """For each column, the furthest that a step along it moves any row's predictor or any other coordinate."""
        reach = np.abs(directions[self.coefficients :]).max(axis=0, initial=0)
        for (place, design), unit in zip(self.designs, (self.unit, 1.0), strict=False):
            reach = np.maximum(reach, np.abs(design @ directions[place]).max(axis=0) / unit)
        return reach


def factor_entries(block: Block) -> tuple[list[int], list[int]]:
    """The row and column of L for each of a block's coordinates: the diagonal, then one entry for each correlation."""
    diagonal, pairs = list(range(len(block.term.columns))), block.term.structure.pairs
    return diagonal + [second for _, second in pairs], diagonal + [first for first, _ in pairs]


def _triangular_factor(matrix: Floats) -> Floats:
    """The upper triangular R with R'R = matrix' matrix and no negative number on its diagonal."""
    factor = np.asarray(np.linalg.qr(matrix, mode="r"))
    return factor * np.where(np.diag(factor) < 0, -1.0, 1.0)[:, None]


def _whitening(matrix: Floats) -> Floats:
    return _triangular_factor(matrix) / np.sqrt(len(matrix))
