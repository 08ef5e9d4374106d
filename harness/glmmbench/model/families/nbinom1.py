"""Negative binomial counts whose variance is proportional to the mean: var = mu (1 + phi)."""

import numpy as np

from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import exp, logistic, positive_part, rising_excess
from glmmbench.model.families import COUNTS, Family
from glmmbench.model.families._constants import count_constant
from glmmbench.model.families._kernel import DispersedTerms, row_kernel
from glmmbench.model.families.poisson import draw_counts
from glmmbench.model.links import get_link


@scalar
def terms(y: float, trials: float, eta: float, log_phi: float) -> DispersedTerms:
    size = exp(eta - log_phi)
    r0, r1, r2, r3 = rising_excess(size, y)
    p, q, tail = logistic(log_phi)
    softplus = positive_part(log_phi) + tail
    decay = size * softplus
    return (
        r0 + y * (eta - softplus) - decay,
        r1 + y - decay,
        r2 - decay,
        r3 - decay,
        decay - r1 - (size + y) * p,
        decay - r2 - size * p,
        decay - r3 - size * p,
        r2 - decay + 2.0 * size * p - (size + y) * p * q,
    )


FAMILY = Family(
    name="nbinom1",
    response=COUNTS,
    scale=get_link("log"),
    kernel=row_kernel(terms),
    constant=count_constant,
    moments=lambda eta, trials, phi: (np.exp(eta), np.exp(eta) * (1 + phi)),
    simulate=lambda rng, eta, trials, phi: draw_counts(rng, rng.gamma(np.exp(eta) / phi, phi)),
    variance_formula="μ(1 + φ)",
    dispersion="phi",
    plain_limit=0.0,
)
