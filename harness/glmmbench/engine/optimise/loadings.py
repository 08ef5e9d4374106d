"""The SDs and correlations of the covariance F F', where row a of `loadings` F belongs to effect a."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import routine
from glmmbench.compiled.vectors import dot


@routine
def sd_of(loadings: Floats, a: int) -> float:
    return float(np.sqrt(dot(loadings[a], loadings[a])))


@routine
def sd_or_correlation(loadings: Floats, a: int, b: int) -> float:
    """The SD if a is b. Neither SD may be 0."""
    if a == b:
        return sd_of(loadings, a)
    correlation = dot(loadings[a], loadings[b]) / (sd_of(loadings, a) * sd_of(loadings, b))
    return float(np.copysign(1.0, correlation)) if abs(correlation) > 1.0 else correlation


@routine
def slope_in_column(loadings: Floats, a: int, b: int, column: int, rate_a: float, rate_b: float) -> float:
    """The slope of `sd_or_correlation`, as rows a and b of this column move at these rates."""
    sd_a, sd_b, value = sd_of(loadings, a), sd_of(loadings, b), sd_or_correlation(loadings, a, b)
    share_a, share_b = loadings[a, column] / sd_a, loadings[b, column] / sd_b
    if a == b:
        return float(rate_a * share_a)
    return float(rate_a / sd_a * (share_b - value * share_a) + rate_b / sd_b * (share_a - value * share_b))
