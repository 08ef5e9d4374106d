"""Normal errors with SD sigma."""

import numpy as np

from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import exp
from glmmbench.model.families import REAL_NUMBERS, Family
from glmmbench.model.families._kernel import DispersedTerms, row_kernel
from glmmbench.model.links import get_link


@scalar
def terms(y: float, trials: float, eta: float, log_sigma: float) -> DispersedTerms:
    precision = exp(-2.0 * log_sigma)
    score = (y - eta) * precision
    square = (y - eta) * score
    return -log_sigma - 0.5 * square, score, -precision, 0.0, square - 1.0, -2.0 * score, 2.0 * precision, -2.0 * square


FAMILY = Family(
    name="gaussian",
    response=REAL_NUMBERS,
    link=get_link("identity"),
    kernel=row_kernel(terms),
    constant=lambda y, trials: np.full(np.shape(y), -0.5 * np.log(2 * np.pi)),
    moments=lambda eta, trials, sigma: (eta, np.full(np.shape(eta), sigma**2)),
    simulate=lambda rng, eta, trials, sigma: rng.normal(eta, sigma),
    variance_formula="σ²",
    dispersion="sigma",
)
