"""Consul's generalised Poisson counts: var = phi mu, with phi on either side of 1.

With s = phi^(-1/2), theta = s mu and w = theta + (1 - s) y, the probability is theta w^(y - 1) exp(-w) / y!.
Below phi = 1, a count whose w is not positive is impossible.
"""

import numpy as np
from scipy.special import gammaln

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import exp, expm1, log
from glmmbench.model.families import COUNTS, Family
from glmmbench.model.families._constants import count_constant
from glmmbench.model.families._kernel import DispersedTerms, chain, row_kernel
from glmmbench.model.families._log_concave import draw_log_concave
from glmmbench.model.families._truncation import IMPOSSIBLE
from glmmbench.model.families.poisson import draw_counts
from glmmbench.model.links import get_link

_FEW_COUNTS = 20


@scalar
def terms(y: float, trials: float, eta: float, log_phi: float) -> DispersedTerms:
    log_theta, less_one = eta - 0.5 * log_phi, expm1(-0.5 * log_phi)
    theta = exp(log_theta)
    if y == 0.0:
        return -theta, -theta, -theta, -theta, 0.5 * theta, 0.5 * theta, 0.5 * theta, -0.25 * theta
    w = theta - less_one * y
    if w <= 0.0:
        return IMPOSSIBLE, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    # In units of w, so that no power of it overflows.
    e, d, n = theta / w, 0.5 * ((1.0 + less_one) * y - theta) / w, y - 1.0
    h = chain((n * log(w) - w, n - w, -n, 2.0 * n), (1.0, e, e, e, d, -0.5 * e, -0.5 * e, -0.5 * d))
    return h[0] + log_theta, h[1] + 1.0, h[2], h[3], h[4] - 0.5, h[5], h[6], h[7]


def log_mass(y: Floats, theta: Floats, offspring: Floats) -> Floats:
    w = theta + offspring * y
    return np.where(w > 0, np.log(theta) + (y - 1) * np.log(np.maximum(w, 1e-300)) - w - gammaln(y + 1), -np.inf)


def _draw_lineages(rng: np.random.Generator, theta: Floats, offspring: Floats) -> Floats:
    """From phi = 1 up: all the members of a Poisson number of lineages, in which each has so many offspring."""
    total = draw_counts(rng, theta)
    living, latest = np.arange(len(total)), total.copy()
    while len(living):
        latest = draw_counts(rng, offspring[living] * latest)
        total[living] += latest
        living, latest = living[latest > 0], latest[latest > 0]
    return total


def simulate(rng: np.random.Generator, eta: Floats, trials: Floats, phi: float) -> Floats:
    mean, s = np.broadcast_arrays(np.exp(np.clip(eta, -300, 27)), np.asarray(phi) ** -0.5)
    draws, wide = np.empty(mean.shape), s <= 1
    draws[wide] = _draw_lineages(rng, (mean * s)[wide], 1 - s[wide])
    mean, s = mean[~wide], s[~wide]
    below = np.floor(mean)
    mode = below + (log_mass(below + 1, mean * s, 1 - s) > log_mass(below, mean * s, 1 - s))
    draws[~wide] = draw_log_concave(rng, log_mass, mode, mean / s**2 + 0.25, mean * s, 1 - s)
    return draws


def caution(eta: Floats, phi: float) -> str | None:
    """Cutting off the impossible counts leaves a total other than 1, which matters only where few are possible."""
    mean, s = np.broadcast_arrays(np.exp(np.clip(eta, -300, 300)), np.asarray(phi) ** -0.5)
    cut = np.flatnonzero(mean * s < _FEW_COUNTS * (s - 1))
    if not len(cut):
        return None
    some = cut[:: 1 + len(cut) // 500]
    totals = np.exp(log_mass(np.arange(_FEW_COUNTS, dtype=float)[:, None], (mean * s)[some], 1 - s[some])).sum(axis=0)
    if np.abs(totals - 1).mean() * len(cut) < 1:  # about what it does to the log-likelihood
        return None
    return (
        "At means this small and with this little variance, the probabilities of genpois do not add up to 1, so its "
        "estimates and its AIC mislead. Use compois."
    )


FAMILY = Family(
    name="genpois",
    response=COUNTS,
    scale=get_link("log"),
    kernel=row_kernel(terms),
    constant=count_constant,
    moments=lambda eta, trials, phi: (np.exp(eta), np.exp(eta) * phi),
    simulate=simulate,
    variance_formula="φμ",
    dispersion="phi",
    start=lambda y: (max(y.var() / (y.mean() or 1.0), 1.0),),
    caution=caution,
)
