"""Conway-Maxwell-Poisson counts by their mean (Huang 2017): P(y) goes as lambda^y / y!^nu, with nu = 1 / phi.

The variance is near phi mu, and runs from the least that counts can have to the geometric's. This is an exponential
family in y and log y!, so every derivative is a moment. With V for the variance and R as in `_compois_series`, the
slope of the log density is (y - mu) / V in mu, and -R(y) in nu.
"""

import math

import numpy as np
from scipy.special import gammaln

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel, scalar
from glmmbench.compiled.vector_math import exp
from glmmbench.model.families import COUNTS, Family
from glmmbench.model.families._compois_series import HIGHEST, LOWEST, bend, solve
from glmmbench.model.families._constants import no_constant
from glmmbench.model.families._kernel import DispersedTerms, row_kernel
from glmmbench.model.families._log_concave import draw_log_concave
from glmmbench.model.families._truncation import IMPOSSIBLE
from glmmbench.model.links import get_link

_LEAST_LOG_PHI = -25.0  # below it, nu multiplies rounding errors


@scalar
def terms(y: float, trials: float, eta: float, log_phi: float) -> DispersedTerms:
    if not (eta <= HIGHEST and log_phi >= _LEAST_LOG_PHI):
        return math.nan if math.isnan(eta + log_phi) else IMPOSSIBLE, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    mean, nu = exp(max(eta, LOWEST)), exp(-log_phi)
    at, k, x = solve(mean, nu), float(math.floor(mean)), y - mean
    own = bend(y, k)
    # g is mu / V. Then come V's derivatives over V, where a change in eta moves the tilt by g.
    g = mean / at.xx
    v_e, v_d = g * at.xxx / at.xx, nu * at.xxR / at.xx
    v_ee = v_e * (1.0 - v_e) + g * g * (at.xxxx / at.xx - 3.0 * at.xx)
    v_ed = g * nu * at.xxxR / at.xx - v_e * v_d
    g_e, g_d = g * (1.0 - v_e), -g * v_d
    g_ee, g_ed = g_e * (1.0 - v_e) - g * (v_ee - v_e * v_e), g_d * (1.0 - v_e) - g * (v_ed - v_e * v_d)
    d = nu * (own - at.level - at.slope * x)
    return (
        at.tilt * (y - k) - nu * own - at.log_total + y * min(eta - LOWEST, 0.0),
        x * g,
        x * g_e - mean * g,
        x * g_ee - mean * (g + 2.0 * g_e),
        d,
        x * g_d,
        x * g_ed - mean * g_d,
        -d - nu * nu * (at.RR + x * at.xRR / at.xx),
    )


@kernel
def _solve_each(mean: Floats, nu: Floats, tilt: Floats, variance: Floats) -> None:
    for row in range(len(mean)):
        if mean[row] > 0.0 and nu[row] > 0.0:
            at = solve(mean[row], nu[row])
            tilt[row], variance[row] = at.tilt, at.xx


def _solved(eta: Floats, phi: float) -> Floats:
    """The mean, nu, the tilt and the variance."""
    found = np.full((4, *np.broadcast(eta, phi).shape), np.nan)
    found[0], found[1] = np.exp(np.clip(eta, LOWEST, HIGHEST)), 1 / np.clip(phi, math.exp(_LEAST_LOG_PHI), 1e200)
    _solve_each(*found.reshape(4, -1))
    return found


def moments(eta: Floats, trials: Floats, phi: float) -> tuple[Floats, Floats]:
    mean, _, _, variance = _solved(eta, phi)
    return np.exp(eta), np.exp(eta) * (variance / mean)


def _log_mass(y: Floats, log_lambda: Floats, nu: Floats) -> Floats:
    return y * log_lambda - nu * gammaln(y + 1)


def simulate(rng: np.random.Generator, eta: Floats, trials: Floats, phi: float) -> Floats:
    mean, nu, tilt, variance = _solved(np.minimum(eta, 27.0), phi)  # past that, log y! has too few digits
    log_peak = np.log1p(np.floor(mean)) + tilt / nu
    return draw_log_concave(rng, _log_mass, np.floor(np.exp(log_peak)), variance, nu * log_peak, nu)


FAMILY = Family(
    name="compois",
    response=COUNTS,
    scale=get_link("log"),
    kernel=row_kernel(terms),
    constant=no_constant,
    moments=moments,
    simulate=simulate,
    variance_formula="about φμ",
    dispersion="phi",
    dispersion_limits=(
        "the counts vary as little as whole numbers can. If they are all 0 or 1, use binomial",
        "the counts vary as much as geometric ones, which is the most that compois allows. Try nbinom2",
    ),
    start=lambda y: (float(np.clip(y.var() / (y.mean() or 1.0), 0.3, 1 + y.mean() / 4)),),
)
