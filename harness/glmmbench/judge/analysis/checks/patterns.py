"""Do the residuals follow the fitted values or a covariate?"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.judge.analysis.checks.findings import check
from glmmbench.judge.analysis.checks.pattern_tests import Pattern, pattern
from glmmbench.judge.analysis.checks.remedies import Remedy, other_spreads, with_bends, with_columns
from glmmbench.judge.analysis.checks.residuals import Residuals
from glmmbench.judge.analysis.columns import Column, Columns
from glmmbench.judge.analysis.layers import group_means, jittered, layer, scatter
from glmmbench.judge.analysis.prose import p_value
from glmmbench.judge.analysis.summaries import bins_of, mean_intervals
from glmmbench.judge.exhibit import Exhibit, Panel
from glmmbench.model.model import Model
from glmmbench.wording import listed

SHOWN_COVARIATES = 3
SHOWN_LEVELS = 30
MOST_INTERACTING = 10
QUANTILE, PEARSON = "Quantile residual", "Pearson residual"


def residual_panel(residuals: Residuals, column: Column, y_label: str = QUANTILE, most: int = 10) -> Panel:
    """The rows, and their means by bin or level."""
    values = residuals.normal if y_label == QUANTILE else residuals.pearson
    known = ~np.isnan(column.values)
    x, values, names = column.values[known], values[known], []
    if column.levels is not None:
        levels, codes, sizes = np.unique(x, return_inverse=True, return_counts=True)
        kept = np.sort(np.argsort(-np.abs(group_means(codes, values)) * np.sqrt(sizes))[:SHOWN_LEVELS])
        names, most = [column.levels[int(level)] for level in levels[kept]], SHOWN_LEVELS
        rows = np.isin(codes, kept)
        x, values = np.searchsorted(kept, codes[rows]).astype(float), values[rows]
    means = mean_intervals(bins_of(x, most, residuals.private), values, "mean, with 95% interval")
    layers = [layer("hline", y=0, muted=True), means]
    if not residuals.private:
        across = jittered(x) if names else x
        layers.append(scatter(across, values.round(2), label="rows"))
    return Panel(layers=layers, x_label=column.name, y_label=y_label, categories=names, flip=len(names) > 4)


def fitted_check(residuals: Residuals, columns: Columns) -> Exhibit | None:
    model = residuals.estimate.model
    if np.ptp(residuals.mean / model.trials[residuals.rows]) < 1e-9:
        return None
    tested = Column("Fitted value", residuals.mean / model.trials[residuals.rows])
    centre, spread = pattern(residuals.normal, tested), pattern(np.abs(residuals.normal), tested)
    faults = [
        f"{name} ({p_value(2 * test.p)})" for name, test in (("level", centre), ("spread", spread)) if test.found(2)
    ]
    # Pearson residuals belong with the values fitted at the modes, and quantile residuals with those at their own draw.
    at_modes = replace(tested, values=(residuals.estimate.moments[0] / model.trials)[residuals.rows])
    panels = [residual_panel(residuals, at_modes, PEARSON), residual_panel(residuals, tested)]
    for panel, column in zip(panels, (at_modes, tested), strict=True):
        panel.x_log = model.family.link == "log" and bool(1e-4 < column.values.min() / column.values.max() < 0.05)
    reading = f"The residuals' {listed(faults)} {'change' if faults[1:] else 'changes'} with the fitted value."
    return check(
        "residuals-fitted",
        "Residuals against fitted values",
        not faults,
        (reading if faults else "The residuals keep the same level and spread at all fitted values.")
        + residuals.sample_note,
        "A changing level means that the fitted values are biased, and a changing spread that the variance is wrong.",
        remedies=[*(with_bends(model, columns.inside[:4]) if centre.found(2) else []), *other_spreads(model)],
        panels=panels,
    )


def covariate_checks(residuals: Residuals, columns: Columns) -> list[Exhibit]:
    inside = [column.at(residuals.rows) for column in columns.inside]
    outside = [column.at(residuals.rows) for column in columns.outside]
    exhibits = [
        _against(
            residuals,
            inside,
            "covariates in the model",
            "The effects are biased where a curve or an interaction is missing.",
            _interactions(residuals.normal, inside[:MOST_INTERACTING]),
        ),
        _against(
            residuals,
            outside,
            "columns that are not covariates",
            "A column that is left out can bias the effects. Add it, unless it is measured from the response.",
            {},
        ),
    ]
    return [exhibit for exhibit in exhibits if exhibit]


def _interactions(values: Floats, columns: list[Column]) -> dict[tuple[str, ...], Pattern]:
    """Each pair's cells, with a number cut into thirds."""
    cut = {
        column.name: column.values if column.levels is not None else bins_of(column.values, 3, False).codes
        for column in columns
    }
    return {
        (first, second): pattern(values, Column("", cut[first] * (cut[second].max() + 1.0) + cut[second], []))
        for first, second in combinations(cut, 2)
    }


def _against(
    residuals: Residuals, columns: list[Column], which: str, advice: str, pairs: dict[tuple[str, ...], Pattern]
) -> Exhibit | None:
    tests: dict[tuple[str, ...], Pattern] = {(column.name,): pattern(residuals.normal, column) for column in columns}
    if not any(test.tested for test in tests.values()):
        return None
    ranked = sorted(columns, key=lambda column: tests[column.name,].p)
    # Single columns and pairs share the level. Pairs come second, since their cells also show a single one's pattern.
    found: dict[tuple[str, ...], float] = {}
    for group in (tests, pairs):
        comparisons = len(group) * (2 if pairs else 1)
        found = found or {
            names: test.p * comparisons
            for names, test in sorted(group.items(), key=lambda item: item[1].p)
            if test.found(comparisons)
        }
    model, remedies = residuals.estimate.model, []
    reading = f"The residuals show no pattern in {listed([_label(model, name) for (name,) in tests])}"
    if pairs:
        reading += ", alone or in pairs" + (f" of the first {MOST_INTERACTING}" if columns[MOST_INTERACTING:] else "")
    reading += "."
    if found:
        named = [f"{' × '.join(_label(model, name) for name in names)} ({p_value(p)})" for names, p in found.items()]
        reading, same = f"The residuals follow {listed(named, 4)}.", Remedy.of(model)
        if singles := [column for column in ranked if (column.name,) in found]:
            remedies = [*with_columns(model, singles), *with_columns(model, singles[:1])]
        # A missing interaction can show in one of its columns alone.
        crossed = [names for names in sorted(pairs, key=lambda names: pairs[names].p) if pairs[names].found(len(pairs))]
        terms = [":".join(map(same.spelling, names)) for names in crossed]
        remedies += [same.adding(*terms[:1]), same.adding(*terms[:4])]
    if len(columns) > SHOWN_COVARIATES:
        reading += f" The {SHOWN_COVARIATES} strongest of {len(columns)} are shown."
    shown = [replace(c, name=_label(model, c.name)) for c in ranked[:SHOWN_COVARIATES] if not np.isnan(c.values).all()]
    kinds = (QUANTILE, PEARSON)
    panels = [residual_panel(residuals, column, kind) for kind in kinds for column in shown]
    key = "residuals-" + which.split()[0]
    title = f"Residuals against {which}"
    return check(key, title, not found, reading + residuals.sample_note, advice, remedies=remedies, panels=panels)


def _label(model: Model, name: str) -> str:
    only_offset = name in model.variables.offset and name not in (*model.variables.cond, *model.variables.zi)
    return f"{name} (in the offset)" if only_offset else name
