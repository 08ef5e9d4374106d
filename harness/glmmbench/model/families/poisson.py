"""Poisson counts: var = mu."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import exp
from glmmbench.model.families import COUNTS, Family
from glmmbench.model.families._constants import count_constant
from glmmbench.model.families._kernel import Terms, row_kernel
from glmmbench.model.links import get_link

_LARGEST_MEAN = 1e18  # NumPy's generator refuses more


@scalar
def terms(y: float, trials: float, eta: float, log_dispersion: float) -> Terms:
    mean = exp(eta)
    return y * eta - mean, y - mean, -mean, -mean


def draw_counts(rng: np.random.Generator, mean: Floats) -> Floats:
    return np.asarray(rng.poisson(np.minimum(mean, _LARGEST_MEAN)), dtype=float)


FAMILY = Family(
    name="poisson",
    response=COUNTS,
    scale=get_link("log"),
    kernel=row_kernel(terms),
    constant=count_constant,
    moments=lambda eta, trials, dispersion: (np.exp(eta), np.exp(eta)),
    simulate=lambda rng, eta, trials, dispersion: draw_counts(rng, np.exp(eta)),
    variance_formula="μ",
)
