"""Draws from any log-concave distribution of counts, at a cost that does not grow with its mean or its spread."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glmmbench.arrays import Floats


def draw_log_concave(
    rng: np.random.Generator, log_mass: Callable[..., Floats], mode: Floats, variance: Floats, *parameters: Any
) -> Floats:
    """`log_mass(counts, *parameters)` need not be normalised, and `variance` may be too large.

    By rejection (Devroye 1987, Computing 39): if the mode has a probability of p or more, then a count k steps from it
    is at most min(1, exp(1 - p k)) times as likely.
    """
    draws, waiting = np.full(mode.shape, np.nan), np.flatnonzero(np.isfinite(mode + variance))
    columns = np.broadcast_arrays(mode, (1 + 12 * variance) ** -0.5, log_mass(mode, *parameters), *parameters)
    left = np.reshape(columns, (len(columns), -1))[:, waiting]
    while len(waiting):
        centre, p, peak, *own = left
        flat = 1 + p / 2
        place = rng.uniform(-1, 1, len(waiting)) * (flat + 1)
        fall = -np.log1p(-np.maximum(np.abs(place) - flat, 0))
        counts = centre + np.rint(np.copysign(np.minimum(np.abs(place), flat) + fall, place) / p)
        height = log_mass(np.maximum(counts, 0), *own) - peak + fall
        refused = (counts < 0) | (height < -rng.standard_exponential(len(waiting)))
        draws.flat[waiting] = counts
        waiting, left = waiting[refused], left[:, refused]
    return draws
