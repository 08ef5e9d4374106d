"""The random effects of a fit, level by level."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glmmbench.contract import Fit, GroupEffects
from glmmbench.errors import InputError
from glmmbench.inference.levels import reach


def group_effects(fit: Fit) -> Sequence[GroupEffects]:
    """Conditional modes and SDs, or a sampler's posterior means and SDs."""
    if fit.draws is not None and fit.draws.effects:
        return [GroupEffects(np.mean(draws, (0, 1)), np.std(draws, (0, 1), ddof=1)) for draws in fit.draws.effects]
    if len(fit.effects) != len(fit.model.layout.blocks):
        raise InputError("This method does not return random effects. Fit the model with auto or mcmc.")
    return fit.effects


def effects_table(fit: Fit, level: float) -> pd.DataFrame:
    z = reach(level)
    rows = [
        (predictor, term.group, name, column, mode, sd, mode - z * sd, mode + z * sd)
        for (term, predictor, _), effects in zip(fit.model.layout.blocks, group_effects(fit), strict=True)
        for column, modes, sds in zip(term.columns, effects[0].T.tolist(), effects[1].T.tolist(), strict=True)
        for name, mode, sd in zip(term.levels, modes, sds, strict=True)
    ]
    return pd.DataFrame(rows, columns=["component", "group", "level", "term", "estimate", "sd", "lower", "upper"])
