"""One draw of the random effects given the data.

Residuals at the conditional modes are too small, because the modes have been fitted to them. Residuals that average
over the effects are the right size but depend on each other within groups. At one draw of the effects given the data,
the pair (effects, response) is a draw from the model itself, so that the effects are independent normals and the
residuals are independent of them and of each other. Ordinary tests then hold.
"""

from typing import NamedTuple

import numpy as np

from glmmbench.analysis.estimate import Estimate
from glmmbench.arrays import Floats
from glmmbench.engine.predictors import dispersion_of, linear_predictors
from glmmbench.engine.rows.derivatives import EE, ZZ, L, derivatives

ROW_SWEEPS = 4e6
"""Rows times sweeps. Large data start close to the target, and need few."""


class ConditionalDraw(NamedTuple):
    eta: Floats
    zeta: Floats | None
    standardised: list[Floats]
    """For each block, levels by the axes of its covariance that have any variance: standard normal under the model."""


def conditional_draw(estimate: Estimate, rng: np.random.Generator) -> ConditionalDraw:
    """Metropolis from the modes. The levels of one term share no rows, so they all step at once."""
    model, values = estimate.model, estimate.values
    eta, zeta = linear_predictors(model, values, estimate.modes)
    if not model.layout.blocks:
        return ConditionalDraw(eta, zeta, [])
    dispersion = dispersion_of(model, values)

    def rows(line: int, count_shift: Floats | float = 0.0, zero_shift: Floats | float = 0.0) -> Floats:
        shifted = None if zeta is None else zeta + zero_shift
        return derivatives(model.family, model.y, model.trials, eta + count_shift, shifted, dispersion, [line])[0]

    standardised, axes = [], []
    for (term, in_zero_part, parameters), modes in zip(model.layout.blocks, estimate.modes, strict=True):
        variances, directions = np.linalg.eigh(term.covariance(values[parameters]))
        kept = variances > max(1e-10, 1e-10 * variances.max())
        sds, directions = np.sqrt(variances[kept]), directions[:, kept]
        standardised.append(modes @ directions / sds)
        weights = np.maximum(-rows(ZZ if in_zero_part else EE), 0)
        for column, position in zip((term.matrix @ (directions * sds)).T, standardised[-1].T, strict=True):
            reach = 2.4 / np.sqrt(1 + np.bincount(term.codes, weights * column**2))
            axes.append((term.codes, in_zero_part, column, position, reach))

    current = rows(L)
    for _ in range(int(np.clip(ROW_SWEEPS / model.nobs, 12, 60))):
        for codes, in_zero_part, column, position, reach in axes:
            step = reach * rng.standard_normal(len(position))
            shift = step[codes] * column
            proposed = rows(L, zero_shift=shift) if in_zero_part else rows(L, count_shift=shift)
            gain = np.bincount(codes, proposed - current) - step * (position + step / 2)
            accepted = gain > -rng.exponential(size=len(position))
            position += np.where(accepted, step, 0)
            moved = accepted[codes]
            predictor = zeta if in_zero_part and zeta is not None else eta
            predictor += shift * moved
            np.copyto(current, proposed, where=moved)
    return ConditionalDraw(eta, zeta, standardised)
