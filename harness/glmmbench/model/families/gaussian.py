"""Normal errors with SD sigma. A row's `trials` is its precision: its variance is sigma² over that."""

import numpy as np

from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import exp
from glmmbench.model.families import REAL_NUMBERS, Family
from glmmbench.model.families._constants import normal_constant
from glmmbench.model.families._kernel import DispersedTerms, row_kernel
from glmmbench.model.links import get_link


@scalar
def terms(y: float, trials: float, eta: float, log_sigma: float) -> DispersedTerms:
    precision = trials * exp(-2.0 * log_sigma)
    score = (y - eta) * precision
    square = (y - eta) * score
    return -log_sigma - 0.5 * square, score, -precision, 0.0, square - 1.0, -2.0 * score, 2.0 * precision, -2.0 * square


FAMILY = Family(
    name="gaussian",
    response=REAL_NUMBERS,
    scale=get_link("identity"),
    kernel=row_kernel(terms),
    constant=normal_constant,
    moments=lambda eta, trials, sigma: (eta, np.broadcast_to(sigma**2 / trials, np.shape(eta))),
    simulate=lambda rng, eta, trials, sigma: rng.normal(eta, sigma / np.sqrt(trials)),
    variance_formula="σ²",
    dispersion="sigma",
    start=lambda y: (float(y.std()) or 1.0,),
)
