"""One draw of the random effects given the data.

Residuals at the conditional modes are too small, because the modes have been fitted to them. Residuals that average
over the effects are the right size but depend on each other within groups. At one draw of the effects given the data,
the pair (effects, response) is a draw from the model itself, so that the effects are independent normals and the
residuals are independent of them and of each other. Ordinary tests then hold.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from glmmbench.analysis.estimate import Estimate
from glmmbench.arrays import Floats
from glmmbench.engine.rows.derivatives import CHANNELS, SECOND, L, derivatives
from glmmbench.model.distribution import Distribution

ROW_SWEEPS = 4e6
"""Rows times sweeps. Large data start close to the target, and need few."""


class ConditionalDraw(NamedTuple):
    distribution: Distribution
    standardised: list[Floats]
    """For each block, levels by the axes of its covariance that have any variance: standard normal under the model."""


def conditional_draw(estimate: Estimate, rng: np.random.Generator, weights: ArrayLike = 1.0) -> ConditionalDraw:
    """Metropolis from the modes. The levels of one term share no rows, so they all step at once.

    `weights` say how often each row is among the data that are given.
    """
    model, values = estimate.model, estimate.values
    rows = Distribution.of(model, values, estimate.modes)

    def derivative(distribution: Distribution, wanted: int) -> Floats:
        return np.asarray(weights * derivatives(distribution, model.y, [wanted])[0])

    standardised, axes = [], []
    for (term, predictor, parameters), modes in zip(model.layout.blocks, estimate.modes, strict=True):
        variances, directions = np.linalg.eigh(term.structure.covariance(values[parameters]))
        kept = variances > max(1e-10, 1e-10 * variances.max())
        sds, directions = np.sqrt(variances[kept]), directions[:, kept]
        standardised.append(modes @ directions / sds)
        curvatures = np.maximum(-derivative(rows, SECOND.diagonal()[CHANNELS.index(predictor)]), 0)
        for column, position in zip((term.matrix @ (directions * sds)).T, standardised[-1].T, strict=True):
            reach = 2.4 / np.sqrt(1 + np.bincount(term.codes, curvatures * column**2))
            axes.append((term.codes, predictor, column, position, reach))

    current = derivative(rows, L)
    for _ in range(int(np.clip(ROW_SWEEPS / model.nobs, 12, 60))):
        for codes, predictor, column, position, reach in axes:
            step = reach * rng.standard_normal(len(position))
            shift = step[codes] * column
            proposed = derivative(rows.moved(**{predictor: shift}), L)
            gain = np.bincount(codes, proposed - current) - step * (position + step / 2)
            accepted = gain > -rng.exponential(size=len(position))
            position += np.where(accepted, step, 0)
            moved = accepted[codes]
            rows = rows.moved(**{predictor: shift * moved})
            np.copyto(current, proposed, where=moved)
    return ConditionalDraw(rows, standardised)
