"""Fits the remedies that failed checks propose, and keeps for each check the best one that passes it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from itertools import chain, zip_longest
from typing import TypeAlias

import numpy as np

from glmmbench.analysis.checks.check import Check
from glmmbench.analysis.estimate import Estimate, refit
from glmmbench.analysis.remedies import Remedy, is_count
from glmmbench.analysis.residuals import Residuals, simulate_residuals
from glmmbench.analysis.weighting import overstatement
from glmmbench.errors import InputError
from glmmbench.inference.terms.nesting import equivalent
from glmmbench.model.links import get_link
from glmmbench.model.model import Model

Step: TypeAlias = Callable[[Residuals], Check | None]
Recheck: TypeAlias = Callable[[Step, Residuals], bool]

TRIED_CELLS = 3_000_000
"""`Estimate.cost`, summed over all refits. Each failed check's first remedy is fitted whatever it costs."""
MOST_RECHECKS = 5
_DISPERSION_COST = 5.0
"""In AIC: a dispersion formula is advised over a plain family only where chance would seldom favour it."""


def working_remedies(residuals: Residuals, failed: Mapping[Step, Check], passes: Recheck) -> dict[Step, Remedy]:
    """A check that its own remedies leave failing has them again in the mended family."""
    found, same = _best_passing(residuals, failed, passes), Remedy.of(residuals.estimate.model)
    wider = next((each for each in found.values() if (each.family, each.zi) != (same.family, same.zi)), None)
    if wider is None:
        return found
    again: dict[Step, Check] = {}
    for step, check in failed.items():
        own = [replace(each, family=wider.family, zi=wider.zi) for each in check.proposed if each.family == same.family]
        again |= {} if step in found else {step: replace(check, proposed=own)}
    return found | _best_passing(residuals, again, passes)


def _best_passing(residuals: Residuals, failed: Mapping[Step, Check], passes: Recheck) -> dict[Step, Remedy]:
    """Of the remedies that pass a check, the one of lowest AIC: that mends the cause, and does not just hide it."""
    model = residuals.estimate.model
    budget, fitted = TRIED_CELLS // residuals.estimate.cost, dict[Remedy, Estimate]()
    changes = {key: [each for each in check.proposed if each != Remedy.of(model)] for key, check in failed.items()}
    waiting = set(changes)
    for remedy in dict.fromkeys(filter(None, chain(*zip_longest(*changes.values())))):
        served = {key for key in waiting if remedy in changes[key]}
        if (served or len(fitted) < budget) and (estimate := _fitted(remedy, residuals.estimate)):
            fitted[remedy] = estimate
            waiting -= served

    @cache
    def simulated(remedy: Remedy) -> Residuals:
        columns = replace(residuals.columns, model=fitted[remedy].model)
        return simulate_residuals(fitted[remedy], columns, residuals.private)

    ranked, found = sorted(fitted, key=lambda remedy: _loss(fitted[remedy], residuals.estimate)), {}
    for key, own in changes.items():
        suited = [each for each in ranked if each in own or (failed[key].is_symptom and not each.without_rows)]
        for remedy in dict.fromkeys([*suited[:MOST_RECHECKS], *(each for each in suited if each in own[:3])]):
            if simulated(remedy).can_check and passes(key, simulated(remedy)):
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
    # Quadrature over several effects can take minutes, and Laplace is close enough to try a change.
    effects = sum(len(block.term.columns) for block in model.layout.blocks)
    estimate = refit(model, is_rough=effects > 1 and not model.family.is_linear)
    if estimate and np.isnan(estimate.finite_values).sum() > np.isnan(original.finite_values).sum():
        return None
    return estimate


def _for_transforming(model: Model, transformed: Model) -> float:
    """What puts a transformed response's AIC on the scale of its own: the Jacobian. Infinite where none does."""
    if model.y.min() > 0 and not is_count(model) and model.multipliers is None and model.nobs == transformed.nobs:
        for link in map(get_link, ("log", "sqrt")):
            if np.allclose(link.forward(model.y), transformed.y):
                return 2 * float(np.log(link.slope(transformed.y)).sum())
    return np.inf


def _loss(estimate: Estimate, original: Estimate) -> float:
    """AIC for each row, since an added column may lack some."""
    aic = estimate.fit.aic
    if aic is None:
        return np.inf
    if estimate.model.response != original.model.response:
        aic += _for_transforming(original.model, estimate.model)
    is_new = estimate.model.formulas.get("disp") != original.model.formulas.get("disp")
    return (aic / overstatement(estimate.model) + (_DISPERSION_COST if is_new else 0.0)) / estimate.model.nobs
