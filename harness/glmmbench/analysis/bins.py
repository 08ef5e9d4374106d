"""Bins and samples of rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.arrays import Floats

FEWEST_PRIVATE_ROWS = 5
"""Where rows may not be stored, neither is a summary of fewer than this."""
MAX_POINTS = 200


class Bins(NamedTuple):
    codes: NDArray[np.intp]
    centres: Floats
    sizes: NDArray[np.intp]
    shown: NDArray[np.bool_]

    def means(self, values: Floats) -> Floats:
        return group_means(self.codes, values)[self.shown]

    def quantiles(self, values: Floats, probabilities: list[float]) -> Floats:
        """Probabilities by bins."""
        order = np.argsort(self.codes.astype(np.int16), kind="stable")  # short integers get a radix sort
        groups = np.split(values[order], np.cumsum(self.sizes)[:-1])
        found = [np.quantile(group, probabilities) for group, shown in zip(groups, self.shown, strict=True) if shown]
        return np.reshape(found, (-1, len(probabilities))).T

    @property
    def x(self) -> Floats:
        return self.centres[self.shown]


def bins_of(x: Floats, most: int, private: bool) -> Bins:
    """One bin for each value, if there are no more than `most`; else bins of about equally many rows."""
    distinct = pd.unique(x)
    codes = np.searchsorted(np.sort(distinct), x) if len(distinct) <= most else quantile_bins(x, most)
    sizes = np.bincount(codes)
    return Bins(codes, group_means(codes, x), sizes, sizes >= (FEWEST_PRIVATE_ROWS if private else 1))


def quantile_bins(x: Floats, most: int, least_rows: int = 10) -> NDArray[np.intp]:
    """Each value's bin, 0, 1, ...; bins hold about equally many values, and equal values share one."""
    count = max(1, min(most, len(x) // least_rows))
    edges = np.unique(np.quantile(x, np.arange(1, count) / count))
    bins = np.searchsorted(edges, x, side="left")
    return (np.cumsum(np.bincount(bins) > 0) - 1)[bins]


def group_means(codes: NDArray[np.integer], values: Floats, groups: int = 0) -> Floats:
    """NaN for a group without rows."""
    sizes = np.bincount(codes, minlength=groups)
    return np.bincount(codes, values, minlength=groups) / np.where(sizes > 0, sizes, np.nan)


def thinned(*axes: Floats, limit: int = MAX_POINTS) -> NDArray[np.intp]:
    """The indices of about `limit` points: a random choice, and the extremes on each axis."""
    count = len(axes[0])
    if count <= limit:
        return np.arange(count)
    edge = max(1, limit // 50)
    ends = [np.argpartition(side * axis, edge)[:edge] for axis in axes for side in (1, -1)]
    chosen = np.random.default_rng(0).choice(count, limit - edge * len(ends), replace=False)
    return np.unique(np.concatenate([chosen, *ends]))
