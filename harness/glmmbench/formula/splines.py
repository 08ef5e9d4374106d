"""`bs()` and `ns()`, with the columns that R's splines package gives them."""

from typing import Any, NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.errors import InputError

MAX_COLUMNS, _MAX_DEGREE = 200, 20


class Basis(NamedTuple):
    knots: Floats
    """With each boundary knot repeated degree + 1 times."""
    degree: int
    mixing: Floats
    """B-splines by columns."""
    is_natural: bool = False
    """Beyond the boundary it is straight. Otherwise its outer pieces go on."""

    def curves(self) -> Any:
        from scipy.interpolate import BSpline

        return BSpline(self.knots, self.mixing, self.degree)


def learn_bs(values: Floats, degree: float = 3, intercept: float | bool = False, **placing: Any) -> Basis:
    if not float(degree).is_integer() or not 1 <= degree <= _MAX_DEGREE:
        raise InputError(f"The degree must be a whole number from 1 to {_MAX_DEGREE}.")
    return _b_splines(values, int(degree), bool(intercept), int(degree), **placing)


def learn_ns(values: Floats, intercept: float | bool = False, **placing: Any) -> Basis:
    """The cubic splines with no curvature at either boundary knot."""
    cubic = _b_splines(values, 3, bool(intercept), 1, **placing)
    curvatures = cubic.curves()(cubic.knots[[0, -1]], 2) + 0.0  # a negative zero would turn a reflection round
    straight = np.linalg.qr(curvatures.T, mode="complete")[0][:, 2:]
    return cubic._replace(mixing=cubic.mixing @ straight, is_natural=True)


def apply_basis(values: Floats, basis: Basis) -> Floats:
    curves = basis.curves()
    nearest = np.clip(values, *basis.knots[[0, -1]]) if basis.is_natural else values
    columns: Floats = curves(nearest)
    beyond = np.flatnonzero(nearest != values)
    columns[beyond] += curves(nearest[beyond], 1) * (values - nearest)[beyond, None]
    return columns if columns.shape[1] > 1 else columns[:, 0]


def _b_splines(
    values: Floats, degree: int, intercept: bool, fewest: int, df: float | None = None, **given: Floats
) -> Basis:
    """`fewest` is the number of columns with no inner knot and no intercept."""
    if not len(values) or values.min() == values.max():
        raise InputError("A spline needs a column that varies.")
    ends = np.sort(given.get("Boundary.knots", np.array([values.min(), values.max()])))
    if len(ends) != 2 or not np.isfinite(ends).all() or ends[0] == ends[1]:
        raise InputError("Boundary.knots must be two different numbers, such as c(0, 10).")
    inner = np.sort(given.get("knots", np.zeros(0)))
    if df is not None and "knots" not in given:
        if not float(df).is_integer() or not fewest + intercept <= df <= MAX_COLUMNS:
            raise InputError(f"df must be a whole number from {fewest + intercept} to {MAX_COLUMNS}.")
        inner = _quantile_knots(values, int(df) - fewest - intercept, *ends)
    if not ((inner > ends[0]) & (inner < ends[1])).all():
        raise InputError(f"The knots must lie strictly between the boundary knots, {ends[0]:g} and {ends[1]:g}.")
    knots = np.concatenate([np.full(degree + 1, ends[0]), inner, np.full(degree + 1, ends[1])])
    return Basis(knots, degree, np.eye(len(inner) + degree + 1)[:, 0 if intercept else 1 :])


def _quantile_knots(values: Floats, count: int, low: float, high: float) -> Floats:
    """Those that ties put on a boundary move an eighth of the way to the next one, as in R from 4.3."""
    if not count:
        return np.zeros(0)
    if not len(within := values[(values >= low) & (values <= high)]):
        raise InputError("No value lies between the boundary knots.")
    knots: Floats = np.quantile(within, np.linspace(0, 1, count + 2)[1:-1])
    for end, nearest in ((low, np.min), (high, np.max)):
        if (on_end := knots == end).all():
            raise InputError(f"So many values are {end:g} that every knot would be there. Give knots = c(...).")
        knots[on_end] += (nearest(knots[~on_end]) - end) / 8
    return knots
