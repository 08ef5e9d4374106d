"""Warps, which make a skewed parameter symmetric: the log of an SD near 0, or a logit that only its prior bounds.

A warp is the hyperbola y = level + slope (d + tilt sqrt(width² + d²)), with d = x - knot and |tilt| < 1: two straight
lines and a smooth join. An array of warps has these five numbers on its first axis.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtri

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar

_LEVELS = np.array([0.01, 0.04, 0.1, 0.18, 0.28, 0.39, 0.5, 0.61, 0.72, 0.82, 0.9, 0.96, 0.99])
_LEAST_GAIN, _CHANCE_GAIN = 0.005, 8.0  # in log-likelihood: for each draw, and for all of them together


def straight(count: int) -> Floats:
    return np.tile([[0.0], [1.0], [0.0], [0.0], [1.0]], count)


def warp(x: Any, warps: Floats) -> tuple[Any, Any, Any]:
    """y, its slope in x, and the slope of that slope's log: for one parameter, or for one at each place of an axis."""
    level, slope, tilt, knot, width = warps
    d = x - knot
    radius = np.sqrt(width * width + d * d)
    lean = 1.0 + tilt * d / radius
    return level + slope * (d + tilt * radius), slope * lean, tilt * width * width / (radius * radius * radius * lean)


compiled_warp = scalar(warp)


def unwarp(y: Floats, warps: Floats) -> Floats:
    level, slope, tilt, knot, width = warps
    height, flatness = (y - level) / slope, 1 - tilt**2
    return knot + (height - tilt * np.sqrt(height**2 + flatness * width**2)) / flatness


@cache
def _shapes() -> tuple[Floats, Floats]:
    """The warps to choose from, the straight one first, and the quantiles that each gives a standard normal."""
    tilts = np.tanh(np.outer([0.3, 0.6, 0.9, 1.2, 1.6], [-1, 1])).ravel()
    grid = [(0, 1, tilt, knot, width) for tilt in tilts for knot in np.arange(-1.5, 2, 0.5) for width in (0.4, 1.5)]
    shapes = np.hstack([straight(1), np.transpose(grid)])
    return shapes, warp(ndtri(_LEVELS)[:, None], shapes)[0]


def fit_warps(y: Floats, centres: Floats, spreads: Floats) -> Floats:
    """For each column of draws, the warp that best makes them from a normal with this centre and spread.

    Shapes are compared by the likelihood of the gaps between quantiles. The straight one has a head start.
    """
    shapes, expected = _shapes()
    quantiles = np.sort(y, axis=0)[(_LEVELS * len(y)).astype(int)]
    gaps, expected_gaps, shares = np.diff(quantiles, axis=0), np.diff(expected, axis=0), np.diff(_LEVELS)
    gaps += 1e-3 * gaps.mean(axis=0) + 1e-100
    stretch = (shares / expected_gaps.T) @ gaps / shares.sum()
    scores = -np.log(stretch) - (shares @ np.log(expected_gaps))[:, None] / shares.sum()
    scores[0] += _LEAST_GAIN + _CHANCE_GAIN / len(y)
    best = scores.argmax(axis=0)
    _, _, tilt, knot, width = shapes[:, best]
    slope = stretch[best, range(len(best))]
    level = np.mean(quantiles - slope * expected[:, best], axis=0)
    return np.array([level, slope / spreads, tilt, centres + spreads * knot, spreads * width])
