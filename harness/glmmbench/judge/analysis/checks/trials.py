"""Fits the remedies that failed checks propose, and keeps for each check the best one that passes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, zip_longest
from typing import TypeAlias

import numpy as np

from glmmbench.errors import InputError
from glmmbench.judge.analysis.checks.remedies import Remedy
from glmmbench.judge.analysis.checks.residuals import Residuals, simulate_residuals
from glmmbench.judge.analysis.choice.nesting import equivalent
from glmmbench.judge.analysis.columns import Columns
from glmmbench.judge.analysis.estimate import Estimate, refit

Recheck: TypeAlias = Callable[[str, Residuals, Columns], bool]

TRIED_CELLS = 3_000_000
"""`Estimate.cost`, summed over all refits. Each failed check's first remedy is fitted whatever it costs."""
MOST_RECHECKS = 5
SYMPTOMS = {
    "dispersion", "zeros", "rootogram", "quantile-residuals", "variance", "residuals-fitted", "largest-residuals",
    "influence", "random-effects",
}  # fmt: skip
"""Almost any fault can fail these, so the remedies of the other checks are tried for them too."""


def working_remedies(
    residuals: Residuals,
    columns: Columns,
    proposed: Mapping[str, Sequence[Remedy]],
    passes: Recheck,
) -> dict[str, Remedy]:
    """By the key of the failed check. One that its own remedies leave failing has them again in the mended family."""
    found, same = _best_passing(residuals, columns, proposed, passes), Remedy.of(residuals.estimate.model)
    wider = next((each for each in found.values() if (each.family, each.zi) != (same.family, same.zi)), None)
    if wider is None:
        return found
    again = {
        key: [replace(each, family=wider.family, zi=wider.zi) for each in remedies if each.family == same.family]
        for key, remedies in proposed.items()
        if key not in found
    }
    return found | _best_passing(residuals, columns, again, passes)


def _best_passing(
    residuals: Residuals, columns: Columns, proposed: Mapping[str, Sequence[Remedy]], passes: Recheck
) -> dict[str, Remedy]:
    """Of the remedies that pass a check, the one of lowest AIC: that mends the cause, and does not just hide it."""
    model = residuals.estimate.model
    budget, fitted = TRIED_CELLS // residuals.estimate.cost, dict[Remedy, Estimate]()
    changes = {key: [each for each in remedies if each != Remedy.of(model)] for key, remedies in proposed.items()}
    waiting = set(changes)
    for remedy in dict.fromkeys(filter(None, chain(*zip_longest(*changes.values())))):
        served = {key for key in waiting if remedy in changes[key]}
        if (served or len(fitted) < budget) and (estimate := _fitted(remedy, residuals.estimate)):
            fitted[remedy] = estimate
            waiting -= served

    @cache
    def simulated(remedy: Remedy) -> tuple[Residuals, Columns]:
        return simulate_residuals(fitted[remedy], residuals.private), replace(columns, model=fitted[remedy].model)

    ranked, found = sorted(fitted, key=lambda remedy: _loss(fitted[remedy], residuals.estimate)), {}
    for key, own in changes.items():
        suited = [each for each in ranked if each in own or (key in SYMPTOMS and not each.without_rows)]
        for remedy in dict.fromkeys([*suited[:MOST_RECHECKS], *(each for each in suited if each in own[:3])]):
            if simulated(remedy)[0].can_check and passes(key, *simulated(remedy)):
                found[key] = remedy
                break
    return found


def _fitted(remedy: Remedy, original: Estimate) -> Estimate | None:
    """None if the table does not allow it, it is the same model, or it has no finite estimate."""
    try:
        model = remedy.applied_to(original.model)
    except InputError:
        return None
    if equivalent(original.model, model):
        return None
    estimate = refit(model)
    if estimate and np.isnan(estimate.finite_values).sum() > np.isnan(original.finite_values).sum():
        return None
    return estimate


def _loss(estimate: Estimate, original: Estimate) -> float:
    """AIC for each row, since an added column may lack some. A transformed response has none to compare."""
    aic = estimate.fit.aic
    return np.inf if aic is None or estimate.model.response != original.model.response else aic / estimate.model.nobs
