"""What weights on the rows' log densities mean for the checks, whose tests need independent draws from the model.

In a table of frequencies, a row stands for that many observations. Any other row was observed once, whatever its
weight: copies of it would look like dependence.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.model.model import Model

_HEAVY = 0.9
"""Rows above this quantile of the weights are always kept, so that a few of them do not thin the rest away."""


def is_frequency_table(model: Model) -> bool:
    """Whole weights on a discrete response, with each of several outcomes listed once for the same predictors."""
    weights = model.multipliers
    if weights is None or model.family.response.is_density or (weights % 1).any():
        return False
    parts = model.predictors.values()
    columns = [model.trials, *(part.matrix for part in parts), *(part.offset for part in parts)]
    columns += [array for part in parts for term in part.random for array in (term.codes.astype(float), term.matrix)]
    design = pd.DataFrame(np.column_stack(columns))
    return bool(3 * design.duplicated().sum() >= model.nobs and not design.assign(y=model.y).duplicated().any())


def observation_count(model: Model) -> float:
    return float(model.multipliers.sum()) if model.multipliers is not None and is_frequency_table(model) else model.nobs


def copies(model: Model, most: int) -> NDArray[np.intp] | None:
    """How often to take each row, for an unweighted sample of what the model describes; None without such weights."""
    if (weights := model.multipliers) is None:
        return None
    rng = np.random.default_rng(0)
    if is_frequency_table(model):
        return rng.binomial(weights.astype(np.int64), min(1.0, most / weights.sum())).astype(np.intp)
    return (rng.random(model.nobs) * np.quantile(weights, _HEAVY) < weights).astype(np.intp)


def overstatement(model: Model) -> float:
    """How many times too small the fit's variances are, for counting a row that was observed once by its weight."""
    weights = model.multipliers
    if weights is None or is_frequency_table(model):
        return 1.0
    return float(weights @ weights / weights.sum() / (weights.mean() if model.family.quasi else 1.0))
