"""Counts of the family nbinom1 that cannot be zero."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.model.families import nbinom1
from glmmbench.model.families._kernel import DispersedTerms, row_kernel
from glmmbench.model.families._truncation import truncate, truncated_family
from glmmbench.model.families.nbinom1 import terms as nbinom1_terms
from glmmbench.model.families.truncated_nbinom2 import rest_of_period


@scalar
def terms(y: float, trials: float, eta: float, log_phi: float) -> DispersedTerms:
    return truncate(y, nbinom1_terms(y, trials, eta, log_phi), nbinom1_terms(0.0, trials, eta, log_phi))


def _rest_of_period(mean: Floats, log_survival: Floats, phi: float) -> tuple[Floats, Floats]:
    """Each row is an nbinom2 with theta = mu / phi."""
    rest, theta = rest_of_period(mean, log_survival, mean / phi)
    return rest, np.maximum(rest, 1e-300) / theta


FAMILY = truncated_family(
    nbinom1.FAMILY,
    row_kernel(terms),
    log_zero=lambda mean, phi: -mean * np.log1p(phi) / phi,
    rest_of_period=_rest_of_period,
)
