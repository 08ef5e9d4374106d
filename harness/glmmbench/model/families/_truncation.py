"""Families without zeros, and a count family given that the count is not zero."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.compiled.vector_math import expm1, log1p
from glmmbench.model.families import Family
from glmmbench.model.families._kernel import DispersedTerms, chain

IMPOSSIBLE = -1e300  # the log density of a zero: finite, so that a hurdle can give it a weight of 0
SMALLEST = 1e-300  # of draws that must not round to 0


@scalar
def unless_zero(y: float, at_y: DispersedTerms) -> DispersedTerms:
    return at_y if y > 0.0 else (IMPOSSIBLE, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@scalar
def truncate(y: float, at_y: DispersedTerms, at_zero: DispersedTerms) -> DispersedTerms:
    """The terms of l(y) - log(1 - exp(l(0)))."""
    odds = 1.0 / expm1(-at_zero[0])
    spread = odds * (1.0 + odds)
    c = chain((log1p(odds), odds, spread, spread * (1.0 + 2.0 * odds)), at_zero)
    a, keep = at_y, 1.0 if y > 0.0 else 0.0
    return (
        a[0] + c[0] if y > 0.0 else IMPOSSIBLE,
        keep * (a[1] + c[1]),
        keep * (a[2] + c[2]),
        keep * (a[3] + c[3]),
        keep * (a[4] + c[4]),
        keep * (a[5] + c[5]),
        keep * (a[6] + c[6]),
        keep * (a[7] + c[7]),
    )


def truncated_family(
    base: Family,
    kernel: Callable[[bool], int],
    log_zero: Callable[[Floats, float], Floats],
    rest_of_period: Callable[[Floats, Floats, float], tuple[Floats, Floats | float]],
) -> Family:
    """`log_zero(mean, dispersion)` is the base's log P(0).

    To draw without rejection, read the count as the events of a mixed Poisson process over one period: draw the time of
    the first event given that there is one, and then the rest. `rest_of_period(mean, log P(no event so far),
    dispersion)` gives the mean and dispersion of that rest.
    """

    def moments(eta: Floats, trials: Floats, dispersion: float) -> tuple[Floats, Floats]:
        mean, variance = base.moments(eta, trials, dispersion)
        positive = -np.expm1(log_zero(mean, dispersion))
        return mean / positive, np.maximum((variance + mean**2) / positive - (mean / positive) ** 2, mean * 1e-12)

    def simulate(rng: np.random.Generator, eta: Floats, trials: Floats, dispersion: float) -> Floats:
        mean = np.exp(eta)
        log_survival = np.log1p(rng.random(np.shape(eta)) * np.expm1(log_zero(mean, dispersion)))
        rest, rest_dispersion = rest_of_period(mean, log_survival, dispersion)
        return 1 + base.simulate(rng, np.log(np.maximum(rest, 1e-300)), trials, rest_dispersion)

    return replace(
        base,
        name=f"truncated_{base.name}",
        kernel=kernel,
        moments=moments,
        simulate=simulate,
        variance_formula=f"{base.variance_formula}, before zeros are cut off",
        truncated=True,
        untruncated=base,
    )
