"""Turns a family's formulas for one row into a compiled loop that engines call by address.

A family's `terms(y, trials, eta, log_dispersion, *shapes)` gives the log density, less its constant, and its
derivatives. Each shape is on its free scale. With e for eta they come as (l, e, ee, eee), then (d, ed, eed, dd) in a
family with a log dispersion d, then (s, es, ees, ds, ss) for a shape s, and (t, et, eet, dt, st, tt) for a second, t.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from glmmbench.compiled.jit import loop_with, scalar

Terms: TypeAlias = tuple[float, float, float, float]
DispersedTerms: TypeAlias = tuple[float, float, float, float, float, float, float, float]

MEMORY = 34
"""The first line of the output after all derivatives."""

terms: Any = None  # each copy of `_loop` sees its own of these
varies, count = False, 4


@scalar
def line_of(kind: int) -> int:
    """Where a family's term goes in the output. The zero part's lie between the dispersion's and the shapes'."""
    return kind if kind < 8 else kind + 9


def _loop(rows: int, y: Any, trials: Any, eta: Any, predictors: Any, width: int, out: Any, stride: int) -> None:
    constant = predictors[2 * width]
    first, second = predictors[3 * width] if count > 4 else 0.0, predictors[4 * width] if count > 5 else 0.0
    for row in range(rows):
        given = y[row], trials[row], eta[row], predictors[2 * width + row] if varies else constant, first, second
        values = terms(*given[:count])
        for kind in range(len(values)):
            out[line_of(kind) * stride + row] = values[kind]


def row_kernel(family_terms: Any) -> Callable[[bool], int]:
    """The `kernel` of a Family."""

    @cache
    def compiled(varies: bool) -> Any:
        name = f"{family_terms.__module__.rpartition('.')[2]}_{family_terms.__name__}_{varies}"
        count = family_terms.py_func.__code__.co_argcount
        return loop_with(_loop, "nvvvvnvn", name, terms=family_terms, varies=varies, count=count)

    return cache(lambda dispersion_varies: compiled(dispersion_varies).address)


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
