"""Positive amounts whose log is normal. As in glmmTMB, mu and sigma are the mean and the SD of the amount itself."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import log, logistic, positive_part
from glmmbench.model.families import AMOUNTS, Family
from glmmbench.model.families._constants import amount_constant
from glmmbench.model.families._kernel import DispersedTerms, row_kernel
from glmmbench.model.families._truncation import unless_zero
from glmmbench.model.links import get_link


@scalar
def terms(y: float, trials: float, eta: float, log_sigma: float) -> DispersedTerms:
    """l = -(log v + r² / v + r + v / 4) / 2, with r = log y - eta, and v = log(1 + sigma² / mu²) the variance of log y.

    A digit counts derivatives in log(sigma / mu): of v, of w = log v, of c = 1 / v, and of l at a fixed r.
    """
    r, x = log(y) - eta, 2.0 * (log_sigma - eta)
    p, q, tail = logistic(x)
    v0, v1, v2, v3 = positive_part(x) + tail, 2.0 * p, 4.0 * p * q, 8.0 * p * q * (q - p)
    c0 = 1.0 / v0
    w1 = v1 * c0
    w2 = v2 * c0 - w1 * w1
    w3 = v3 * c0 - w1 * (3.0 * w2 + w1 * w1)
    c1, c2, c3 = -c0 * w1, c0 * (w1 * w1 - w2), c0 * (w1 * (3.0 * w2 - w1 * w1) - w3)
    l0 = -0.5 * (log(v0) + r * r * c0 + r + 0.25 * v0)
    l1 = -0.5 * (w1 + r * r * c1 + 0.25 * v1)
    l2 = -0.5 * (w2 + r * r * c2 + 0.25 * v2)
    l3 = -0.5 * (w3 + r * r * c3 + 0.25 * v3)
    e, ee, eee = r * c0 + 0.5 - l1, l2 - 2.0 * r * c1 - c0, 3.0 * (r * c2 + c1) - l3
    return unless_zero(y, (l0, e, ee, eee, l1, r * c1 - l2, l3 - 2.0 * r * c2 - c1, l2))


@scalar
def guide_terms(y: float, trials: float, eta: float, log_sigma: float) -> DispersedTerms:
    """With v held at its value for mu = y. From far below y, the true density rises towards a mean of 0 instead."""
    x = 2.0 * (log_sigma - log(y))
    precision, r = 1.0 / (positive_part(x) + logistic(x)[2]), log(y) - eta
    return unless_zero(y, (-0.5 * r * r * precision, r * precision, -precision, 0.0, 0.0, 0.0, 0.0, 0.0))


def simulate(rng: np.random.Generator, eta: Floats, trials: Floats, sigma: float) -> Floats:
    variance = np.logaddexp(0, 2 * (np.log(sigma) - eta))
    return rng.lognormal(eta - variance / 2, np.sqrt(variance))


FAMILY = Family(
    name="lognormal",
    response=AMOUNTS,
    scale=get_link("log"),
    kernel=row_kernel(terms),
    constant=amount_constant,
    moments=lambda eta, trials, sigma: (np.exp(eta), np.broadcast_to(sigma**2, np.shape(eta))),
    simulate=simulate,
    variance_formula="σ²",
    dispersion="sigma",
    start=lambda y: (float(y[y > 0].std() or y.max()),),
    guide=row_kernel(guide_terms),
    restarts=lambda: [(0.0,), (-1.0,), (1.0,)],
    truncated=True,
)
