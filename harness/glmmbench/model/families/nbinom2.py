"""Negative binomial counts: var = mu + mu² / theta."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import exp, logistic, positive_part, rising_excess
from glmmbench.model.families import COUNTS, Family
from glmmbench.model.families._constants import count_constant
from glmmbench.model.families._kernel import DispersedTerms, row_kernel
from glmmbench.model.families.poisson import draw_counts
from glmmbench.model.links import get_link


@scalar
def terms(y: float, trials: float, eta: float, log_theta: float) -> DispersedTerms:
    theta = exp(log_theta)
    r0, r1, r2, _ = rising_excess(theta, y)
    p, q, tail = logistic(eta - log_theta)
    softplus = positive_part(eta - log_theta) + tail
    weight = (y + theta) * p * q
    return (
        r0 + y * eta - (y + theta) * softplus,
        y * q - theta * p,
        -weight,
        weight * (p - q),
        r1 - theta * softplus + (y + theta) * p,
        weight - theta * p,
        weight * (q - p) - theta * p * q,
        r2 - theta * softplus + 2.0 * theta * p - weight,
    )


def moments(eta: Floats, trials: Floats, theta: float) -> tuple[Floats, Floats]:
    mean = np.exp(eta)
    return mean, mean + mean**2 / theta


def simulate(rng: np.random.Generator, eta: Floats, trials: Floats, theta: float) -> Floats:
    return draw_counts(rng, rng.gamma(theta, np.exp(eta) / theta))


FAMILY = Family(
    name="nbinom2",
    response=COUNTS,
    scale=get_link("log"),
    kernel=row_kernel(terms),
    constant=count_constant,
    moments=moments,
    simulate=simulate,
    variance_formula="μ + μ²/θ",
    dispersion="theta",
    plain_limit=np.inf,
)
