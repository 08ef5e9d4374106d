"""The default fit: Laplace's where a gauge shows it to be close to the exact likelihood's, and else quadrature's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Fit
from glmmbench.contract.notes import caution, out_of_reach
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.laplace.scouted import scouted
from glmmbench.engine.obstacles import (
    MOST_DIMENSIONS,
    is_mixture,
    laplace_is_exact,
    same_grouping,
)
from glmmbench.engine.optimise.newton import Objective, Optimum
from glmmbench.engine.optimise.result import to_fit
from glmmbench.engine.optimise.search import Found, Search
from glmmbench.engine.restricted.exact import fit_exact
from glmmbench.engine.restricted.few_groups import for_few_groups
from glmmbench.errors import InputError
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.model import Model
from glmmbench.model.parts import Block, RandomTerm
from glmmbench.wording import listed

if TYPE_CHECKING:
    from glmmbench.engine.quadrature.fit import Integrator

PROMISE = 0.2
"""How far from the exact likelihood's optimum a fit may lie, in standard errors."""

_KEEP_LAPLACE = 0.15  # the gauge is itself approximate
_SETTLED = 1e-3  # in log-likelihood, between one rule and the next; more rows need less, as the root of their number
_SMALL_GAP = 0.1  # in log-likelihood; a larger one spoils the standard errors even where the estimates hold
_FIRST_NODES = {False: (8, 6, 4, 4), True: (16, 8, 6, 4)}  # by dimension; few nodes would not reach a second mode
_MOST_PARTIAL_DIMENSIONS = 2
_LEAST_CURVATURE = 1e-2  # below this a direction has no standard error worth the name
_LEFT_BY_REFINING = 1 / 3  # of the error that it mends: 0.18 to 0.38 on small crossed binary designs
_WIDE = 1.0  # the variance of a predictor's conditional distribution, past which the gauge's expansion may fail


def fit_auto(model: Model, threads: int = 1, start: Floats | None = None, always_integrate: bool = False) -> Fit:
    """With `start`, finds the optimum nearest to those values."""
    if laplace_is_exact(model):
        return fit_exact(model, threads, start)
    laplace = LaplaceObjective(model, threads=threads)
    laplace.measures_error = True
    search = Search(scouted(laplace))
    rough = search.best(start)
    laplace.measures_error = False
    optimum, slopes = rough.optimum, rough.optimum.point.state.error_slopes
    if not math.isfinite(optimum.point.value):
        return to_fit(search, rough, {})
    if not optimum.converged and caution(model, search.coordinates.to_values(optimum.point.x)[0]):
        return _laplace_fit(search, rough, math.inf)  # the family itself breaks down there, and no integral mends that
    error = _shift(slopes, optimum) if optimum.converged and len(slopes) and not always_integrate else math.inf
    has_two_modes = is_mixture(model) and _may_have_two_modes(search, optimum)
    if error < _KEEP_LAPLACE and not has_two_modes and _widest(search, optimum) < _WIDE:
        return _laplace_fit(search, rough, error)

    from glmmbench.engine.quadrature.fit import integrator

    terms = [term for term, _, _ in model.layout.blocks for _ in term.columns]
    is_dependent = model.layout.lacks_separate_groups
    slots = list(range(len(terms))) if is_dependent else _worst_slots(terms, _blame(search, optimum))
    try:
        objective = integrator(laplace, slots, _FIRST_NODES[has_two_modes][0 if is_dependent else len(slots) - 1])
    except InputError as obstacle:
        fit = _laplace_fit(search, rough, error)
        return fit if error < PROMISE else _out_of_reach(fit, f"Quadrature cannot take this model. {obstacle}")
    if error < _KEEP_LAPLACE:  # but the expansion behind that gauge may not hold here
        error, gap = _disagreement(objective, laplace, optimum)
        if error < _KEEP_LAPLACE and gap < _SMALL_GAP:
            return _laplace_fit(search, rough, error)
    return _integrated(objective, slots, terms, rough, seek_rivals=start is None)


def on_one_objective(fits: Sequence[Fit]) -> list[Fit]:
    """Fits whose log-likelihoods can be compared: if one was integrated, those that kept Laplace are integrated too."""
    if all(fit.objective != "quadrature" for fit in fits):
        return list(fits)
    return [
        fit_auto(fit.model, start=fit.estimates, always_integrate=True) if fit.objective == "laplace" else fit
        for fit in fits
    ]


def _laplace_fit(search: Search, found: Found, error: float) -> Fit:
    fit = for_few_groups(to_fit(search, found, {}, objective="laplace", laplace_error=error), search, found)
    if not error < PROMISE:
        return fit
    said = f"Fitted by Laplace's approximation, whose error here is about {max(error, 0.01):.2f} standard errors."
    return replace(fit, notes=(*fit.notes, said))


def _widest(search: Search, optimum: Optimum) -> float:
    return max(widths.max() for widths, _ in _conditional_variances(search, optimum))


def _shift(slopes: Floats, optimum: Optimum) -> float:
    """The most that these added slopes move any combination of the parameters, in its own standard errors."""
    return math.sqrt((np.square(slopes.dot(optimum.axes)) / np.maximum(optimum.curvatures, _LEAST_CURVATURE)).sum())


