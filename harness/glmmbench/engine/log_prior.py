"""Log prior densities and their gradients, on the scale that each prior is stated on."""

import math
from collections.abc import Iterable

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel, routine
from glmmbench.model.parts import Prior

_NORMAL, _STUDENT, _GAMMA, _BETA, _LKJ = range(5)
_DIRECT, _PROBABILITY, _SHAPE_A, _SHAPE_B = range(4)
# The columns of a prior table. SECOND is phi's index for a shape, and a term's width for an LKJ prior.
FORM, SCALE, FIRST, SECOND, LOWER, UPPER, CONSTANT, A, B, C = range(10)


def prior_table(priors: Iterable[Prior]) -> Floats:
    """Priors as rows of numbers, for compiled code."""
    rows = []
    for prior in priors:
        form, *density = _density(prior)
        first, last = prior.parameters[0], prior.parameters[-1]
        if prior.applies_to == "shapes":
            rows += [[form, scale, first, last, *density] for scale in (_SHAPE_A, _SHAPE_B)]
        else:
            width = (1 + math.isqrt(1 + 8 * len(prior.parameters))) // 2
            rows.append([form, _PROBABILITY if prior.applies_to == "zi_prob" else _DIRECT, first, width, *density])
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
    value, slope = _power(x, a)
    if prior[FORM] == _GAMMA:
        return value - b * x, slope - b
    other, other_slope = _power(1.0 - x, b)
    return value + other, slope - other_slope


@routine
def _lkj(power: float, width: int, correlations: Floats, gradient: Floats, square: Floats) -> float:
    """power * log det R. Gauss-Jordan elimination gives the determinant and, for the gradient, the inverse."""
    position = 0
    for i in range(width):
        square[i * width + i] = 1.0
        for j in range(i + 1, width):
            square[i * width + j] = square[j * width + i] = correlations[position]
            position += 1
    log_determinant = 0.0
    for k in range(width):
        pivot = square[k * width + k]
        if not pivot > 0.0:
            return -np.inf
        log_determinant += np.log(pivot)
        square[k * width + k] = 1.0
        for j in range(width):
            square[k * width + j] /= pivot
        for i in range(width):
            if i != k:
                factor = square[i * width + k]
                square[i * width + k] = 0.0
                for j in range(width):
                    square[i * width + j] -= factor * square[k * width + j]
    position = 0
    for i in range(width):
        for j in range(i + 1, width):
            gradient[position] += 2.0 * power * square[i * width + j]
            position += 1
    return power * log_determinant


@kernel
def log_prior(table: Floats, values: Floats, gradient: Floats, scratch: Floats) -> float:
    """The log prior density at `values`, with no Jacobian; its gradient is added to `gradient`.

    `scratch` needs twice the length of `values`.
    """
    total = 0.0
    for row in range(len(table)):
        prior = table[row]
        first, second, scale = int(prior[FIRST]), int(prior[SECOND]), prior[SCALE]
        if prior[FORM] == _LKJ:
            if prior[A] != 0.0:
                total += _lkj(prior[A], second, values[first:], gradient[first:], scratch)
            continue
        x, slope = values[first], 1.0
        if scale != _DIRECT:
            sign = -1.0 if scale == _SHAPE_B else 1.0
            share = 1.0 / (1.0 + np.exp(-sign * x))
            x = share if scale == _PROBABILITY else share * values[second]
            slope = sign * x * (1.0 - share)
        density, density_slope = _one_density(prior, x)
        total += prior[CONSTANT] + density
        gradient[first] += density_slope * slope
        if scale >= _SHAPE_A:
            gradient[second] += density_slope * x / values[second]
    return total


def prior_density(table: Floats, values: Floats) -> tuple[float, Floats]:
    """`log_prior` and its gradient, for Python callers."""
    gradient = np.zeros(len(values))
    return log_prior(table, np.array(values, dtype=float), gradient, np.empty(2 * len(values))), gradient


def without_limits(table: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    """The table with uniform and half-normal densities continued past their limits, and those limits by parameter."""
    from scipy.special import logit  # slow to import, and a fit without priors never needs it

    table, lower, upper = table.copy(), np.full(count, -np.inf), np.full(count, np.inf)
    for prior in table:
        if prior[FORM] == _NORMAL and prior[SCALE] in (_DIRECT, _PROBABILITY):
            limits = prior[[LOWER, UPPER]]
            index = int(prior[FIRST])
            lower[index], upper[index] = limits if prior[SCALE] == _DIRECT else logit(np.clip(limits, 0, 1))
            prior[LOWER], prior[UPPER] = -np.inf, np.inf
    return table, lower, upper


def inside_support(table: Floats, values: Floats) -> Floats:
    """`values`, with the prior's mean in place of any that a gamma or beta prior rules out."""
    values = values.copy()
    for prior in table:
        index = int(prior[FIRST])
        if prior[FORM] in (_GAMMA, _BETA) and prior[SCALE] == _DIRECT and not 0 < values[index] < prior[UPPER]:
            values[index] = (prior[A] + 1) / (prior[B] if prior[FORM] == _GAMMA else prior[A] + prior[B] + 2)
    return values
