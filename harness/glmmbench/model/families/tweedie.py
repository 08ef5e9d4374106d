"""Amounts that may be 0: a Poisson number of gamma pieces, with var = phi mu^power and a power between 1 and 2.

With p = power - 1 and q = 2 - power, there are mu^q / (phi q) pieces on average, each of the shape q / p.
The log density is minus half the deviance, plus its value at mu = y, which is `_tweedie_series`'s.
"""

from functools import cache
from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import loop_with, scalar
from glmmbench.compiled.vector_math import exp, expm1, log, logistic
from glmmbench.model.families import AMOUNTS, Family, Shape
from glmmbench.model.families._constants import amount_constant
from glmmbench.model.families._kernel import MEMORY, line_of
from glmmbench.model.families._tweedie_series import KEY, LINES, remember_series
from glmmbench.model.links import get_link
from glmmbench.model.parameters import Support

_RUGGED = 1.1
_NEAR_COUNTS = (
    f"The power is below {_RUGGED}, where amounts gather at multiples of one unit. The likelihood has many optima "
    "there, and no bound if the data are whole numbers or rounded. For counts use nbinom1, and otherwise try gamma "
    "with a zero part."
)

varies = False  # each copy of `_loop` sees its own


@scalar
def _growth(rate: float, r: float, start: float) -> tuple[float, float, float, float]:
    """exp(rate r), then (exp(rate r) - 1 + start) / rate and its two derivatives in log |rate|."""
    rise = expm1(rate * r)
    power = exp(rate * r)
    value = (power if start else rise) * (1.0 / rate)
    return power, value, r * power - value, (rate * r - 1.0) * r * power + value


@scalar
def deviance_terms(y: float, eta: float, log_phi: float, free_power: float) -> tuple[float, ...]:
    """Of -w u, with w = y^q / phi, r = eta - log y and u = (exp(q r) - 1) / q + (exp(-p r) - 1) / p."""
    p, q, _ = logistic(free_power)
    log_y, is_zero = log(y) if y > 0.0 else 0.0, 0.0 if y > 0.0 else 1.0
    r, w, pq = eta - log_y, -exp(q * log_y - log_phi), p * q
    a, a0, a1, a2 = _growth(q, r, is_zero)
    b, b0, b1, b2 = _growth(-p, r, 0.0) if y > 0.0 else (0.0, 0.0, 0.0, 0.0)
    u, e, ee = a0 - b0, q * a0 + p * b0, q * a + p * b
    g, us = -pq * log_y, -p * a1 - q * b1  # the slopes of log w and of u in the free power
    s, uss = g * u + us, p * p * a2 - q * q * b2 - pq * (a1 - b1)
    shift = g - pq * r
    return (
        *(w * u, w * e, w * ee, w * (q * q * a - p * p * b)),
        *(-w * u, -w * e, -w * ee, w * u),
        *(w * s, w * shift * e, w * (shift * ee - pq * e), -w * s, w * (g * (s + us + (q - p) * u) + uss)),
    )


def _loop(rows: int, y: Any, trials: Any, eta: Any, predictors: Any, width: int, out: Any, stride: int) -> None:
    constant, free_power = predictors[2 * width], predictors[3 * width]
    remember_series(rows, y, predictors, 2 * width, varies, free_power, out, MEMORY * stride, stride)
    for row in range(rows):
        values = deviance_terms(y[row], eta[row], predictors[2 * width + row] if varies else constant, free_power)
        for kind in range(len(values)):
            out[line_of(kind) * stride + row] = values[kind]
    for place, kind in enumerate((0, 4, 7, 8, 11, 12)):  # l, d, dd, s, ds and ss
        for row in range(rows):
            out[line_of(kind) * stride + row] += out[(MEMORY + KEY + place) * stride + row]


@cache
def _compiled(varies: bool) -> Any:
    return loop_with(_loop, "nvvvvnvn", f"tweedie_rows_{varies}", deviance_terms=deviance_terms, varies=varies)


def simulate(rng: np.random.Generator, eta: Floats, trials: Floats, phi: float, power: float) -> Floats:
    p, q = max(power - 1, 1e-15), max(2 - power, 1e-15)
    rate = np.exp(q * eta) / (phi * q)
    pieces = np.where(rate < 1e15, rng.poisson(np.minimum(rate, 1e15)), rate)
    return rng.gamma(pieces * q / p, phi * p * np.exp(p * eta))


def start(y: Floats) -> tuple[float, float]:
    """From the share of zeros and the squared coefficient of variation, whose product with -log P(0) is 1 / q."""
    spread, zeros = float((y / y.mean()).var()) or 1.0, (np.count_nonzero(y == 0) + 0.1) / (len(y) + 1)
    q = min(max(-1 / (spread * np.log(zeros)), 0.3), 0.6)
    return min(spread, -1 / (q * np.log(zeros)) if zeros > 0.05 else spread) * y.mean() ** q, 2 - q


FAMILY = Family(
    name="tweedie",
    response=AMOUNTS,
    scale=get_link("log"),
    kernel=lambda dispersion_varies: _compiled(dispersion_varies).address,
    memory=LINES,
    constant=amount_constant,
    moments=lambda eta, trials, phi, power: (np.exp(eta), phi * np.exp(power * eta)),
    simulate=simulate,
    variance_formula="φμ^power",
    dispersion="phi",
    shapes=(Shape("power", Support(1.0, 2.0), at_upper="the family is then gamma. The other estimates hold"),),
    start=start,
    restarts=lambda power: [(0.3, 1.3), (0.3, 1.12), (0.0, 1.12)] if power < _RUGGED else [],
    caution=lambda eta, phi, power: _NEAR_COUNTS if power < _RUGGED else None,
)