def _conditional_variances(search: Search, optimum: Optimum) -> list[tuple[Floats, Floats]]:
    """For each slot: its effects' variances given the data, in the predictor, and the share that the data removed."""
    x, variances, found = optimum.point.x, optimum.point.state.variances, []
    terms = [term for term, _, _ in search.model.layout.blocks for _ in term.columns]
    for slot, column in enumerate(search.coordinates.factor_columns):
        own = variances[slot].take(search.prepared.numbers[slot]) if len(variances) else np.full(1, 0.5)
        widths = own * x[column].dot(x[column])
        if terms[slot].is_smooth:  # the curve's, in a typical row
            widths = np.full(len(own), widths @ np.einsum("ij,ij->j", *[terms[slot].matrix] * 2) / search.model.nobs)
        found.append((widths, np.abs(1 - own)))
    return found


def _may_have_two_modes(search: Search, optimum: Optimum) -> bool:
    """A group of zeros alone may be all structural or all chance, which no expansion about one mode can see."""
    model, slots = search.model, iter(search.coordinates.factor_columns)
    for term, _, _ in model.layout.blocks:
        sds = [np.linalg.norm(optimum.point.x[next(slots)]) for _ in term.columns]
        if max(sds) > 0.3 and not term.is_spread and not np.bincount(term.codes, model.y).all():
            return True
    return False


def _integrated(
    objective: Integrator, slots: list[int], terms: list[RandomTerm], rough: Found, seek_rivals: bool
) -> Fit:
    """`terms` has each slot's."""
    from glmmbench.engine.quadrature.fit import integrate, integrator
    from glmmbench.engine.quadrature.partial import PartialQuadrature

    model, others = objective.prepared.model, [slot for slot in range(len(terms)) if slot not in slots]
    tolerance = _SETTLED * math.sqrt(max(1.0, model.nobs / 600))
    result, left, is_refined = integrate(objective, rough, tolerance, seek_rivals), 0.0, False
    nodes = result.nodes
    if (model.layout.has_ties or not all(terms[slot].is_smooth for slot in others)) and result.found.optimum.converged:
        refined = integrator(objective.laplace, slots, result.nodes, refined=True)
        left = _disagreement(refined, objective, result.found.optimum)[0]
        if is_refined := not left < _KEEP_LAPLACE:
            result = integrate(refined, result.found, 10 * tolerance, seek_rivals=False)
            nodes = refined.inner_nodes if isinstance(refined, PartialQuadrature) else result.nodes
            is_exact = len(others) == 1 and terms[slots[0]].owners(terms[others[0]].codes) is not None
            left = 0.0 if is_exact else left * _LEFT_BY_REFINING
    fit = for_few_groups(result.to_fit(slots, is_refined, laplace_error=left), result.search, result.found)
    if fit.estimates is None:
        return fit
    names = [_slot_name(block, column) for block in model.layout.blocks for column in block.term.columns]
    said = f"Fitted by quadrature over {listed([names[slot] for slot in slots])} with {nodes} nodes"
    if model.layout.lacks_separate_groups:
        said = f"Fitted by expectation propagation, with {nodes} nodes for each level"
    if rest := [names[slot] for slot in others]:
        said += f", and {'then along each effect of' if is_refined else 'by Laplace over'} {listed(rest)}"
    fit = replace(fit, notes=(*fit.notes, f"{said}."))
    if left > PROMISE and fit.status != "not_converged":
        return _out_of_reach(
            fit, f"Each level of {listed(rest or names)} holds too little, and depends on too many others."
        )
    return fit


def _slot_name(block: Block, column: str) -> str:
    term = block.term
    name = term.group if term.is_smooth else f"({column.replace(INTERCEPT, '1')}|{term.group})"
    return name if block.predictor == "cond" else f"{block.predictor} {name}"


def _blame(search: Search, optimum: Optimum) -> Floats:
    """Each slot's part in Laplace's error: wide conditional distributions count, where the data have shaped them."""
    return np.nan_to_num([widths.dot(shaped) for widths, shaped in _conditional_variances(search, optimum)])


def _worst_slots(terms: list[RandomTerm], blame: Floats) -> list[int]:
    """Given each slot's term: the slots to integrate."""
    every = list(range(len(terms)))
    groups = [term for term in terms if not term.is_smooth]
    factors = [[other for other in every if same_grouping(term, terms[other])] for term in groups]
    if factors[0] == every and len(every) <= MOST_DIMENSIONS:
        return every
    worst = max(factors, key=lambda slots: blame[slots].sum())
    # Given the effects within it, a factor's own are narrow, and integrating them would gain nothing.
    within = [
        slots
        for slots in factors
        if terms[slots[0]].owners(terms[worst[0]].codes) is not None and blame[slots].sum() >= blame[worst].sum() / 50
    ]
    finest = max(within, key=lambda slots: len(terms[slots[0]].levels))
    return sorted(sorted(finest, key=lambda slot: -blame[slot])[:_MOST_PARTIAL_DIMENSIONS])


def _disagreement(finer: Objective, rougher: Objective, optimum: Optimum) -> tuple[float, float]:
    """How far the finer objective's optimum lies from this one of the rougher, and how far their values differ."""
    fine, rough = (each.evaluate(optimum.point.x, optimum.point, 1e-8) for each in (finer, rougher))
    gap = abs(fine.value - rough.value)
    return _shift(fine.gradient - rough.gradient, optimum) if math.isfinite(gap) else math.inf, gap


def _out_of_reach(fit: Fit, cause: str) -> Fit:
    return replace(fit, status="not_converged", notes=(out_of_reach(PROMISE, cause), *fit.notes))
