"""Compiled loops from a link's predictor to the scale that a family is written on, with three derivatives."""

from functools import cache
from typing import Any

import numpy as np

from glmmbench.compiled.jit import loop_with, scalar
from glmmbench.compiled.vector_math import log, log1p
from glmmbench.model.links import Link

Terms = tuple[float, float, float, float]

terms: Any = None  # each copy of `_loop` sees its own of these
rescale: Any = None
_OUTSIDE = np.nan, 0.0, 0.0, 0.0


@scalar
def compose(outer: Terms, inner: Terms) -> Terms:
    """The chain rule to third order."""
    _, a, b, c = inner
    return (
        outer[0],
        outer[1] * a,
        outer[1] * b + outer[2] * a * a,
        outer[1] * c + (3.0 * outer[2] * b + outer[3] * a * a) * a,
    )


@scalar
def _as_it_is(given: Terms) -> Terms:
    return given


@scalar
def _to_log(mean: Terms) -> Terms:
    ratios = 0.0, mean[1] / mean[0], mean[2] / mean[0], mean[3] / mean[0]
    return compose((log(mean[0]), 1.0, -1.0, 2.0), ratios) if mean[0] > 0.0 else _OUTSIDE


@scalar
def _to_logit(mean: Terms) -> Terms:
    r, (t, a, b, c) = 1.0 / (1.0 - mean[0]), _to_log(mean)
    rest = compose((-log1p(-mean[0]), r, r * r, 2.0 * r * r * r), mean)
    return (t + rest[0], a + rest[1], b + rest[2], c + rest[3]) if 0.0 < mean[0] < 1.0 else _OUTSIDE


_FROM_THE_MEAN = {"identity": _as_it_is, "log": _to_log, "logit": _to_logit}


def _loop(rows: int, out: Any, stride: int) -> None:
    for row in range(rows):
        values = rescale(terms(out[row]))
        for order in range(4):
            out[order * stride + row] = values[order]


@cache
def link_kernel(link: Link, scale: Link) -> Any:
    """It takes four rows, the first holding the predictor. A mean that the scale cannot hold gives NaN."""
    chosen = _as_it_is if link.gives_logit else _FROM_THE_MEAN[scale]
    return loop_with(_loop, "nvn", f"{link}_to_{scale}", terms=type(link).terms, rescale=chosen)
