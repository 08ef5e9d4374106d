"""Successes out of a known number of trials."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import logistic, positive_part
from glmmbench.model.families import SUCCESSES, Family
from glmmbench.model.families._constants import binomial_constant
from glmmbench.model.families._kernel import Terms, row_kernel
from glmmbench.model.links import get_link
from glmmbench.model.links.logit import LINK as LOGIT


@scalar
def terms(y: float, trials: float, eta: float, log_dispersion: float) -> Terms:
    p, q, tail = logistic(eta)
    failures, weight = trials - y, trials * p * q
    value = -y * positive_part(-eta) - failures * positive_part(eta) - trials * tail
    return value, y * q - failures * p, -weight, weight * (p - q)


def moments(eta: Floats, trials: Floats, dispersion: float) -> tuple[Floats, Floats]:
    mean = trials * LOGIT.inverse(eta)
    return mean, mean * LOGIT.inverse(-eta)


def draw_successes(rng: np.random.Generator, trials: Floats, chance: Floats) -> Floats:
    return np.asarray(rng.binomial(np.asarray(trials, dtype=np.int64), chance), dtype=float)


FAMILY = Family(
    name="binomial",
    response=SUCCESSES,
    scale=get_link("logit"),
    kernel=row_kernel(terms),
    constant=binomial_constant,
    moments=moments,
    simulate=lambda rng, eta, trials, dispersion: draw_successes(rng, trials, LOGIT.inverse(eta)),
    variance_formula="np(1 − p)",
)
