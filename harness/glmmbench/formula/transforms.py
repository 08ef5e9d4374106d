"""The functions that learn from a column, so that new rows can be transformed as the fitted ones were."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.errors import InputError
from glmmbench.formula.splines import apply_basis, learn_bs, learn_ns

MAX_DEGREE = 20
VECTOR_OPTIONS = ("knots", "Boundary.knots")


class Transform(NamedTuple):
    options: tuple[str, ...]
    learn: Callable[..., Any]
    """(the column's finite values, options) -> what `apply` needs."""
    apply: Callable[[Floats, Any], Floats]


def _learn_scale(values: Floats, center: float | bool = True, scale: float | bool = True) -> tuple[float, float]:
    middle = float(values.sum() / max(1, len(values)) if center is True else center)
    if scale is not True:
        return middle, float(scale or 1)
    if len(values) < 2 or values.min() == values.max():
        raise InputError("A column that does not vary cannot be scaled.")
    return middle, float(np.linalg.norm(values - middle) / np.sqrt(len(values) - 1))


def _apply_scale(values: Floats, learnt: tuple[float, float]) -> Floats:
    return (values - learnt[0]) / learnt[1]


def _learn_poly(values: Floats, degree: float = 1, raw: float | bool = False) -> list[tuple[float, float, float]]:
    """The steps (a, b, c) of the recurrence P[k+1] = ((x - a) P[k] - b P[k-1]) / c, for orthonormal polynomials."""
    if not float(degree).is_integer() or not 1 <= degree <= MAX_DEGREE:
        raise InputError(f"The degree must be a whole number from 1 to {MAX_DEGREE}.")
    if raw:
        return [(0.0, 0.0, 1.0)] * int(degree)
    if len(np.unique(values)) <= degree:
        raise InputError("The degree must be less than the number of distinct values.")
    steps = []
    previous, current, back = np.zeros_like(values), np.ones_like(values), 0.0
    for _ in range(int(degree)):
        middle = (values * current) @ current / (current @ current)
        following = (values - middle) * current - back * previous
        length = np.linalg.norm(following)
        steps.append((float(middle), float(back), float(length)))
        previous, current, back = current, following / length, float(length / (current @ current))
    return steps


def _apply_poly(values: Floats, steps: list[tuple[float, float, float]]) -> Floats:
    columns = [np.zeros_like(values), np.ones_like(values)]
    for middle, back, length in steps:
        columns.append(((values - middle) * columns[-1] - back * columns[-2]) / length)
    return np.column_stack(columns[2:]) if len(steps) > 1 else columns[2]


def _summary(function: Callable[[Floats], Any]) -> Transform:
    """One number for the whole column. Missing values never count, whatever `na.rm` says."""
    return Transform(
        ("na.rm",),
        lambda values, **_: float(function(values)) if len(values) > 1 else np.nan,
        lambda values, learnt: np.broadcast_to(learnt, values.shape),
    )


TRANSFORMS = {
    "center": Transform((), lambda values: _learn_scale(values, scale=False), _apply_scale),
    "scale": Transform(("center", "scale"), _learn_scale, _apply_scale),
    "poly": Transform(("degree", "raw"), _learn_poly, _apply_poly),
    "bs": Transform(("df", "knots", "degree", "intercept", "Boundary.knots"), learn_bs, apply_basis),
    "ns": Transform(("df", "knots", "intercept", "Boundary.knots"), learn_ns, apply_basis),
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "sd": _summary(lambda values: values.std(ddof=1)),
    "min": _summary(np.min),
    "max": _summary(np.max),
}
