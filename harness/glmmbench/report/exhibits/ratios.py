"""Coefficients on the scale that people report."""

from typing import Any

import numpy as np

from glmmbench.analysis.estimate import Estimate, exposure_name
from glmmbench.arrays import Floats
from glmmbench.formula.columns import INTERCEPT
from glmmbench.inference.marginal.effects import Effect, term_effects
from glmmbench.inference.marginal.grid import Grid
from glmmbench.inference.marginal.quantities import IDENTITY, Estimator
from glmmbench.model.links import Link
from glmmbench.model.model import Model
from glmmbench.model.parts import Predictor
from glmmbench.report.exhibits.layers import MAX_CATEGORIES, finding, forest, parameter_labels
from glmmbench.report.marginal_words import ratio_name, settings_in_words
from glmmbench.results.exhibit import Exhibit, Panel, table
from glmmbench.wording import capitalised, listed, number, with_interval

_COLUMNS = ["Term", "Measure", "Estimate", "Lower 95%", "Upper 95%", "Change, %", "Lower, %", "Upper, %"]
_NOT_SHOWN = {
    "basis": "Not shown: one column of a curve",
    "undefined": "Not shown: it depends on the terms that it interacts with",
}


def exposure_unit(model: Model) -> str:
    """' per unit of area', or nothing if the model has no exposure."""
    return (name := exposure_name(model)) and f" per unit of {name}"


def measure_of(model: Model, link: Link) -> str:
    return capitalised(ratio_name(model, link)) or (
        "Difference" if link is IDENTITY else f"Difference on the {link} scale"
    )


def _reported(link: Link, effect: Effect) -> Floats:
    ends = np.array([effect.estimate, effect.lower, effect.upper])
    return np.exp(np.clip(ends, -700, 700)) if link.ratio else ends


def ratio_table(estimate: Estimate, grid: Grid, drawn: bool = True) -> Exhibit | None:
    model, estimator, labels = estimate.model, Estimator(estimate.fit), parameter_labels(estimate.model)
    rows: list[list[Any]] = []
    effects: list[Effect] = []
    for name, part in model.predictors.items():
        if INTERCEPT in part.terms:
            rows.append([labels[model.layout.fixed[name].start], *_baseline(estimate, name)])
        for effect in term_effects(estimator, grid, name):
            ends = _reported(part.link, effect)
            if effect.kind in _NOT_SHOWN:
                cells: list[Any] = [_NOT_SHOWN[effect.kind]]
            elif _is_cell_mean(grid, effect.parameter):
                cells = [_level(model, name), *_on_response_scale(part, [effect.estimate, effect.lower, effect.upper])]
            else:
                measure = "Ratio of dispersions" if name == "disp" else measure_of(model, part.link)
                measure += ", on average" if effect.kind == "marginal" else ""
                cells = [measure, *ends, *(100 * (ends - 1) if part.link.ratio else ())]
            rows.append([labels[effect.parameter], *cells])
            if name != "disp" and not _is_cell_mean(grid, effect.parameter):
                effects.append(effect)
    link = model.family.link
    clearest = sorted((each for each in effects if abs(each.statistic) >= 0), key=_doubt)
    panels = _panels(model, clearest) if drawn else []
    title = f"{measure_of(model, link)}s{exposure_unit(model)}" if link.ratio else "Effects"
    listing = table(_COLUMNS, (row + [None] * (len(_COLUMNS) - len(row)) for row in rows))
    reading, notes = _reading(grid, effects, clearest), _notes(estimate, effects)
    return finding("interpretation", "ratios", title, reading, panels=panels, table=listing, paragraph=" ".join(notes))


def _doubt(effect: Effect) -> float:
    """The interval's half-width over the estimate: below 1 where the effect is clear."""
    return (effect.upper - effect.lower) / max(2 * abs(effect.estimate), 1e-300)


def _level(model: Model, predictor: str) -> str:
    """What a predictor gives."""
    if predictor != "cond":
        zero = "Chance of a zero" if model.family.truncated else "Chance of a structural zero"
        return zero if predictor == "zi" else "Dispersion"
    ratio = ratio_name(model, model.family.link)
    return capitalised(ratio.split()[0]) + exposure_unit(model) if ratio else "Mean"


def _on_response_scale(part: Predictor, ends: Any, as_odds: bool = True) -> list[float]:
    values = np.exp(np.clip(ends, -700, 700)) if part.link.ratio and as_odds else part.link.inverse(np.array(ends))
    return [values[0], *sorted(values[1:])]


