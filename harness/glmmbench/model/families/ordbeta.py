"""Kubinec's ordered beta, for shares that may be 0 or 1.

One predictor serves all: P(0) = expit(lower - eta), P(1) = expit(eta - upper), and what lies between is beta with the
mean expit(eta). As in glmmTMB, each cut is reported as its expit.
"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import expm1, log1p, logistic, positive_part
from glmmbench.model.families import SHARES, Family, Shape, beta
from glmmbench.model.families._constants import share_constant
from glmmbench.model.families._kernel import Terms, row_kernel
from glmmbench.model.families.beta import inner_terms
from glmmbench.model.links.logit import LINK as LOGIT
from glmmbench.model.parameters import Support

_CUT = Support(0.0, 1.0)


@scalar
def _side_of_cut(x: float, above: bool, below: bool) -> Terms:
    """log expit(x) for a row above the cut, log expit(-x) for one below it, and 0 for one that it does not concern."""
    p, q, tail = logistic(x)
    weight = p * q if above | below else 0.0
    value = -positive_part(-x if above else x) - tail if above | below else 0.0
    return value, q if above else -p if below else 0.0, -weight, weight * (p - q)


@scalar
def terms(y: float, trials: float, eta: float, log_phi: float, lower: float, upper: float) -> tuple[float, ...]:
    """The chance of lying between the cuts is expit(eta - lower) expit(upper - eta) (1 - exp(lower - upper))."""
    is_inner = (y > 0.0) & (y < 1.0)
    keep, b = 1.0 if is_inner else 0.0, inner_terms(y if is_inner else 0.5, eta, log_phi)
    s0, s1, s2, s3 = _side_of_cut(eta - lower, is_inner, y == 0.0)
    t0, t1, t2, t3 = _side_of_cut(eta - upper, y == 1.0, is_inner)
    odds = 1.0 / expm1(upper - lower)
    g0, g1, g2 = -log1p(odds) if upper > lower else -np.inf, keep * odds, -keep * odds * (1.0 + odds)
    return (
        *(keep * (b[0] + g0) + s0 + t0, keep * b[1] + s1 + t1, keep * b[2] + s2 + t2, keep * b[3] + s3 + t3),
        *(keep * b[4], keep * b[5], keep * b[6], keep * b[7]),
        *(-s1 - g1, -s2, -s3, 0.0, s2 + g2),
        *(g1 - t1, -t2, -t3, 0.0, -g2, t2 + g2),
    )


def _chances(eta: Floats, lower: float, upper: float) -> tuple[Floats, Floats, Floats]:
    """Of a 0, of a share between, and of a 1."""
    with np.errstate(divide="ignore"):
        low, high = LOGIT.forward(np.array([lower, upper]))
    between = LOGIT.inverse(eta - low) * LOGIT.inverse(high - eta) * -np.expm1(low - high)
    return LOGIT.inverse(low - eta), between, LOGIT.inverse(eta - high)


def moments(eta: Floats, trials: Floats, phi: float, lower: float, upper: float) -> tuple[Floats, Floats]:
    (zero, between, one), (inner, spread) = _chances(eta, lower, upper), beta.moments(eta, trials, phi)
    mean = one + between * inner
    return mean, zero * mean**2 + between * (spread + (inner - mean) ** 2) + one * (1 - mean) ** 2


def mean_on_scale(eta: Floats, lower: float, upper: float) -> tuple[Floats, ...]:
    (zero, between, one), p, q = _chances(eta, lower, upper), LOGIT.inverse(eta), LOGIT.inverse(-eta)
    mean, rest = one + between * p, zero + between * q
    by_lower, by_upper = -zero * (between + one) * p, -one * (between + zero) * q
    slopes = between * p * q - by_lower - by_upper, by_lower, by_upper
    return np.log(mean / rest), *(slope / (mean * rest) for slope in slopes)


def simulate(rng: np.random.Generator, eta: Floats, trials: Floats, phi: float, lower: float, upper: float) -> Floats:
    (zero, _, one), place = _chances(eta, lower, upper), rng.random(np.shape(eta))
    return np.where(place < zero, 0.0, np.where(place >= 1 - one, 1.0, beta.simulate(rng, eta, trials, phi)))


def start(y: Floats) -> tuple[float, ...]:
    zeros, ones = ((np.count_nonzero(y == end) + 0.01) / (len(y) + 1) for end in (0, 1))
    cuts = LOGIT.forward(np.array(y.mean())) + LOGIT.forward(np.array([zeros, 1 - ones]))
    return *beta.start(y), *LOGIT.inverse(cuts).tolist()


FAMILY = Family(
    name="ordbeta",
    response=SHARES,
    scale=LOGIT,
    kernel=row_kernel(terms),
    constant=share_constant,
    moments=moments,
    simulate=simulate,
    variance_formula="μ(1 − μ)/(1 + φ), between the 0s and the 1s",
    dispersion="phi",
    shapes=(
        Shape("lower_cut", _CUT, at_lower="no row is 0. The other estimates hold"),
        Shape("upper_cut", _CUT, at_upper="no row is 1. The other estimates hold"),
    ),
    start=start,
    mean_on_scale=mean_on_scale,
)
