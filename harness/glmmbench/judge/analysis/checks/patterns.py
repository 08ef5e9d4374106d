"""Do the residuals follow the fitted values, a covariate, time or place?"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from glmmbench.judge.analysis.checks.findings import check
from glmmbench.judge.analysis.checks.pattern_tests import Pattern, morans_i, pattern, serial_correlation
from glmmbench.judge.analysis.checks.residuals import Residuals
from glmmbench.judge.analysis.columns import Column, Columns
from glmmbench.judge.analysis.layers import MAX_POINTS, group_means, layer, scatter, thinned
from glmmbench.judge.analysis.prose import listed, p_value
from glmmbench.judge.analysis.summaries import FEWEST_PRIVATE_ROWS, bins_of, mean_intervals
from glmmbench.judge.exhibit import Exhibit, Panel
from glmmbench.model.parts import Floats

SHOWN_COVARIATES = 3
SHOWN_LEVELS = 30
MOST_INTERACTING = 10
MOST_PLACES = 2000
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
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(x)) if names else 0
        layers.append(scatter(x + jitter, values, label="rows"))
    return Panel(layers=layers, x_label=column.name, y_label=y_label, categories=names, flip=len(names) > 4)


def fitted_check(residuals: Residuals) -> Exhibit | None:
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
        panel.x_log = model.family.link == "log" and 1e-4 < column.values.min() / column.values.max() < 0.05
    reading = f"The residuals change with the fitted value in {listed(faults)}."
    return check(
        "residuals-fitted",
        "Residuals against fitted values",
        not faults,
        (reading if faults else "The residuals keep the same level and spread at all fitted values.")
        + residuals.sample_note,
        "A changing level calls for a curve, an interaction or a free slope in place of the offset. A changing spread "
        "calls for another variance: see the variance against the mean.",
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
            "For a number, try a curve, such as poly(x, 2) or log(x). For a pair, add their interaction.",
            _interactions(residuals.normal, inside[:MOST_INTERACTING]),
        ),
        _against(
            residuals,
            outside,
            "columns left out of the model",
            "Add the column, unless it is measured from the response; a factor with many levels goes in as (1|factor).",
            {},
        ),
    ]
    return [exhibit for exhibit in exhibits if exhibit]


def _interactions(values: Floats, columns: list[Column]) -> dict[str, Pattern]:
    """Each pair's cells, with a number cut into thirds."""
    cut = {
        column.name: column.values if column.levels is not None else bins_of(column.values, 3, False).codes
        for column in columns
    }
    return {
        f"{first} × {second}": pattern(values, Column("", cut[first] * (cut[second].max() + 1.0) + cut[second], []))
        for first, second in combinations(cut, 2)
    }


def _against(
    residuals: Residuals, columns: list[Column], which: str, advice: str, pairs: dict[str, Pattern]
) -> Exhibit | None:
    if not columns:
        return None
    tests = {column.name: pattern(residuals.normal, column) for column in columns}
    ranked = sorted(columns, key=lambda column: tests[column.name].p)
    # The single columns and the pairs share the level equally. A pair's cells also show a pattern in one of its columns.
    found: list[str] = []
    for group in (tests, pairs):
        comparisons = len(group) * (2 if pairs else 1)
        found = found or [
            f"{name} ({p_value(test.p * comparisons)})"
            for name, test in sorted(group.items(), key=lambda item: item[1].p)
            if test.found(comparisons)
        ]
    reading = f"No pattern follows {listed(list(tests))}{', alone or in pairs' * bool(pairs)}."
    if found:
        reading = f"The residuals follow {listed(found, 4)}."
    if len(columns) > SHOWN_COVARIATES:
        reading += f" The {SHOWN_COVARIATES} strongest of {len(columns)} are shown."
    shown = [column for column in ranked[:SHOWN_COVARIATES] if not np.isnan(column.values).all()]
    kinds = (QUANTILE, PEARSON)
    panels = [residual_panel(residuals, column, kind) for kind in kinds for column in shown]
    key = "residuals-" + which.split()[0]
    return check(key, f"Residuals against {which}", not found, reading + residuals.sample_note, advice, panels=panels)


