"""All the checks of one model, in the order of work."""

from collections.abc import Callable
from dataclasses import replace
from operator import call
from typing import Any, NamedTuple

from glmmbench.analysis.checks import dependence, distribution, patterns, variance_mean
from glmmbench.analysis.checks.check import Check
from glmmbench.analysis.checks.deviance import deviance_check
from glmmbench.analysis.checks.influence import influence_check
from glmmbench.analysis.checks.offset import offset_check
from glmmbench.analysis.checks.outliers import outlier_check
from glmmbench.analysis.checks.random_effects import random_effects_check
from glmmbench.analysis.checks.trials import Step, working_remedies
from glmmbench.analysis.estimate import Estimate
from glmmbench.analysis.residuals import Residuals

# The offset is first, since a wrong one fails most of the others.
CHECKS: tuple[Step, ...] = (
    offset_check, distribution.dispersion_check, deviance_check, distribution.range_check, distribution.zeros_check,
    distribution.rootogram_check, distribution.quantile_check, variance_mean.variance_check,
    variance_mean.group_variance, patterns.fitted_check, patterns.covariates_check, patterns.other_columns_check,
    patterns.spread_check, dependence.time_check, dependence.place_check, random_effects_check, outlier_check,
    influence_check,
)  # fmt: skip
OF_THE_DISTRIBUTION: tuple[Step, ...] = (
    distribution.range_check, distribution.dispersion_check, distribution.zeros_check, distribution.rootogram_check,
    distribution.quantile_check, variance_mean.variance_check,
)  # fmt: skip


def check_model(residuals: Residuals, attempt: Callable[..., Any] = call) -> list[Check]:
    """Each failed one has its remedy, if one was found. Steps run through `attempt`, which may give None on error."""
    found = {step: check for step in CHECKS if residuals.can_check and (check := attempt(step, residuals))}
    failed = {step: check for step, check in found.items() if check.failed}

    def passes(step: Step, again: Residuals) -> bool:
        # A column that is added in the wrong form only moves its pattern from one of these checks to the other.
        pair = {patterns.covariates_check, patterns.other_columns_check}
        steps = {step, *(pair - failed.keys() if step in pair else ())}
        return not any(check and check.failed for check in (each(again) for each in steps))

    remedies = attempt(working_remedies, residuals, failed, passes) or {}
    return [replace(check, remedy=remedies.get(step)) for step, check in found.items()]


class Summary(NamedTuple):
    """The checks of the response's distribution: what is kept of each model's simulations, to compare them."""

    estimate: Estimate
    checks: dict[type[Check], Any]

    @classmethod
    def of(cls, residuals: Residuals) -> "Summary":
        checks = (step(residuals) for step in OF_THE_DISTRIBUTION)
        return cls(residuals.estimate, {type(check): check for check in checks if check})

    @property
    def failed(self) -> list[type[Check]]:
        return [kind for kind, check in self.checks.items() if check.failed]

    @property
    def holds(self) -> bool:
        return not self.failed and not self.estimate.model.family.quasi
