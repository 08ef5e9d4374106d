"""Log prior densities and their gradients, on the scale that each prior is stated on."""

import math
from collections.abc import Iterable

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.linalg import dpotrf, dpotri
from glmmbench.model.parts import Prior
from glmmbench.model.priors.stated import KINDS, Factor

_NORMAL, _STUDENT, _GAMMA, _BETA, _LOGNORMAL, _LKJ = range(6)
_ONE, _VALUE, _PROBABILITY, _COMPLEMENT = map(int, Factor)
# The columns of a prior table: a prior's first and last parameter, the factor that each gives, and `_density`.
FIRST, LAST, FIRST_FACTOR, LAST_FACTOR, FORM, LOWER, UPPER, CONSTANT, A, B, C = range(11)


def prior_table(priors: Iterable[Prior]) -> Floats:
    """For compiled code: a row of numbers for each quantity that a prior is stated on."""
    rows = [
        [prior.parameters[0], prior.parameters[-1], *factors, *_density(prior)]
        for prior in priors
        for factors in KINDS[prior.applies_to].quantities
    ]
    return np.array(rows, dtype=float).reshape(len(rows), C + 1)


def _density(prior: Prior) -> tuple[float, ...]:
    """(form, lower, upper, constant, a, b, c). An LKJ prior is left unnormalised."""
    inf, half_log_two_pi = math.inf, 0.5 * math.log(2 * math.pi)
    match prior.distribution, prior.arguments:
        case "normal", (mean, sd):
            return _NORMAL, -inf, inf, -math.log(sd) - half_log_two_pi, mean, 1 / sd, 0
        case "halfnormal", (sd,):
            return _NORMAL, 0, inf, math.log(2 / sd) - half_log_two_pi, 0, 1 / sd, 0
        case "uniform", (lower, upper):
            return _NORMAL, lower, upper, -math.log(upper - lower), 0, 0, 0
        case "t" | "cauchy", (centre, scale, *rest):
            df = rest[0] if rest else 1.0
            constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(scale * math.sqrt(df * math.pi))
            return _STUDENT, -inf, inf, constant, centre, 1 / scale, df
        case "gamma", (mean, shape):
            return _GAMMA, 0, inf, shape * math.log(shape / mean) - math.lgamma(shape), shape - 1, shape / mean, 0
        case "lognormal", (mean, sd):
            return _LOGNORMAL, 0, inf, -math.log(sd) - half_log_two_pi, mean, 1 / sd, 0
        case "beta", (a, b):
            return _BETA, 0, 1, math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b), a - 1, b - 1, 0
        case "lkj", (eta,):
            return _LKJ, -1, 1, 0, eta - 1, 0, 0
    raise ValueError(f"no density for {prior}")


@routine
def _power(x: float, exponent: float) -> tuple[float, float]:
    """log(x^exponent) and its slope, which are 0 for an exponent of 0 even at x = 0."""
    return (0.0, 0.0) if exponent == 0.0 else (exponent * np.log(x), exponent / x)


@routine
def _one_density(prior: Floats, x: float) -> tuple[float, float]:
    if not prior[LOWER] <= x <= prior[UPPER]:
        return -np.inf, 0.0
    a, b, df = prior[A], prior[B], prior[C]
    z = (x - a) * b
    if prior[FORM] == _NORMAL:
        return -0.5 * z * z, -z * b
    if prior[FORM] == _STUDENT:
        return -0.5 * (df + 1.0) * np.log1p(z * z / df), -(df + 1.0) * z * b / (df + z * z)
    if prior[FORM] == _LOGNORMAL:
        z = (np.log(x) - a) * b
        return -0.5 * z * z - np.log(x), -(z * b + 1.0) / x
    value, slope = _power(x, a)
    if prior[FORM] == _GAMMA:
        return value - b * x, slope - b
    other, other_slope = _power(1.0 - x, b)
    return value + other, slope - other_slope


@routine
def _factor(kind: float, x: float) -> tuple[float, float]:
    """With its slope."""
    if kind <= _VALUE:
        return (1.0, 0.0) if kind == _ONE else (x, 1.0)
    sign = 1.0 if kind == _PROBABILITY else -1.0
    share = 1.0 / (1.0 + np.exp(-sign * x))
    return share, sign * share * (1.0 - share)


@kernel
def log_prior(table: Floats, values: Floats, gradient: Floats) -> float:
    """The log density at `values` of all but LKJ priors, with no Jacobian. Its gradient is added to `gradient`."""
    total = 0.0
    for row in range(len(table)):
        prior = table[row]
        if prior[FORM] != _LKJ:
            first, last = int(prior[FIRST]), int(prior[LAST])
            f, df = _factor(prior[FIRST_FACTOR], values[first])
            g, dg = _factor(prior[LAST_FACTOR], values[last])
            density, slope = _one_density(prior, f * g)
            total += prior[CONSTANT] + density
            gradient[first] += slope * df * g
            if prior[LAST_FACTOR] != _ONE:
                gradient[last] += slope * f * dg
    return total


def prior_density(table: Floats, values: Floats) -> tuple[float, Floats]:
    """The log density of all priors, and its gradient. An LKJ prior is a power of the correlations' determinant."""
    gradient = np.zeros(len(values))
    total = log_prior(table, np.array(values, dtype=float), gradient)
    for prior in table[table[:, FORM] == _LKJ]:
        if prior[A] != 0.0:
            own = slice(int(prior[FIRST]), int(prior[LAST]) + 1)
            matrix = np.eye((1 + math.isqrt(1 + 8 * (own.stop - own.start))) // 2)
            above = ~np.tri(len(matrix), dtype=bool)
            matrix[above] = values[own]
            root, is_singular = dpotrf(matrix)
            if is_singular:
                return -math.inf, gradient
            total += 2 * prior[A] * float(np.log(root.diagonal()).sum())
            gradient[own] += 2 * prior[A] * dpotri(root)[0][above]
    return total, gradient


def without_limits(table: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    """The table with uniform and half-normal densities continued past their limits, and those limits by parameter."""
    from scipy.special import logit  # slow to import, and a fit without priors never needs it

    table, lower, upper = table.copy(), np.full(count, -np.inf), np.full(count, np.inf)
    for prior in table:
        if prior[FORM] == _NORMAL and prior[LAST_FACTOR] == _ONE:
            limits = prior[[LOWER, UPPER]]
            index = int(prior[FIRST])
            lower[index], upper[index] = limits if prior[FIRST_FACTOR] == _VALUE else logit(np.clip(limits, 0, 1))
            prior[LOWER], prior[UPPER] = -np.inf, np.inf
    return table, lower, upper


def inside_support(table: Floats, values: Floats) -> Floats:
    """`values`, with the prior's mean in place of any that a gamma or beta prior rules out."""
    values = values.copy()
    for prior in table:
        index = int(prior[FIRST])
        if prior[FORM] in (_GAMMA, _BETA) and prior[FIRST_FACTOR] == _VALUE and not 0 < values[index] < prior[UPPER]:
            values[index] = (prior[A] + 1) / (prior[B] if prior[FORM] == _GAMMA else prior[A] + prior[B] + 2)
    return values
