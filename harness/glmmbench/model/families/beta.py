"""Shares strictly between 0 and 1, from beta(a, b) with a = mu phi and b = (1 - mu) phi."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel, scalar, unchecked
from glmmbench.compiled.vector_math import exp, log, log1p, logistic, positive_part, stirling_error
from glmmbench.model.families import OPEN_SHARES, Family
from glmmbench.model.families._constants import share_constant
from glmmbench.model.families._kernel import DispersedTerms, row_kernel
from glmmbench.model.families._truncation import SMALLEST, unless_zero
from glmmbench.model.links.logit import LINK as LOGIT


@scalar
def inner_terms(y: float, eta: float, log_phi: float) -> DispersedTerms:
    """For 0 < y < 1."""
    phi = exp(log_phi)
    p, q, tail = logistic(eta)
    log_p, log_q = -positive_part(-eta) - tail, -positive_part(eta) - tail
    above, below = log(y) - log_p, log1p(-y) - log_q
    a0, a1, a2, a3 = stirling_error(p * phi)
    b0, b1, b2, b3 = stirling_error(q * phi)
    n0, n1, n2, _ = stirling_error(phi)
    pq, skew, residual, both = p * q, q - p, above - below, a1 + b1 - 1.0
    f0, f1, f2 = phi * (p * above + q * below), phi * pq * residual, phi * pq * (skew * residual - 1.0)
    f3 = phi * pq * ((skew * skew - 2.0 * pq) * residual - 2.0 * skew)
    return (
        f0 + 0.5 * (log_phi + log_p + log_q) + n0 - a0 - b0,
        f1 + 0.5 * skew - a1 * q + b1 * p,
        f2 - a2 * q * q - b2 * p * p + both * pq,
        f3 - a3 * q * q * q + b3 * p * p * p + pq * (3.0 * (a2 * q - b2 * p) + both * skew),
        f0 + 0.5 + n1 - a1 - b1,
        f1 - a2 * q + b2 * p,
        f2 - a3 * q * q - b3 * p * p + (a2 + b2) * pq,
        f0 + n2 - a2 - b2,
    )


@scalar
def terms(y: float, trials: float, eta: float, log_phi: float) -> DispersedTerms:
    return unless_zero(y, inner_terms(y, eta, log_phi))


def moments(eta: Floats, trials: Floats, phi: float) -> tuple[Floats, Floats]:
    return LOGIT.inverse(eta), LOGIT.slope(eta) / (1 + phi)


def simulate(rng: np.random.Generator, eta: Floats, trials: Floats, phi: float) -> Floats:
    """A draw that would round to 0 or 1 is kept just inside."""
    a, b = (np.maximum(LOGIT.inverse(side) * phi, SMALLEST) for side in (eta, -eta))
    return np.clip(rng.beta(a, b), SMALLEST, np.nextafter(1.0, 0.0))


def start(y: Floats) -> tuple[float]:
    mean, variance = unchecked(_inner_moments, None, np.ascontiguousarray(y))
    return (max(mean * (1 - mean) / (variance or 1.0) - 1, 0.1),)


@kernel
def _inner_moments(y: Floats) -> tuple[float, float]:
    """The mean and the variance of the shares strictly between 0 and 1."""
    count = shares = squares = 0.0
    for i in range(len(y)):
        count += 1.0 if 0.0 < y[i] < 1.0 else 0.0
        shares += y[i] if y[i] < 1.0 else 0.0
    for i in range(len(y)):
        squares += (y[i] - shares / count) * (y[i] - shares / count) if 0.0 < y[i] < 1.0 else 0.0
    return shares / count, squares / count


FAMILY = Family(
    name="beta",
    response=OPEN_SHARES,
    scale=LOGIT,
    kernel=row_kernel(terms),
    constant=share_constant,
    moments=moments,
    simulate=simulate,
    variance_formula="μ(1 − μ)/(1 + φ)",
    dispersion="phi",
    start=start,
    truncated=True,
)