def time_check(residuals: Residuals, columns: Columns) -> Exhibit | None:
    if columns.time is None:
        return None
    time = columns.time.at(residuals.rows)
    known = ~np.isnan(time.values)
    if not known.any():
        return None
    sites = np.zeros(len(known)) if columns.site is None else np.nan_to_num(columns.site.values[residuals.rows], nan=-1)
    few = len(np.unique(time.values[known])) <= min(60, known.sum() / 5)
    trend = pattern(residuals.normal, replace(time, levels=[]) if few else time)
    correlation, memory = serial_correlation(residuals.normal[known], time.values[known], sites[known].astype(np.intp))
    reading = f"The residuals' level {'changes' if trend.found(2) else 'does not change'} with {time.name}"
    if not np.isnan(correlation):
        within = "" if columns.site is None else f" within each {columns.site.name}"
        verdict = "more than" if memory.found(2) else "no more than"
        reading += f"; from one time to the next{within} they correlate by {correlation:.2f}, {verdict} chance"
    site = "site" if columns.site is None else columns.site.name
    return check(
        "residuals-time",
        "Residuals over time",
        not (trend.found(2) or memory.found(2)),
        f"{reading}.{residuals.sample_note}",
        f"Try a trend or curve in {time.name}, (1|{time.name}) for good and bad times, or a level and trend for each "
        f"site, ({time.name}|{site}). Until then the standard errors are too small.",
        panels=[residual_panel(residuals, time, kind, most=40 if few else 15) for kind in (QUANTILE, PEARSON)],
    )


def place_check(residuals: Residuals, columns: Columns) -> Exhibit | None:
    if columns.site is None:
        return None
    site, model = columns.site.at(residuals.rows), residuals.estimate.model
    terms = [index for index, term in enumerate(model.cond.random) if term.group == site.name]
    between = Pattern() if terms else pattern(residuals.normal, site)
    reading = f"The residuals {'differ' if between.found(2) else 'do not differ'} by {site.name}"
    clustering, panels = Pattern(), []
    if columns.coordinates is None:
        panels = [residual_panel(residuals, site, kind) for kind in (QUANTILE, PEARSON)]
    elif (known := ~np.isnan(site.values + sum(axis.values[residuals.rows] for axis in columns.coordinates))).any():
        _, first, codes, sizes = np.unique(
            site.values[known], return_index=True, return_inverse=True, return_counts=True
        )
        places = np.column_stack(
            [group_means(codes, axis.values[residuals.rows][known]) for axis in columns.coordinates]
        )
        scores = {QUANTILE: residuals.normal[known], PEARSON: residuals.pearson[known]}
        scores = {f"Mean {name.replace('Q', 'q')}": group_means(codes, values) for name, values in scores.items()}
        tested = next(iter(scores.values())) * np.sqrt(sizes)
        if terms:  # the sites' own effects have taken up any pattern in space
            levels = model.cond.random[terms[0]].codes[residuals.rows][known][first]
            tested = residuals.estimate.modes[terms[0]][levels, 0]
            scores, reading = {f"Effect of {site.name}": tested}, f"Each {site.name} has its own effect"
        sample = thinned(*places.T, limit=MOST_PLACES)
        index, clustering = morans_i(tested[sample], places[sample])
        if not np.isnan(index):
            alike = "more alike" if clustering.found(2) else "no more alike"
            reading += f"; neighbours are {alike} than chance (Moran's I {index:.2f}, {p_value(clustering.p)})"
        shown = np.flatnonzero(sizes >= (FEWEST_PRIVATE_ROWS if residuals.private else 1))
        shown = shown[thinned(*places[shown].T, limit=MAX_POINTS)]
        x, y = places[shown].T
        x_label, y_label = (axis.name for axis in columns.coordinates)
        for name, values in scores.items():
            points = layer("points", x=x, y=y, shade=values[shown], shade_label=name)
            panels.append(Panel(layers=[points], title=name, x_label=x_label, y_label=y_label))
    advice = f"Add (1|{site.name}). " * between.found(2)
    advice += "Add what neighbours share: a habitat covariate, a region's effect, or poly() of the coordinates." * (
        clustering.found(2)
    )
    passed = not (between.found(2) or clustering.found(2))
    reading += f".{residuals.sample_note}"
    return check("residuals-place", "Residuals by place", passed, reading, advice.strip(), panels=panels)
