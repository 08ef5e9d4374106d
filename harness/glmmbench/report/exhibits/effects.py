"""Contrasts between a factor's levels, and the fitted response against each covariate: both of the same means."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmmbench.analysis.bins import bins_of
from glmmbench.analysis.estimate import Estimate, response_name
from glmmbench.analysis.findings import CURVE_POINTS, Findings
from glmmbench.arrays import Floats
from glmmbench.inference.marginal.grid import Covariate, Grid, Values
from glmmbench.inference.marginal.means import Marginals, Request, marginal_means
from glmmbench.inference.marginal.quantities import Estimator
from glmmbench.inference.prediction.level import at_average_level, level_terms
from glmmbench.inference.uncertainty import is_adrift
from glmmbench.report.exhibits.layers import MAX_CATEGORIES, dodged, finding, is_sequence, jittered, scatter, shown_of
from glmmbench.report.exhibits.ratios import exposure_unit, measure_of
from glmmbench.report.marginal_words import ADJUSTED, basis_in_words
from glmmbench.results.exhibit import Exhibit, Panel, layer, table
from glmmbench.wording import listed

MOST_PAIRED_LEVELS = 10
"""Past this, each level is compared with the baseline alone."""
MOST_PANELS = 6
MOST_LEVELS = 30
MOST_CURVES = 4
_HEADROOM = 3.0
"""An interval is cut off at this multiple of the highest row or fitted mean, or it would flatten the figure."""


def contrasts(findings: Findings) -> Exhibit | None:
    model, estimator, grid = findings.estimate.model, findings.estimator, findings.grid
    rows: list[list[Any]] = []
    notes, measure = [f"{ADJUSTED['tukey']}, for all of a factor's pairs."], ""
    for covariate in _covariates(grid):
        if covariate.levels:
            means = _means(estimator, grid, [covariate.name], {})
            rows += _factor_rows(means, notes)
            measure = measure_of(model, means.link)
    if not rows:
        return None
    if model.zi:
        notes.append("They compare the whole mean, which includes the zero part.")
    if any(np.isnan(row[-1]) for row in rows):
        notes.append("The empty rows rest on a combination of levels with no data, or with no finite estimate.")
    clear = [f"{row[0]} {row[1]}" for row in sorted((row for row in rows if row[-1] < 0.05), key=lambda row: row[-1])]
    reading = f"Clear at the 5% level: {listed(clear, 3)}." if clear else "No pair of levels differs clearly."
    if doubted := sorted(
        {row[0] for row in rows} & {n for each in findings.tests if each.by_refit for n in each.covariates}
    ):
        reading = f"These tests miss large differences in {listed(doubted)}. Go by the test of the whole term."
    listing = table(["Factor", "Levels", measure, "Lower 95%", "Upper 95%", "p"], rows)
    content = {"table": listing, "paragraph": " ".join(notes), "folded": True}
    return finding("interpretation", "contrasts", "Each level against each other", reading, **content)


def _factor_rows(means: Marginals, notes: list[str]) -> list[list[Any]]:
    """One factor's contrasts. What a reader must know of them is added to `notes`."""
    name, count = means.focal[0], len(means.quantities.values)
    if basis := basis_in_words(replace(means, covariates=set(means.grid.partners[name]))):
        notes.append(f"{name} is {basis}.")
    if count <= MOST_PAIRED_LEVELS:
        found = means.pairs("tukey", 0.95, reverse=True)
    else:
        found = means.against(None, "bonferroni", 0.95)
        cut = f", the first {MAX_CATEGORIES} of them shown" if count - 1 > MAX_CATEGORIES else ""
        notes.append(f"The {count:,} levels of {name} are set against one, with Bonferroni's correction{cut}.")
    summary = found.summary
    return [
        [
            name,
            " against ".join(pair),
            summary.estimate[k],
            summary.lower[k],
            summary.upper[k],
            float(f"{summary.p[k]:.3g}"),
        ]
        for k, (pair,) in enumerate(found.compared[:MAX_CATEGORIES])
    ]


