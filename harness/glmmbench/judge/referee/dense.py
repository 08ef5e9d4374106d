"""Laplace's approximation for dependent levels and smooths, from each structure's covariance and by dense algebra.

The engines work from the precision, so the two agree only if both are right.
"""

from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.judge.referee.coordinates import Coordinates
from glmmbench.judge.referee.rows import CHANNEL, COUNT, ZERO, Observations, RowDensity
from glmmbench.model.model import Model
from glmmbench.model.structures._dependent import Dependent

_MOST_PRODUCTS = 1e8  # in one Hessian
_NUDGE = 1e-5  # the change in a predictor that gives a third derivative from two second ones


def is_within_reach(model: Model) -> bool:
    effects = model.layout.effect_count
    in_the_mean = all(block.predictor == "cond" for block in model.layout.blocks)
    return in_the_mean and max(model.nobs, effects) * effects**2 <= _MOST_PRODUCTS


class DenseLaplace:
    def __init__(self, coordinates: Coordinates) -> None:
        self._coordinates, model = coordinates, coordinates.model
        self._density, self._constant = RowDensity(model.family, coordinates.unit), model.log_constant()
        self._mode = np.zeros(model.layout.effect_count)
        """The last that was found, from which the next search starts."""

    @np.errstate(all="ignore")
    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The value, and its slope in the coefficients."""
        coordinates, model = self._coordinates, self._coordinates.model
        predictors = {CHANNEL[name]: value for name, value in coordinates.predictors(point).items()}
        try:
            loadings = self._loadings(point)
            rows = self._at_mode(Observations(model.y, model.sizes, model.multipliers, predictors), loadings)
            terms = self._density.terms(rows, (COUNT, ZERO) if model.zi else (COUNT,))
            factor = np.linalg.cholesky(_information(loadings, terms[COUNT, COUNT]))
        except np.linalg.LinAlgError:
            self._mode = np.zeros(len(self._mode))
            return np.nan, np.full(coordinates.coefficients, np.nan)
        value = self._constant + terms[()].sum() - self._mode @ self._mode / 2 - np.log(factor.diagonal()).sum()
        spread = np.linalg.solve(factor, loadings.T)
        self._last = -terms[COUNT, COUNT], spread

        def through_determinant(channel: int) -> Floats:
            up, down = (self._density.terms(rows.shifted(by, channel), (COUNT,)) for by in (_NUDGE, -_NUDGE))
            return np.asarray((up[COUNT, COUNT] - down[COUNT, COUNT]) * (spread**2).sum(axis=0) / (4 * _NUDGE))

        through_mode = spread.T @ (spread @ through_determinant(COUNT))
        slopes = [
            design.T @ (terms[(channel,)] + through_determinant(channel) + terms[COUNT, channel] * through_mode)
            for name, (_, design) in coordinates.designs.items()
            if (channel := CHANNEL[name]) in (COUNT, ZERO)
        ]
        return float(value), np.concatenate(slopes)

    def linear_information(self) -> Floats:
        """Of a Gaussian model's coefficients, at the last point that had a value."""
        (weights, spread), (_, design) = self._last, self._coordinates.designs["cond"]
        weighted = weights[:, None] * design
        shared = spread @ weighted
        return np.asarray(design.T @ weighted - shared.T @ shared)

    def _loadings(self, point: Floats) -> Floats:
        """Rows by independent standard normal effects."""
        coordinates, values, parts = self._coordinates, self._coordinates.values(point), []
        for block in coordinates.layout.blocks:
            term = block.term
            root: Any = np.eye(len(term.levels))
            if isinstance(term.structure, Dependent):
                root = np.linalg.cholesky(term.structure.correlation(values[block.parameters][1:]) + 1e-10 * root)
            parts += [
                sum((shares[column] * weights)[:, None] * root[codes] for column, codes, weights in term.loads)
                for shares in coordinates.root(block, point).T
            ]
        return np.hstack(parts)

    def _at_mode(self, rows: Observations, loadings: Floats) -> Observations:
        """Newton's method, in steps that move no predictor far."""
        for _ in range(100):
            moved = rows.shifted(loadings @ self._mode)
            terms = self._density.terms(moved, (COUNT,))
            slope, curvatures = terms[(COUNT,)] @ loadings - self._mode, terms[COUNT, COUNT]
            step = np.linalg.solve(_information(loadings, curvatures), slope)
            if step @ slope < 0:  # a mixture need not be concave
                step = np.linalg.solve(_information(loadings, -np.abs(curvatures)), slope)
            if not np.isfinite(step).all():
                break
            self._mode += step * min(1.0, self._density.longest_step(np.abs(loadings @ step).max()))
            if step @ slope < 1e-10:
                return rows.shifted(loadings @ self._mode)
        raise np.linalg.LinAlgError


def _information(loadings: Floats, curvatures: Floats) -> Floats:
    return np.eye(loadings.shape[1]) - loadings.T @ (curvatures[:, None] * loadings)
