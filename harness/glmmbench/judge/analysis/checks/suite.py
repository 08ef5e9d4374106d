"""All the checks of one model, in the order of work."""

from typing import Any

from glmmbench.judge.analysis.checks import dependence, distribution, patterns
from glmmbench.judge.analysis.checks.deviance import deviance_check
from glmmbench.judge.analysis.checks.findings import check
from glmmbench.judge.analysis.checks.influence import influence_check
from glmmbench.judge.analysis.checks.offset import offset_check
from glmmbench.judge.analysis.checks.outliers import outlier_check
from glmmbench.judge.analysis.checks.random_effects import random_effects_check
from glmmbench.judge.analysis.checks.residuals import Residuals
from glmmbench.judge.analysis.checks.variance_mean import group_variance, variance_check
from glmmbench.judge.analysis.columns import Columns
from glmmbench.judge.exhibit import Exhibit


def model_checks(residuals: Residuals, columns: Columns) -> list[tuple[Any, ...]]:
    """Each check with its arguments, not yet called, so that one that raises need not cost the others."""
    if not residuals.can_check:
        return [(_saturated,)]
    return [
        (distribution.dispersion_check, residuals),
        (deviance_check, residuals.estimate),
        (distribution.range_check, residuals),
        (distribution.zeros_check, residuals),
        (distribution.rootogram_check, residuals),
        (distribution.quantile_check, residuals),
        (variance_check, residuals),
        (group_variance, columns, residuals.private),
        (patterns.fitted_check, residuals),
        (patterns.covariate_checks, residuals, columns),
        (offset_check, residuals.estimate),
        (dependence.time_check, residuals, columns),
        (dependence.place_check, residuals, columns),
        (random_effects_check, residuals),
        (outlier_check, residuals),
        (influence_check, residuals, columns),
    ]


def _saturated() -> Exhibit:
    reading = "The model has about as many parameters as rows, so nothing is left to check it with."
    return check("unchecked", "Model checks", None, reading)
