"""The integrals over the effects of a batch of groups, and their derivatives.

With effects written as L z, the parameters enter only through each row's channels, and the derivatives of a group's log
integral are moments over its nodes (Louis 1982): the gradient is the mean score, and the Hessian is the mean Hessian
plus the variance of the score.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.judge.referee.nodes import Peaks, log_sum, rule
from glmmbench.judge.referee.rows import COUNT, Observations, RowDensity, Terms

_ELEMENTS_AT_ONCE = 1 << 16


class Bundle(NamedTuple):
    """Coordinates that move one channel, each by its column of `matrix`, times one dimension of z or none."""

    coordinates: list[int]
    channel: int
    matrix: Floats | None
    """None stands for a column of ones."""
    dimension: int | None = None


@dataclass(frozen=True)
class Groups:
    """Whole groups at one point, their rows in order."""

    rows: NDArray[np.intp]
    """Each row's place in the model."""
    sizes: NDArray[np.intp]
    fixed: Observations
    """At effects of 0."""
    loadings: Floats
    """Dimensions by rows: what a unit of z adds to the channel that it drives."""
    drives: tuple[int, ...]
    density: RowDensity

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        return np.cumsum(self.sizes) - self.sizes

    def take(self, chosen: NDArray[np.bool_]) -> "Groups":
        if chosen.all():
            return self
        kept = np.flatnonzero(self.by_row(chosen))
        fixed = self.fixed.take(kept)
        return Groups(self.rows[kept], self.sizes[chosen], fixed, self.loadings[:, kept], self.drives, self.density)

    def shifted(self, shift: Floats | float, channel: int = COUNT) -> "Groups":
        return replace(self, fixed=self.fixed.shifted(shift, channel))

    def by_row(self, by_group: np.ndarray) -> np.ndarray:
        return np.repeat(by_group, self.sizes, axis=-1)

    def by_group(self, by_row: Floats) -> Floats:
        return np.add.reduceat(by_row, self.starts, axis=-1)

    def at(self, z: Floats) -> Observations:
        """The rows at effects z, whose last axes are groups and dimensions."""
        eta = np.broadcast_to(self.fixed.predictors[COUNT], (*z.shape[:-2], len(self.rows)))
        rows = self.fixed._replace(predictors=self.fixed.predictors | {COUNT: eta})
        for dimension, channel in enumerate(self.drives):
            rows = rows.shifted(self.loadings[dimension] * self.by_row(z[..., dimension]), channel)
        return rows

    def probe(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        """Each group's log density, and its gradient and Hessian in z."""
        terms = self.density.terms(self.at(z), tuple(sorted(set(self.drives))))
        gradient, hessian = np.empty(z.shape), np.empty((*z.shape, z.shape[1]))
        for a, channel in enumerate(self.drives):
            gradient[:, a] = self.by_group(terms[(channel,)] * self.loadings[a])
            for b, other in enumerate(self.drives[: a + 1]):
                curvature = terms[other, channel] * self.loadings[a] * self.loadings[b]
                hessian[:, a, b] = hessian[:, b, a] = self.by_group(curvature)
        return self.by_group(terms[()]), gradient, hessian

    def log_integrals(self, peaks: Peaks, count: int) -> Floats:
        """Each group's, with `count` nodes per dimension."""
        return log_sum(np.concatenate([log_terms for _, _, log_terms in self._nodes(peaks, count, ())]))

    def derivatives(
        self, peaks: Peaks, count: int, log_integrals: Floats, bundles: Sequence[Bundle], size: int
    ) -> tuple[Floats, Floats]:
        """The gradient and Hessian of the sum of the log integrals."""
        columns = [
            np.ones((1, len(self.rows))) if bundle.matrix is None else bundle.matrix.T.take(self.rows, axis=1)
            for bundle in bundles
        ]
        pairs = list(combinations_with_replacement(range(len(bundles)), 2))
        mean_curvature = np.zeros((len(pairs), len(self.rows)))
        mean_score, hessian = np.zeros((len(self.sizes), size)), np.zeros((size, size))
        for z, terms, log_terms in self._nodes(peaks, count, tuple(sorted({bundle.channel for bundle in bundles}))):
            weights = np.nan_to_num(np.exp(log_terms - log_integrals))
            if not weights.all():
                negligible = self.by_row(weights == 0)
                for array in terms.values():
                    array[negligible] = 0.0
            factors = [1.0 if bundle.dimension is None else z[:, :, bundle.dimension] for bundle in bundles]
            scores = np.zeros((*weights.shape, size))
            for bundle, own_columns, factor in zip(bundles, columns, factors, strict=True):
                for coordinate, column in zip(bundle.coordinates, own_columns, strict=True):
                    scores[:, :, coordinate] = self.by_group(terms[(bundle.channel,)] * column) * factor
            weighted = scores * weights[:, :, None]
            mean_score += weighted.sum(axis=0)
            hessian += weighted.reshape(weights.size, size).T @ scores.reshape(weights.size, size)
            for total, (a, b) in zip(mean_curvature, pairs, strict=True):
                curvature = terms[tuple(sorted((bundles[a].channel, bundles[b].channel)))]
                total += np.einsum("kn,kn->n", curvature, self.by_row(weights * factors[a] * factors[b]))
        hessian -= mean_score.T @ mean_score
        for total, (a, b) in zip(mean_curvature, pairs, strict=True):
            block = (columns[a] * total) @ columns[b].T
            hessian[np.ix_(bundles[a].coordinates, bundles[b].coordinates)] += block
            if a != b:
                hessian[np.ix_(bundles[b].coordinates, bundles[a].coordinates)] += block.T
        return mean_score.sum(axis=0), hessian

    def _nodes(self, peaks: Peaks, count: int, channels: tuple[int, ...]) -> Iterator[tuple[Floats, Terms, Floats]]:
        """For a few nodes at a time: z, the rows' terms, and the log of each node's share of each integral."""
        nodes, log_weights = rule(count, len(self.drives))
        inner = 1 if self.density.observation_sd is None else self.density.nodes
        at_once = max(1, _ELEMENTS_AT_ONCE // (len(self.rows) * inner))
        for start in range(0, len(nodes), at_once):
            z, log_terms = peaks.place(nodes[start : start + at_once], log_weights[start : start + at_once])
            terms = self.density.terms(self.at(z), channels)
            yield z, terms, log_terms + self.by_group(terms[()])
