"""Positive amounts with a constant coefficient of variation: var = mu² / shape."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel, scalar, unchecked
from glmmbench.compiled.vector_math import exp, expm1, log, stirling_error
from glmmbench.model.families import AMOUNTS, Family
from glmmbench.model.families._constants import amount_constant
from glmmbench.model.families._kernel import DispersedTerms, row_kernel
from glmmbench.model.families._truncation import SMALLEST, unless_zero
from glmmbench.model.links import get_link


@scalar
def terms(y: float, trials: float, eta: float, log_shape: float) -> DispersedTerms:
    shape, log_ratio = exp(log_shape), log(y) - eta
    s0, s1, s2, _ = stirling_error(shape)
    score = shape * expm1(log_ratio)
    fit, weight = shape * log_ratio - score, score + shape
    return unless_zero(
        y, (fit + (0.5 * log_shape - s0), score, -weight, weight, fit + (0.5 - s1), score, -weight, fit - s2)
    )


def start(y: Floats) -> tuple[float]:
    return (0.6 / max(unchecked(_gap, None, np.ascontiguousarray(y)), 1e-12),)


@kernel
def _gap(y: Floats) -> float:
    """Among the positive amounts, the log of the mean less the mean of the logs: about 1 / (2 shape)."""
    count = amounts = logs = 0.0
    for i in range(len(y)):
        count += 1.0 if y[i] > 0.0 else 0.0
        amounts += y[i]
        logs += log(y[i]) if y[i] > 0.0 else 0.0
    return log(amounts / count) - logs / count


FAMILY = Family(
    name="gamma",
    response=AMOUNTS,
    scale=get_link("log"),
    kernel=row_kernel(terms),
    constant=amount_constant,
    moments=lambda eta, trials, shape: (np.exp(eta), np.exp(2 * eta) / shape),
    simulate=lambda rng, eta, trials, shape: np.maximum(rng.gamma(shape, np.exp(eta) / shape), SMALLEST),
    variance_formula="μ²/shape",
    dispersion="shape",
    start=start,
    truncated=True,
)
