"""Coefficients and contrasts on the scale that people report."""

from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri

from glmmbench.contract.fit import Z_95
from glmmbench.judge.analysis.estimate import Estimate, parameter_labels
from glmmbench.judge.analysis.grid import Grid
from glmmbench.judge.analysis.layers import MAX_CATEGORIES, forest, table
from glmmbench.judge.analysis.prose import interval, listed, number
from glmmbench.judge.exhibit import Exhibit
from glmmbench.model.model import Model
from glmmbench.model.parts import INTERCEPT, Floats

MOST_PAIRED_LEVELS = 10
"""Past this, each level is compared with the baseline alone."""
MOST_CELLS = 5000
_MEASURES = {"log": "Rate ratio", "logit": "Odds ratio", "identity": "Difference"}


def exposure_unit(model: Model) -> str:
    """' per unit of area', or nothing if the model has no exposure."""
    if model.family.link != "log" or not model.cond.offset.any():
        return ""
    names = model.variables.offset
    if len(names) == 1 and names[0] in model.frame.columns:
        exposure = pd.to_numeric(model.frame[names[0]], errors="coerce").to_numpy(float)
        if np.allclose(np.exp(model.cond.offset), exposure):
            return f" per unit of {names[0]}"
    return " per unit of exposure"


def _reported(model: Model, values: Floats) -> Floats:
    return values if model.family.link == "identity" else np.exp(np.clip(values, -700, 700))


def ratio_table(estimate: Estimate) -> Exhibit | None:
    model, link = estimate.model, estimate.model.family.link
    fixed = np.arange(model.layout.zi.stop)
    ends = estimate.values[fixed, None] + np.array([0, -Z_95, Z_95]) * estimate.se[fixed, None]
    ends[:, 0] = np.where(np.isnan(estimate.se[fixed]), np.nan, estimate.values[fixed])
    labels, measure, unit = parameter_labels(model), _MEASURES[link], exposure_unit(model)
    rows: list[list[Any]] = []
    slopes = []
    for index, (component, term) in enumerate(model.parameters[: len(fixed)]):
        scaled = _reported(model, ends[index])
        if term == INTERCEPT and component == "zi":
            kind = "Chance of a zero" if model.family.truncated else "Chance of a structural zero"
            rows.append([labels[index], f"{kind} at the baseline", *expit(ends[index]), None, None, None])
        elif term == INTERCEPT:
            kind = {"log": f"Rate{unit}", "logit": "Odds", "identity": "Mean"}[link]
            rows.append([labels[index], f"{kind} at the baseline", *scaled, None, None, None])
        elif component == "cond" and INTERCEPT not in model.cond.terms and _is_cell_mean(model, index):
            rows.append([labels[index], measure.split()[0] + unit if link != "identity" else "Mean", *scaled, *[None] * 3])
        else:
            rows.append([labels[index], "Odds ratio" if component == "zi" else measure, *scaled, *(100 * (scaled - 1))])
            slopes += [index] * bool(estimate.se[index] > 0)
    columns = ["Term", "Measure", "Estimate", "95% from", "to", "Change, %", "Change from", "Change to"]
    width = len(columns) if link != "identity" and slopes else 5
    reading, panels = "The model has no effect to compare with its baseline.", []
    if slopes:
        clearest = sorted(slopes, key=lambda index: -abs(estimate.values[index]) / estimate.se[index])
        best, shown = clearest[0], sorted(clearest[:MAX_CATEGORIES])
        size, lower, upper = _reported(model, ends[best])
        reading = f"The clearest effect is {labels[best]}: "
        if link == "identity":
            reading += f"a difference of {number(size)} ({interval(lower, upper)})."
        else:
            what = f"rate{unit}" if link == "log" and best < model.layout.zi.start else "odds"
            change = f", a change of {'+' * bool(size > 1)}{number(100 * (size - 1))}%"
            reading += f"it multiplies the {what} by {number(size)} ({interval(lower, upper)}){change}."
        series = {"": _reported(model, ends[shown])}
        is_ratio = link != "identity"
        panels = [forest([labels[k] for k in shown], series, float(is_ratio), y_label=measure, y_log=is_ratio)]
    notes = ["A number's effect is for one unit more of it, and a level's is against the baseline; intervals are Wald's."]
    if any(":" in term for term in model.cond.terms):
        notes.append("Where terms interact, a main effect holds at the other's baseline or 0, and the interaction modifies it.")
    if model.layout.blocks and link == "logit":
        notes.append("The ratios compare rows within one group; averaged over groups they are nearer 1.")
    if np.isnan(estimate.se[fixed]).any():
        notes.append("An empty row's estimate runs off to infinity.")
    return Exhibit(
        key="ratios",
        section="interpretation",
        title="Effects" if link == "identity" else f"{measure}s{unit}",
        reading=reading,
        panels=panels,
        table=table(columns[:width], (row[:width] for row in rows)),
        paragraph=" ".join(notes),
    )


