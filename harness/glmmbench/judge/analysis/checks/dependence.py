"""Are the residuals alike at nearby times or places?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glmmbench.formula.syntax import quoted
from glmmbench.judge.analysis.checks.findings import check
from glmmbench.judge.analysis.checks.pattern_tests import Pattern, morans_i, pattern, serial_correlation
from glmmbench.judge.analysis.checks.patterns import PEARSON, QUANTILE, residual_panel
from glmmbench.judge.analysis.checks.remedies import Remedy, intercepts_of, with_columns
from glmmbench.judge.analysis.checks.residuals import MAX_ROWS, Residuals, simulate_residuals
from glmmbench.judge.analysis.columns import Column, Columns
from glmmbench.judge.analysis.layers import MAX_POINTS, group_means, layer, thinned
from glmmbench.judge.analysis.prose import capitalised, number, p_value
from glmmbench.judge.analysis.summaries import FEWEST_PRIVATE_ROWS
from glmmbench.judge.exhibit import Exhibit, Panel

MOST_PLACES = 2000
RUNS = 100


def time_check(residuals: Residuals, columns: Columns) -> Exhibit | None:
    if columns.time is None:
        return None
    model = residuals.estimate.model
    if model.nobs > MAX_ROWS:
        # Rows taken at random are seldom neighbours in time, so runs of neighbours are taken.
        order = np.lexsort([columns.time.values, *([] if columns.site is None else [columns.site.values])])
        runs = np.concatenate([run[: MAX_ROWS // RUNS] for run in np.array_split(order, RUNS)])
        residuals = simulate_residuals(residuals.estimate, residuals.private, rows=np.sort(runs))
    time = columns.time.at(residuals.rows)
    known = ~np.isnan(time.values)
    if not known.any():
        return None
    sites = np.zeros(len(known)) if columns.site is None else np.nan_to_num(columns.site.values[residuals.rows], nan=-1)
    few = len(np.unique(time.values[known])) <= min(60, known.sum() / 5)
    trend = pattern(residuals.normal, replace(time, levels=[]) if few else time)
    correlation, memory = serial_correlation(residuals.normal[known], time.values[known], sites[known].astype(np.intp))
    if not trend.tested:
        return None
    reading = f"The residuals' level {'changes' if trend.found(2) else 'does not change'} with {time.name}"
    if not np.isnan(correlation):
        within = "" if columns.site is None else f" within each {columns.site.name}"
        verdict = "more than" if memory.found(2) else "no more than"
        reading += (
            f"; from one time to the next{within} they correlate by {number(round(correlation, 2))}, {verdict} chance"
        )
    same, name = Remedy.of(model), quoted(time.name)
    remedies = with_columns(model, [time]) if trend.found(2) else []
    if intercepts_of(model, columns.time.values) is None:
        remedies.insert(0, same.adding(f"(1|{name})"))
    if columns.site and columns.site_name and memory.found(2):
        remedies.append(same.with_slope(f"scale({name})", quoted(columns.site_name)))
        if intercepts_of(model, columns.site.values) is None:
            remedies.insert(0, same.adding(f"(1|{quoted(columns.site_name)})"))
    return check(
        "residuals-time",
        "Residuals over time",
        not (trend.found(2) or memory.found(2)),
        f"{reading}.{residuals.sample_note}",
        "Rows that are close in time are alike, so the standard errors of trends, and of whatever changes slowly, are "
        "too small.",
        remedies=remedies,
        panels=[residual_panel(residuals, time, kind, most=40 if few else 15) for kind in (QUANTILE, PEARSON)],
    )


def place_check(residuals: Residuals, columns: Columns) -> Exhibit | None:
    if columns.site is None:
        return None
    site, model = columns.site.at(residuals.rows), residuals.estimate.model
    term = intercepts_of(model, columns.site.values)
    between = pattern(residuals.normal, site) if term is None else Pattern()
    findings = []
    if term is not None:
        findings.append(f"each level of {site.name} has its own effect, which takes up the differences between them")
    elif between.tested:
        findings.append(f"the residuals {'differ' if between.found(2) else 'do not differ'} by {site.name}")
    if columns.coordinates is None:
        index, clustering = np.nan, Pattern()
        panels = [residual_panel(residuals, site, kind) for kind in (QUANTILE, PEARSON)] if findings else []
    else:
        index, clustering, panels = _on_the_map(residuals, site, columns.coordinates, term)
    if clustering.tested:
        alike = "more alike" if clustering.found(2) else "no more alike"
        evidence = f"Moran's I {number(round(index, 2))}, {p_value(clustering.p)}"
        findings.append(f"neighbours are {alike} than chance ({evidence})")
    if not panels:
        return None
    same, axes, remedies = Remedy.of(model), [axis.name for axis in columns.coordinates or ()], []
    if between.found(2):
        group = quoted(site.name) if columns.site_name else ":".join(f"factor({quoted(axis)})" for axis in axes)
        same = same.adding(f"(1|{group})")
        remedies.append(same)
    if clustering.found(2):
        for form in ("{}", "poly({}, 2)", "poly({}, 3)"):
            surface = same.with_form(axes[0], form).with_form(axes[1], form)
            remedies += [surface, surface.adding(":".join(map(quoted, axes)))]
    reading = "; ".join(findings) or "there are too few places for a test"
    return check(
        "residuals-place",
        "Residuals by place",
        not remedies if between.tested or clustering.tested else None,
        f"{capitalised(reading)}.{residuals.sample_note}",
        "Rows that are close in space are alike, so the standard errors of whatever differs between places are too "
        "small.",
        remedies=remedies,
        panels=panels,
    )


def _on_the_map(
    residuals: Residuals, site: Column, axes: Sequence[Column], term: int | None
) -> tuple[float, Pattern, list[Panel]]:
    """Moran's I, its test, and maps. The sites' own effects, if they have them, have taken up any pattern in space."""
    across, up = (axis.values[residuals.rows] for axis in axes)
    known = ~np.isnan(site.values + across + up)
    if not known.any():
        return np.nan, Pattern(), []
    _, first, codes, sizes = np.unique(site.values[known], return_index=True, return_inverse=True, return_counts=True)
    places = np.column_stack([group_means(codes, axis[known]) for axis in (across, up)])
    if term is None:
        quantile, pearson = (group_means(codes, values[known]) for values in (residuals.normal, residuals.pearson))
        tested, maps = quantile * np.sqrt(sizes), {"Mean quantile residual": quantile, "Mean Pearson residual": pearson}
    else:
        levels = residuals.estimate.model.cond.random[term].codes[residuals.rows][known][first]
        tested = residuals.estimate.modes[term][levels, 0]
        maps = {f"Effect of {site.name}": tested}
    sample = thinned(*places.T, limit=MOST_PLACES)
    shown = np.flatnonzero(sizes >= (FEWEST_PRIVATE_ROWS if residuals.private else 1))
    shown = shown[thinned(*places[shown].T, limit=MAX_POINTS)]
    x, y = places[shown].T
    panels = [
        Panel(
            layers=[layer("points", x=x, y=y, shade=values[shown].round(2), shade_label=name)],
            title=name,
            x_label=axes[0].name,
            y_label=axes[1].name,
        )
        for name, values in maps.items()
    ]
    return *morans_i(tested[sample], places[sample]), panels
