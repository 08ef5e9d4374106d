"""Whether the numbers in some rows of a column are the sums or the means of groups of its other rows."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats

Mask: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.intp]

_POWERS = 10.0 ** np.arange(7)


class Match(NamedTuple):
    """For each suspect row. An empty cell neither agrees nor differs."""

    digits: Floats
    agrees: Mask
    differs: Mask


def match(numbers: Floats, suspects: Codes, data: Mask, groups: Codes) -> Match:
    """Each suspect against the `data` rows of its group."""
    usable, stated, own = data & np.isfinite(numbers), numbers[suspects], groups[suspects]
    values, members, nothing = numbers[usable], groups[usable], np.zeros(len(suspects))
    if not len(values):
        return Match(nothing, nothing > 0, nothing > 0)

    def summed(weights: Floats | Mask | None) -> Floats:
        return np.asarray(np.bincount(members, weights, own.max() + 1)[own], float)

    with np.errstate(all="ignore"):
        count, total, step = summed(None), summed(values), _last_place(values[:200]).min()
        # What was added up may have had more decimals than were saved.
        slack = np.maximum(step * np.sqrt(count) / 2 if step < 1 else 1e-9, 1e-12 * np.abs(stated))
        shown = np.maximum(_last_place(stated), step / 1000)
        is_sum, is_mean = np.abs(stated - total) <= slack, np.abs(stated - total / count) <= 0.501 * shown
        agrees = (count > 1) & (is_sum | is_mean)
        if not agrees.any():
            return Match(nothing, agrees, np.isfinite(stated))
        terms, spread = summed(values != 0), np.sqrt(np.maximum(summed(values**2) / count - (total / count) ** 2, 0))
        sum_digits = np.log10((1 + np.abs(stated) / np.maximum(step, 2 * slack)) * terms)
        mean_digits = np.log10(np.maximum(spread / shown, 1))
    # A year or a dose in the middle of an even series is its mean by design.
    is_new = ~occur(stated, values) & ((step < 1) | (shown < 1))
    digits = np.where(is_sum & (terms > 1), sum_digits, np.where(agrees & is_mean & is_new, mean_digits, 0))
    return Match(digits, agrees, np.isfinite(stated) & ~agrees)


def occur(few: Floats | Codes, among: Floats | Codes) -> Mask:
    """As `np.isin`, which would also sort the positions of all the values."""
    ordered = np.sort(among)
    return np.asarray(ordered.searchsorted(few, "right") > ordered.searchsorted(few)) & ~np.isnan(few)


def _last_place(values: Floats) -> Floats:
    """1 for 12, and 0.01 for 12.25."""
    is_whole = np.abs(np.rint(values[:, None] * _POWERS) / _POWERS - values[:, None]) < 1e-9
    is_whole[:, -1] = True
    return np.asarray(1 / _POWERS[is_whole.argmax(axis=1)])
