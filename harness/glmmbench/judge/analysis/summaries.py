"""Means of a quantity over the bins or levels of a column."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.contract.fit import Z_95
from glmmbench.judge.analysis.layers import group_means, layer, quantile_bins
from glmmbench.judge.exhibit import Layer

FEWEST_PRIVATE_ROWS = 5
"""Where rows may not be stored, neither is a summary of fewer than this."""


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


def mean_intervals(bins: Bins, values: Floats, label: str) -> Layer:
    """Each bin's mean, with a 95% interval from the SD of all the values."""
    means, reach = bins.means(values), Z_95 * values.std() / np.sqrt(bins.sizes[bins.shown])
    return layer("intervals", x=bins.x, y=means, lower=means - reach, upper=means + reach, label=label)