def _covariates(grid: Grid) -> list[Covariate]:
    """Those that move the mean."""
    names = (name for predictor in ("cond", "zi") for term in grid.terms.get(predictor, ()) for name in term)
    return [grid.covariates[name] for name in dict.fromkeys(names)]


def _means(estimator: Estimator, grid: Grid, names: list[str], at: Values) -> Marginals:
    """Where one empty or separated cell elsewhere would leave no average, the unrelated factors are held instead."""
    means = marginal_means(estimator, grid, Request(names, [], at))
    lost = is_adrift(means.quantities.drift).sum()
    related = grid.with_parents(other for name in names for other in (name, *grid.partners[name]))
    others = [
        each
        for each in _covariates(grid)
        if lost and len(each.usual) > 1 and not set(grid.with_parents([each.name])).intersection(related)
    ]
    if not others:
        return means
    model = grid.model
    codes = np.unique(np.column_stack([each.values for each in others]), axis=0, return_inverse=True)[1].ravel()
    varied = np.bincount(codes, model.y != 0) > 0
    if model.family.response.has_trials:
        varied &= np.bincount(codes, model.y < model.trials) > 0
    row = (codes == (np.bincount(codes) + len(codes) * varied).argmax()).argmax()
    held = marginal_means(estimator, grid, Request(names, [], {**at, **{c.name: c.values[[row]] for c in others}}))
    return held if is_adrift(held.quantities.drift).sum() < lost else means


def effect_plots(findings: Findings, private: bool, time: str | None = None) -> Exhibit | None:
    estimate, estimator, grid = findings.estimate, findings.estimator, findings.grid
    model, shown = estimate.model, _covariates(grid)
    # Two factors that interact need only one panel, which has time along its axis if either is time.
    for column in sorted(shown, key=lambda each: not (each.levels and is_sequence(each.name, each.levels, time))):
        other = _curve_factor(grid, column)
        if column in shown and column.levels and other and other in shown and _curve_factor(grid, other) is column:
            shown.remove(other)
    if not shown:
        return None
    if levelled := at_average_level(estimate.fit):
        estimator = Estimator(levelled)
    strongest = sorted(shown, key=lambda column: -_reach(estimate, grid, column))[:MOST_PANELS]
    unit = exposure_unit(model)
    observed = model.y / model.trials / (np.exp(model.cond.offset) if unit else 1)
    y_label = f"{model.response}{unit.replace(' unit of', '')}"
    if model.family.response.has_trials:
        y_label, observed = f"Proportion of {response_name(model)}", model.y / model.trials
    panels, notes = [], shown_of(MOST_PANELS, len(shown), "predictors", "those that move the mean most")
    for column in (column for column in shown if column in strongest):
        other, positions = _curve_factor(grid, column), _positions(column)
        means = _means(estimator, grid, [column.name, *([other.name] if other else [])], {column.name: positions})
        panels.append(means_panel(means, 0.95, time))
        panels[-1].layers.insert(0, _data(column, positions, observed, private or model.is_binary, private))
        panels[-1].y_label = y_label
        if model.family.link.takes_effort and _cut_off(panels[-1]):
            notes.append(f"In the panel of {column.name}, the interval is cut off at the top.")
        notes += shown_of(MOST_LEVELS, len(column.levels or ()), f"levels of {column.name}", "the commonest")
        if basis := basis_in_words(means, 5):
            notes.append(f"The panel of {column.name} is {basis}.")
    averaged = [term.group for term in level_terms(model)] if levelled else []
    if averaged:
        notes.append(f"The fit is at the average of {listed(averaged)}, for which the data are not adjusted.")
    if len(model.layout.groups) > len(averaged):
        notes.append("The fit is for a typical group, not the average of all groups.")
    if model.zi:
        notes.append("The mean includes the zero part.")
    if not unit and model.cond.offset.any():
        notes.append("The offset is at its mean.")
    if len(_covariates(grid)) > 1:
        notes.append("The data are not adjusted for the other predictors.")
    if any(each.by_refit for each in findings.tests):
        notes.append("These intervals are Wald's, which are far too wide where rows are predicted almost perfectly.")
    measure = "proportion" if model.family.response.has_trials else "mean"
    reading = f"The fitted {measure}{unit}, with its 95% interval, over the data in grey."
    return finding("interpretation", "effects", "Effect plots", reading, panels=panels, paragraph=" ".join(notes))


