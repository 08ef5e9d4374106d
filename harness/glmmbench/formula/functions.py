"""R's functions of each row's values, on arrays."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.errors import InputError
from glmmbench.formula.factors import Factor, interaction


def _special(name: str) -> Callable[[Floats], Floats]:
    def function(values: Floats) -> Floats:
        import scipy.special

        return np.asarray(getattr(scipy.special, name)(values))

    return function


ELEMENTWISE: dict[str, Callable[[Floats], Floats]] = {
    "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "expm1": np.expm1, "sqrt": np.sqrt,
    "abs": np.abs, "sign": np.sign, "floor": np.floor, "ceiling": np.ceil, "trunc": np.trunc,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "tanh": np.tanh, "asinh": np.arcsinh, "atanh": np.arctanh,
    "qlogis": _special("logit"), "plogis": _special("expit"), "qnorm": _special("ndtri"), "pnorm": _special("ndtr"),
    "offset": np.positive,
}  # fmt: skip
PARALLEL: dict[str, Any] = {"pmin": np.minimum, "pmax": np.maximum}


def rounded(values: Floats, digits: float = 0) -> Floats:
    """R takes the nearer of the two candidates as they are stored, so 0.15 becomes 0.1; a true tie goes to the even."""
    scale = np.float64(10) ** np.rint(digits)
    floor = np.floor(values * scale)
    down, up = floor / scale, np.ceil(values * scale) / scale
    nearer = np.where((values - down < up - values) | ((values - down == up - values) & (floor % 2 == 0)), down, up)
    return np.where(np.abs(values * scale) < 1e15, nearer, values) + 0.0


def equal_breaks(values: Floats, count: float) -> Floats:
    """Intervals of one width, whose outer ends lie a thousandth of the range beyond the values."""
    if not 2 <= count <= 1000 or not len(values) or values.min() == values.max():
        raise InputError("cut() needs a column that varies, and from 2 to 1,000 intervals or their breaks.")
    breaks = np.linspace(values.min(), values.max(), int(count) + 1)
    breaks[[0, -1]] += np.ptp(values) / 1000 * np.array([-1, 1])
    return breaks


def cut(values: Floats, breaks: Floats, labels: Sequence[str] | None, right: bool, include_lowest: bool) -> Factor:
    """The code is -1 outside the breaks, which are sorted."""
    count = len(breaks) - 1
    if not (np.diff(breaks) > 0).all():
        raise InputError("The breaks must be different numbers.")
    if labels is not None and not len(labels) == len(set(labels)) == count:
        raise InputError(f"These breaks need {count:,} different labels.")
    codes = np.searchsorted(breaks, values, "left" if right else "right") - 1
    if include_lowest:
        codes[values == breaks[0 if right else -1]] = 0 if right else count - 1
    codes[codes >= count] = -1
    return Factor(codes.astype(np.int32), tuple(labels or _interval_labels(breaks, right, include_lowest)))


def _interval_labels(breaks: Floats, right: bool, include_lowest: bool) -> list[str]:
    """With three digits, or as many as tell the breaks apart."""
    for digits in range(3, 18):
        ends = [f"{end + 0.0:.{digits}g}".replace("-inf", "-Inf").replace("inf", " Inf") for end in breaks]
        if len(set(ends)) == len(ends):
            break
    opening, closing = "(]" if right else "[)"
    labels = [f"{opening}{low},{high}{closing}" for low, high in pairwise(ends)]
    if include_lowest:
        outer = 0 if right else -1
        labels[outer] = f"[{labels[outer][1:-1]}]"
    return labels


def crossed(factors: Sequence[Factor], separator: str) -> Factor:
    """R's `interaction()`, in whose levels the first factor varies fastest."""
    codes = interaction(factors[::-1]).codes
    found, rows = np.unique(codes, return_index=True)
    parts = [np.array(factor.levels, object)[factor.codes[rows[found >= 0]]] for factor in factors]
    levels = tuple(reduce(lambda left, right: left + separator + right, parts))
    if len(set(levels)) < len(levels):
        raise InputError("Two combinations would get the same name. Give another separator, such as sep = '_'.")
    return Factor(codes, levels)
