"""Tests for a pattern in values that should be independent standard normals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc, ndtr

from glmmbench.analysis.bins import group_means
from glmmbench.analysis.columns import Column
from glmmbench.analysis.residuals import LEVEL
from glmmbench.arrays import Floats

SMALLEST_SHARE = 0.002
"""A pattern that explains less of the residuals' variance than this is let pass, however many rows show it."""
NEIGHBOURS = 5
PERMUTATIONS = 999


class Pattern(NamedTuple):
    p: float = 1.0
    share: float = np.nan
    """Of the variance, adjusted for the degrees of freedom. NaN where the data allow no test."""

    @property
    def tested(self) -> bool:
        return not np.isnan(self.share)

    def found(self, comparisons: int = 1) -> bool:
        return self.p * comparisons < LEVEL and self.share > SMALLEST_SHARE


def pattern(values: Floats, column: Column) -> Pattern:
    """An F test of a factor's levels, or of a polynomial in a number's ranks, of higher degree with many rows."""
    known = ~np.isnan(column.values)
    values = values[known]
    distinct, codes, sizes = np.unique(column.values[known], return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        return Pattern()
    if column.levels is not None or len(distinct) <= 4:
        fitted, df = group_means(codes, values)[codes], len(distinct) - 1
    else:
        ranks = (np.cumsum(sizes) - sizes / 2)[codes] / len(codes)
        df = min(len(distinct) - 1, 3 if len(values) < 300 else 5)
        basis = np.polynomial.legendre.legvander(2 * ranks - 1, df)
        fitted = basis @ np.linalg.lstsq(basis, values, rcond=None)[0]
    left, unexplained = len(values) - df - 1, (values - fitted).var()
    if left < 3 or unexplained == 0:
        return Pattern()
    ratio = fitted.var() / df / (unexplained / left)
    return Pattern(float(fdtrc(df, left, ratio)), float(1 - unexplained / left * (len(values) - 1) / values.var()))


def serial_correlation(values: Floats, time: Floats, site: NDArray[np.intp]) -> tuple[float, Pattern]:
    """The correlation from one time to the next within a site, tested for being positive.

    Rows that share a site and a time count as one, so that a difference between times is not taken for memory.
    """
    (sites, _), cells, sizes = np.unique([site, time], axis=1, return_inverse=True, return_counts=True)
    scores = group_means(cells, values - values.mean()) * np.sqrt(sizes)
    follows = sites[1:] == sites[:-1]
    if follows.sum() < 10:
        return np.nan, Pattern()
    earlier, later = scores[:-1][follows], scores[1:][follows]
    correlation = float(earlier @ later / np.sqrt((earlier @ earlier) * (later @ later)))
    return correlation, Pattern(float(ndtr(-correlation * np.sqrt(follows.sum()))), correlation**2)


def morans_i(values: Floats, places: Floats) -> tuple[float, Pattern]:
    """Moran's I over each place's nearest neighbours, tested by permutation for being positive."""
    from scipy.spatial import KDTree

    if len(values) < 2 * NEIGHBOURS or values.std() == 0:
        return np.nan, Pattern()
    nearest = KDTree(places).query(places, NEIGHBOURS + 1)[1]
    is_other = nearest != np.arange(len(values))[:, None]  # among places that coincide, the first need not be itself
    neighbours = np.take_along_axis(nearest, np.argsort(~is_other, axis=1, kind="stable"), axis=1)[:, :NEIGHBOURS]
    scores, rng = (values - values.mean()) / values.std(), np.random.default_rng(0)
    arrangements = (scores if turn == 0 else rng.permutation(scores) for turn in range(PERMUTATIONS + 1))
    indices = np.array([(arranged @ arranged[neighbours]).mean() / len(scores) for arranged in arrangements])
    return float(indices[0]), Pattern(float(np.mean(indices >= indices[0])), float(indices[0] ** 2))
