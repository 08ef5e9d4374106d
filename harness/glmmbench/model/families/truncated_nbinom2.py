"""Negative binomial counts that cannot be zero."""

from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.model.families import nbinom2
from glmmbench.model.families._kernel import DispersedTerms, row_kernel
from glmmbench.model.families._truncation import truncate, truncated_family
from glmmbench.model.families.nbinom2 import terms as nbinom2_terms


@scalar
def terms(y: float, trials: float, eta: float, log_theta: float) -> DispersedTerms:
    return truncate(y, nbinom2_terms(y, trials, eta, log_theta), nbinom2_terms(0.0, trials, eta, log_theta))


def rest_of_period(mean: Floats, log_survival: Floats, theta: Any) -> tuple[Floats, Any]:
    """One event adds 1 to the shape of the gamma-distributed rate, and the time spent adds to its inverse scale."""
    spent = theta * np.expm1(-log_survival / theta)
    return (mean - spent) * (theta + 1) / (theta + spent), theta + 1


FAMILY = truncated_family(
    nbinom2.FAMILY,
    row_kernel(terms),
    log_zero=lambda mean, theta: -theta * np.log1p(mean / theta),
    rest_of_period=rest_of_period,
)
