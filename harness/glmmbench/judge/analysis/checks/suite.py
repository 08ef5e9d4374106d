"""All the checks of one model, in the order of work."""

from typing import Any

from glmmbench.judge.analysis.checks import dependence, distribution, patterns
from glmmbench.judge.analysis.checks.deviance import deviance_check
from glmmbench.judge.analysis.checks.findings import Finding, check, remedy_in_words
from glmmbench.judge.analysis.checks.influence import influence_check
from glmmbench.judge.analysis.checks.offset import offset_check
from glmmbench.judge.analysis.checks.outliers import outlier_check
from glmmbench.judge.analysis.checks.random_effects import random_effects_check
from glmmbench.judge.analysis.checks.residuals import Residuals
from glmmbench.judge.analysis.checks.trials import working_remedies
from glmmbench.judge.analysis.checks.variance_mean import group_variance, variance_check
from glmmbench.judge.analysis.columns import Columns
from glmmbench.judge.exhibit import Exhibit


def model_checks(residuals: Residuals, columns: Columns) -> list[tuple[Any, ...]]:
    """Each check with its arguments, not yet called, so that one that raises need not cost the others."""
    if not residuals.can_check:
        return [(_saturated,)]
    return [
        (offset_check, residuals.estimate),  # first, since a wrong offset fails most of the others
        (distribution.dispersion_check, residuals),
        (deviance_check, residuals.estimate),
        (distribution.range_check, residuals),
        (distribution.zeros_check, residuals),
        (distribution.rootogram_check, residuals),
        (distribution.quantile_check, residuals),
        (variance_check, residuals),
        (group_variance, columns, residuals.private),
        (patterns.fitted_check, residuals, columns),
        (patterns.covariate_checks, residuals, columns),
        (dependence.time_check, residuals, columns),
        (dependence.place_check, residuals, columns),
        (random_effects_check, residuals, columns),
        (outlier_check, residuals),
        (influence_check, residuals, columns),
    ]


def advise(found: list[tuple[int, Exhibit]], residuals: Residuals, columns: Columns) -> None:
    """Ends each failed check's advice with a model that passes it. `found` has each one's place in `model_checks`."""
    failed = {each.key: (place, each) for place, each in found if isinstance(each, Finding) and each.passed is False}

    def passes(key: str, residuals: Residuals, columns: Columns) -> bool:
        step, *arguments = model_checks(residuals, columns)[failed[key][0]]
        again = step(*arguments) or []
        outcomes = {each.key: each.passed for each in (again if isinstance(again, list) else [again])}
        # A column that is added in the wrong form moves its pattern to the check of the covariates.
        keys = {key} | (outcomes.keys() - failed.keys())
        return all(outcomes.get(each) is not False for each in keys)

    remedies = working_remedies(residuals, columns, {key: each.remedies for key, (_, each) in failed.items()}, passes)
    for key, (_, each) in failed.items():
        each.advice += f" {remedy_in_words(remedies.get(key))}"


def _saturated() -> Exhibit:
    reading = "The model has about as many parameters as rows, so nothing is left to check it with."
    return check("unchecked", "Model checks", None, reading)
