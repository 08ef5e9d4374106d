"""Turns a family's formulas for one row into a compiled loop that engines call by address.

A family's `terms(y, trials, eta, log_dispersion)` gives the log density, less its constant, and its derivatives. With e
for eta and d for the log dispersion they come as (l, e, ee, eee) and, in a family with a dispersion, (d, ed, eed, dd).
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, TypeAlias

from glmmbench.compiled.jit import callback, scalar

Terms: TypeAlias = tuple[float, float, float, float]
DispersedTerms: TypeAlias = tuple[float, float, float, float, float, float, float, float]

terms: Any = None  # each copy of `_loop` sees its own of these
varies = False


def _loop(rows: int, y: Any, trials: Any, eta: Any, predictors: Any, width: int, out: Any, stride: int) -> None:
    constant = predictors[2 * width]
    for row in range(rows):
        values = terms(y[row], trials[row], eta[row], predictors[2 * width + row] if varies else constant)
        for kind in range(len(values)):
            out[kind * stride + row] = values[kind]


def row_kernel(family_terms: Any) -> Callable[[bool], int]:
    """The `kernel` of a Family. A closure over `family_terms` would miss the disk cache; a global does not."""

    @cache
    def compiled(dispersion_varies: bool) -> Any:
        loop = FunctionType(_loop.__code__, {**globals(), "terms": family_terms, "varies": dispersion_varies})
        loop.__qualname__ = f"{family_terms.__module__.rpartition('.')[2]}_rows_{dispersion_varies}"
        return callback(loop, "nvvvvnvn", family_terms.__module__)

    return lambda dispersion_varies: compiled(dispersion_varies).address


@scalar
def chain(outer: Terms, inner: DispersedTerms) -> DispersedTerms:
    """The terms of h(l), from h's value and three derivatives and the terms of l."""
    h0, h1, h2, h3 = outer
    _, e, ee, eee, d, ed, eed, dd = inner
    return (
        h0,
        h1 * e,
        h1 * ee + h2 * e * e,
        h1 * eee + (3.0 * h2 * ee + h3 * e * e) * e,
        h1 * d,
        h1 * ed + h2 * e * d,
        h1 * eed + h2 * (2.0 * e * ed + ee * d) + h3 * e * e * d,
        h1 * dd + h2 * d * d,
    )


@scalar
def undispersed(plain: Terms) -> DispersedTerms:
    return plain[0], plain[1], plain[2], plain[3], 0.0, 0.0, 0.0, 0.0
