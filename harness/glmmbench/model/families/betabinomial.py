"""Binomial counts whose chance is drawn from beta(a, b), with a = p phi and b = (1 - p) phi."""

import numpy as np
from scipy.special import expit

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import exp, logistic, rising_excess
from glmmbench.model.families import SUCCESSES, Family, binomial
from glmmbench.model.families._constants import binomial_constant
from glmmbench.model.families._kernel import DispersedTerms, row_kernel
from glmmbench.model.families.binomial import terms as binomial_terms
from glmmbench.model.links import get_link


@scalar
def terms(y: float, trials: float, eta: float, log_phi: float) -> DispersedTerms:
    phi = exp(log_phi)
    p, q, _ = logistic(eta)
    a0, a1, a2, a3 = rising_excess(p * phi, y)
    b0, b1, b2, b3 = rising_excess(q * phi, trials - y)
    n0, n1, n2, _ = rising_excess(phi, trials)
    plain = binomial_terms(y, trials, eta, 0.0)
    pq = p * q
    return (
        plain[0] + a0 + b0 - n0,
        plain[1] + a1 * q - b1 * p,
        plain[2] + a2 * q * q + b2 * p * p - (a1 + b1) * pq,
        plain[3] + a3 * q * q * q - b3 * p * p * p - pq * (3.0 * (a2 * q - b2 * p) + (a1 + b1) * (q - p)),
        a1 + b1 - n1,
        a2 * q - b2 * p,
        a3 * q * q + b3 * p * p - (a2 + b2) * pq,
        a2 + b2 - n2,
    )


def moments(eta: Floats, trials: Floats, phi: float) -> tuple[Floats, Floats]:
    mean, variance = binomial.moments(eta, trials, phi)
    return mean, variance * (1 + (trials - 1) / (1 + phi))


def simulate(rng: np.random.Generator, eta: Floats, trials: Floats, phi: float) -> Floats:
    a, b = np.maximum(expit(eta) * phi, 1e-300), np.maximum(expit(-eta) * phi, 1e-300)
    return binomial.draw_successes(rng, trials, rng.beta(a, b))


FAMILY = Family(
    name="betabinomial",
    response=SUCCESSES,
    scale=get_link("logit"),
    kernel=row_kernel(terms),
    constant=binomial_constant,
    moments=moments,
    simulate=simulate,
    variance_formula="np(1 − p)(1 + (n − 1)/(1 + φ))",
    dispersion="phi",
    plain_limit=np.inf,
)