def _baseline(estimate: Estimate, predictor: str) -> list[Any]:
    model = estimate.model
    part, index = model.predictors[predictor], model.layout.fixed[predictor].start
    if far := _far_from_zero(part):
        return [f"Not shown: it is for {listed(far)} at 0, far from the data"]
    ends = np.full(3, np.nan) if np.isnan(estimate.se[index]) else estimate.wald[index]
    return [f"{_level(model, predictor)} at the baseline", *_on_response_scale(part, ends, predictor != "zi")]


def _reading(grid: Grid, effects: list[Effect], clearest: list[Effect]) -> str:
    model, labels = grid.model, parameter_labels(grid.model)
    lost = [labels[each.parameter] for each in effects if each.kind not in _NOT_SHOWN and np.isnan(each.estimate)]
    if not clearest:
        if lost:
            return "No effect has a finite estimate. A prior, such as fixef=normal(0, 3), gives one."
        if effects:
            return "No effect can be put as one number: see the effect plots."
        return "The model has no effect to compare with its baseline."
    best = clearest[0]
    predictor = model.parameters[best.parameter].predictor
    link, reading = model.predictors[predictor].link, "the clearest effect is"
    if _doubt(best) >= 1:
        reading = "no effect is clear at the 5% level. The nearest is"
    apart = [f"{listed(lost, 3)}, with no finite estimate"] if lost else []
    if any(each.kind == "basis" for each in effects):
        apart.append("the curves")
    if apart:
        reading = f"apart from {', and from '.join(apart)}, {reading}"
    reading = f"{capitalised(reading)} that of {labels[best.parameter]}"
    if basis := settings_in_words(grid, {name: grid.covariates[name].usual for name in best.beside}):
        reading += f", {basis}"
    size, lower, upper = _reported(link, best)
    if not link.ratio:
        scale = "" if link is IDENTITY else f" on the {link} scale"
        return f"{reading}: a difference of {with_interval(size, lower, upper)}{scale}."
    what = "odds of a zero" if predictor == "zi" else ratio_name(model, link).split()[0] + exposure_unit(model)
    # A percentage adds nothing to a ratio that is far from 1.
    change = f", a change of {'+' if size > 1 else ''}{number(100 * (size - 1))}%" if 1e-3 < size < 100 else ""
    return f"{reading}: it multiplies the {what} by {with_interval(size, lower, upper)}{change}."


def _panels(model: Model, clearest: list[Effect]) -> list[Panel]:
    """Of the effects that share the mean's kind of scale."""
    link, labels = model.family.link, parameter_labels(model)
    alike = [each for each in clearest if link.ratio or model.parameters[each.parameter].predictor == "cond"]
    if not (shown := sorted(alike[:MAX_CATEGORIES])):
        return []
    series, is_ratio = {"": [_reported(link, each) for each in shown]}, bool(link.ratio)
    names = [labels[each.parameter] for each in shown]
    return [forest(names, series, float(is_ratio), y_label=measure_of(model, link), y_log=is_ratio)]


def _notes(estimate: Estimate, effects: list[Effect]) -> list[str]:
    model = estimate.model
    notes = [
        "A number's effect is for one unit more of it, and a level's is against the baseline; intervals are Wald's."
    ]
    if any(each.kind == "marginal" for each in effects):
        notes.append(
            "A term within an interaction is averaged over the other factors' levels and taken at the other numbers' "
            "means, so it differs from its coefficient."
        )
    if model.factors and INTERCEPT in model.cond.terms and np.isnan(estimate.se[model.cond.terms.index(INTERCEPT)]):
        notes.append("If a baseline level is what runs off, choose another with --baseline.")
    if model.layout.blocks and model.family.link.ratio and model.family.response.is_share:
        notes.append("The ratios compare rows within one group; averaged over groups they are nearer 1.")
    if any(np.isnan(estimate.se[place]).any() for place in model.layout.fixed.values()):
        notes.append("An empty row's estimate runs off to infinity.")
    return notes


def _far_from_zero(part: Predictor) -> list[str]:
    """The terms, such as a calendar year, for which 0 is no baseline."""
    low, high = part.matrix.min(axis=0), part.matrix.max(axis=0)
    return [
        term
        for term, gap, span in zip(part.terms, np.maximum(low, -high), high - low, strict=True)
        if gap > 2 * span > 0
    ]


def _is_cell_mean(grid: Grid, index: int) -> bool:
    """Without an intercept, the first factor has a column for each of its levels."""
    coding, factors = grid.codings["cond"], grid.model.factors
    if coding.terms.intercept or index >= len(coding.kept):
        return False
    first = next((term for term in coding.places if all(node.label in factors for node in term)), None)
    return first is not None and coding.kept[index] in coding.places[first]