def _is_cell_mean(model: Model, index: int) -> bool:
    """Without an intercept, the first factor has a column for each of its levels."""
    label, levels = next(iter(model.factors.items()), ("", ()))
    return model.cond.terms[index] in {label + level for level in levels}


def contrasts(estimate: Estimate, grid: Grid) -> Exhibit | None:
    """Between a factor's levels, averaged with equal weights on the link scale over the factors that it interacts with."""
    model = estimate.model
    measure, cond = _MEASURES[model.family.link], model.layout.cond
    rows: list[list[Any]] = []
    notes = []
    for name, partners in grid.partners.items():
        levels, label = grid.covariates[name].levels, grid.columns.factor_label(name)
        if levels is None or label is None or not any(label in term for term in model.cond.terms):
            continue
        crossed = [other for other in partners if grid.covariates[other].levels is not None]
        means, usable = _level_means(grid, name, crossed)
        all_pairs = len(levels) <= MOST_PAIRED_LEVELS
        pairs = list(combinations(usable, 2)) if all_pairs else [(usable[0], level) for level in usable[1:]]
        if len(usable) < len(levels):
            notes.append(f"Levels of {name} that lack some combination with {listed(crossed)} are left out.")
        if not pairs:
            continue
        weights = np.array([means[second] - means[first] for first, second in pairs])
        differences = weights @ estimate.values[cond]
        se = np.sqrt(np.maximum(np.sum(weights @ estimate.covariance[cond, cond] * weights, axis=1), 1e-300))
        unknown = np.abs(weights[:, np.isnan(estimate.se[cond])]).sum(axis=1) > 1e-9
        differences[unknown] = np.nan
        reach, p = _adjusted(np.abs(differences) / se, len(usable) if all_pairs else None)
        for (first, second), difference, error, chance in list(zip(pairs, differences, se, p, strict=True))[:MAX_CATEGORIES]:
            scaled = _reported(model, difference + np.array([0, -reach, reach]) * error)
            rows.append([name, f"{levels[second]} against {levels[first]}", *scaled, float(f"{chance:.3g}")])
        held = [grid.describe(other, grid.typical[other]) for other in partners if other not in crossed]
        basis = [f"averaged over {listed(crossed)}"] * bool(crossed) + [f"at {listed(held)}"] * bool(held)
        notes += [f"{name} is {', '.join(basis)}."] * bool(basis)
        if not all_pairs:
            cut = f", the first {MAX_CATEGORIES} of them shown" * (len(pairs) > MAX_CATEGORIES)
            notes.append(f"The {len(levels):,} levels of {name} are set against one, with Bonferroni's correction{cut}.")
    if not rows:
        return None
    differing = [f"{row[1]} ({row[0]})" for row in sorted(rows, key=lambda row: row[-1]) if row[-1] < 0.05]
    return Exhibit(
        key="contrasts",
        section="interpretation",
        title="Contrasts between levels",
        reading=f"Clear differences, in {len(differing)} of {len(rows)}: {listed(differing, 3)}."
        if differing
        else "No two levels differ clearly.",
        table=table(["Factor", "Levels", measure, "95% from", "to", "p"], rows),
        paragraph=" ".join(["Intervals and p allow for all of a factor's pairs, by Tukey's method.", *notes]),
    )


def _level_means(grid: Grid, name: str, crossed: list[str]) -> tuple[Floats, list[int]]:
    """Each level's mean row of the design, and the levels that have data in all their cells."""
    factors = [grid.covariates[other] for other in (name, *crossed)]
    sizes = [len(factor.levels or ()) for factor in factors]
    if prod(sizes) > MOST_CELLS:
        return np.empty(0), []
    cells = np.array(list(product(*map(range, sizes))))
    matrix = grid.matrices({factor.name: values for factor, values in zip(factors, cells.T, strict=True)})[0]
    seen = np.bincount(np.ravel_multi_index([f.values.astype(np.intp) for f in factors], sizes), minlength=len(cells))
    complete = np.flatnonzero(seen.reshape(sizes[0], -1).all(axis=1)).tolist()
    return matrix.reshape(sizes[0], -1, matrix.shape[1]).mean(axis=1), complete


def _adjusted(z: Floats, levels: int | None) -> tuple[float, Floats]:
    """The multiple of the standard error for simultaneous intervals, and the p-values. No `levels` means Bonferroni."""
    if levels is None or levels == 2:
        return float(-ndtri(0.025 / len(z))), np.minimum(1, 2 * len(z) * ndtr(-z))
    from scipy.stats import studentized_range

    tukey = studentized_range(levels, np.inf)
    # Far out, the integral loses its digits and Bonferroni's bound becomes exact.
    p = np.where(z > 6, 2 * len(z) * ndtr(-z), tukey.sf(np.sqrt(2) * np.nan_to_num(z)))
    return float(tukey.ppf(0.95) / np.sqrt(2)), np.where(np.isnan(z), np.nan, p)
