"""Coefficients on the scale that people report."""

from typing import Any

import numpy as np
from scipy.special import expit

from glmmbench.analysis.estimate import Estimate, exposure_name
from glmmbench.arrays import Floats
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.model import Model
from glmmbench.model.parts import Predictor
from glmmbench.report.exhibits.layers import MAX_CATEGORIES, finding, forest, parameter_labels
from glmmbench.results.exhibit import Exhibit, table
from glmmbench.wording import listed, number, with_interval


def exposure_unit(model: Model) -> str:
    """' per unit of area', or nothing if the model has no exposure."""
    return (name := exposure_name(model)) and f" per unit of {name}"


def measure_of(model: Model) -> str:
    return model.family.link.ratio.capitalize() or "Difference"


def reported(model: Model, values: Floats) -> Floats:
    return np.exp(np.clip(values, -700, 700)) if model.family.link.ratio else values


def ratio_table(estimate: Estimate, drawn: bool = True) -> Exhibit | None:
    model, link = estimate.model, estimate.model.family.link
    fixed = np.arange(model.layout.zi.stop)
    ends = estimate.wald[fixed]
    ends[:, 0] = np.where(np.isnan(estimate.se[fixed]), np.nan, estimate.values[fixed])
    labels, measure, unit = parameter_labels(model), measure_of(model), exposure_unit(model)
    level = measure.split()[0] + unit if link.ratio else "Mean"
    rows: list[list[Any]] = []
    slopes = []
    for index, (component, term) in enumerate(model.parameters[: len(fixed)]):
        scaled = reported(model, ends[index])
        if term == INTERCEPT and (far := _far_from_zero(model.zi if component == "zi" else model.cond)):
            rows.append([labels[index], f"Not shown: it is for {listed(far)} at 0, far from the data", *[None] * 6])
        elif term == INTERCEPT and component == "zi":
            kind = "Chance of a zero" if model.family.truncated else "Chance of a structural zero"
            rows.append([labels[index], f"{kind} at the baseline", *expit(ends[index]), None, None, None])
        elif term == INTERCEPT:
            rows.append([labels[index], f"{level} at the baseline", *scaled, None, None, None])
        elif component == "cond" and INTERCEPT not in model.cond.terms and _is_cell_mean(model, index):
            rows.append([labels[index], level, *scaled, *[None] * 3])
        else:
            rows.append([labels[index], "Odds ratio" if component == "zi" else measure, *scaled, *(100 * (scaled - 1))])
            slopes += [index] * bool(estimate.se[index] > 0)
    columns = ["Term", "Measure", "Estimate", "Lower 95%", "Upper 95%", "Change, %", "Lower, %", "Upper, %"]
    width = len(columns) if link != "identity" else 5
    reading, panels = "The model has no effect to compare with its baseline.", []
    if len(model.cond.terms) > 1:
        reading = "No effect has a finite estimate. A prior, such as fixef=normal(0, 3), gives one."
    if slopes:
        clearest = sorted(slopes, key=lambda index: -abs(estimate.values[index]) / estimate.se[index])
        best, shown = clearest[0], sorted(clearest[:MAX_CATEGORIES])
        size, lower, upper = reported(model, ends[best])
        is_clear = ends[best, 1] * ends[best, 2] > 0
        lost = [labels[k] for k in fixed if np.isnan(estimate.se[k]) and model.parameters[k].term != INTERCEPT]
        reading = "The clearest effect is" if is_clear else "No effect is clear at the 5% level. The nearest is"
        reading = (
            f"Apart from {listed(lost, 3)}, with no finite estimate, {reading[0].lower()}{reading[1:]}"
            if lost
            else reading
        )
        reading += f" that of {labels[best]}: "
        if link == "identity":
            reading += f"a difference of {with_interval(size, lower, upper)}."
        else:
            what = f"rate{unit}" if link == "log" and best < model.layout.zi.start else "odds"
            what += " of a zero" * bool(best >= model.layout.zi.start)
            # A percentage adds nothing to a ratio that is far from 1.
            change = f", a change of {'+' * bool(size > 1)}{number(100 * (size - 1))}%" * bool(1e-3 < size < 100)
            reading += f"it multiplies the {what} by {with_interval(size, lower, upper)}{change}."
        series = {"": reported(model, ends[shown])}
        is_ratio = link != "identity"
        panels = [forest([labels[k] for k in shown], series, float(is_ratio), y_label=measure, y_log=is_ratio)]
    notes = [
        "A number's effect is for one unit more of it, and a level's is against the baseline; intervals are Wald's."
    ]
    if any(":" in term for term in model.cond.terms):
        notes.append(
            "Where terms interact, a main effect holds at the other's baseline or 0, and the interaction modifies it."
        )
    if model.factors and INTERCEPT in model.cond.terms and np.isnan(estimate.se[model.cond.terms.index(INTERCEPT)]):
        notes.append("If a baseline level is what runs off, choose another with --baseline.")
    if model.layout.blocks and link == "logit":
        notes.append("The ratios compare rows within one group; averaged over groups they are nearer 1.")
    if np.isnan(estimate.se[fixed]).any():
        notes.append("An empty row's estimate runs off to infinity.")
    title = "Effects" if link == "identity" else f"{measure}s{unit}"
    listing = table(columns[:width], (row[:width] for row in rows))
    panels = panels if drawn else []
    return finding("interpretation", "ratios", title, reading, panels=panels, table=listing, paragraph=" ".join(notes))


def _far_from_zero(part: Predictor | None) -> list[str]:
    """The terms, such as a calendar year, for which 0 is no baseline."""
    if part is None:
        return []
    low, high = part.matrix.min(axis=0), part.matrix.max(axis=0)
    return [
        term
        for term, gap, span in zip(part.terms, np.maximum(low, -high), high - low, strict=True)
        if gap > 2 * span > 0
    ]


def _is_cell_mean(model: Model, index: int) -> bool:
    """Without an intercept, the first factor has a column for each of its levels."""
    label, levels = next(iter(model.factors.items()), ("", ()))
    return model.cond.terms[index] in {label + level for level in levels}