def _cut_off(panel: Panel) -> bool:
    top = _HEADROOM * max((y for each in panel.layers for y in each.y if y is not None), default=np.inf)
    tall = [each for each in panel.layers if any(end is not None and end > top for end in each.upper)]
    for each in tall:
        each.upper = [end if end is None else min(end, top) for end in each.upper]
    return bool(tall)


def _positions(column: Covariate) -> Any:
    if column.levels is not None:
        return np.sort(np.argsort(-np.bincount(column.values), kind="stable")[:MOST_LEVELS])
    if column.has_gaps:
        return np.unique(np.quantile(column.values, np.linspace(0, 1, CURVE_POINTS), method="nearest"))
    return np.linspace(column.values.min(), column.values.max(), CURVE_POINTS)


def _reach(estimate: Estimate, grid: Grid, column: Covariate) -> float:
    """How far its terms move the mean's predictor over the data."""
    coding, coefficients = grid.codings["cond"], Estimator(estimate.fit).values(1)[grid.model.layout.cond, 0]
    terms = zip(grid.terms["cond"], coding.places.values(), strict=True)
    own = [place for names, places in terms if column.name in names for place in places]
    return float(np.ptp(coding.fitted @ (coefficients * np.isin(coding.kept, own))))


def _curve_factor(grid: Grid, column: Covariate) -> Covariate | None:
    """A factor that interacts with the column, is not nested in it, and has few enough levels for a curve each."""
    partners = (grid.covariates[name] for name in grid.partners[column.name] if name not in grid.parents)
    return next((other for other in partners if 0 < len(other.levels or ()) <= MOST_CURVES), None)


def _data(column: Covariate, positions: Any, observed: Floats, is_binned: bool, private: bool) -> Any:
    values = column.values
    if column.levels:
        rows = np.isin(values, positions)
        values, observed = np.searchsorted(positions, values[rows]).astype(float), observed[rows]
    if not is_binned:
        return scatter(jittered(values) if column.levels else values, observed, label="rows")
    bins = bins_of(values, MOST_LEVELS if column.levels else 20, private)
    return layer("points", x=bins.x, y=bins.means(observed), label="means of the data", muted=True)


def means_panel(means: Marginals, level: float, time: str | None = None) -> Panel:
    """The first covariate along the axis, and a series for each combination of the others."""
    summary, cells = means.summary(level), means.cells.values
    axis, *others = (means.grid.covariates[name] for name in cells)
    series: dict[str, list[int]] = {}
    for cell in np.argsort(cells[axis.name], kind="stable").tolist():
        label = ", ".join(f"{other.name} = {other.label(cells[other.name][cell])}" for other in others)
        series.setdefault(label or "fitted", []).append(cell)
    positions, places = np.unique(cells[axis.name], return_inverse=True)
    is_curve = axis.levels is None and len(positions) > 4
    names = [] if is_curve else [*map(axis.label, positions)]
    is_ordered = is_sequence(axis.name, names, time)
    flip = not is_ordered and len(names) > (8 if len(series) > 1 else 4)
    is_joined = is_curve or (is_ordered and len(names) > 2) or (len(series) > 1 and not flip)
    layers = [layer("hline", y=0.0, muted=True)] if means.slope_of else []
    for index, (label, own) in enumerate(series.items()):
        x = cells[axis.name][own] if is_curve else dodged(places[own], index, len(series))
        ends: dict[str, Any] = {"lower": summary.lower[own], "upper": summary.upper[own]}
        if is_curve:
            layers.append(layer("band", x=x, label=label, **ends))
        if is_joined:
            layers.append(layer("line", x=x, y=summary.estimate[own], label=label))
        if not is_curve:
            layers.append(layer("intervals", x=x, y=summary.estimate[own], label=label, **ends))
    return Panel(layers=layers, x_label=axis.name, categories=names, flip=flip)
