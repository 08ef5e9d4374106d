"""Contrasts between a factor's levels, and the fitted response against each covariate."""

from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from glmmbench.analysis.bins import bins_of
from glmmbench.analysis.columns import Column
from glmmbench.analysis.estimate import Estimate, is_uncertain
from glmmbench.analysis.grid import Grid, mean_response
from glmmbench.arrays import Floats
from glmmbench.report.exhibits.layers import MAX_CATEGORIES, dodged, finding, jittered, scatter
from glmmbench.report.exhibits.ratios import exposure_unit, measure_of, reported
from glmmbench.results.exhibit import Exhibit, Panel, layer, table
from glmmbench.wording import listed

MOST_PAIRED_LEVELS = 10
"""Past this, each level is compared with the baseline alone."""
MOST_CELLS = 5000
MOST_PANELS = 6
MOST_LEVELS = 30
MOST_CURVES = 4
CURVE_POINTS = 30


def contrasts(estimate: Estimate, grid: Grid) -> Exhibit | None:
    """Levels are averaged with equal weights, on the link scale, over the factors that they interact with."""
    model = estimate.model
    rows: list[list[Any]] = []
    notes = ["Intervals and p allow for all of a factor's pairs, by Tukey's method."]
    for name in grid.partners:
        label = grid.columns.factor_label(name)
        if label is not None and any(label in term for term in model.cond.terms):
            rows += _factor_rows(estimate, grid, name, notes)
    if not rows:
        return None
    notes += ["They compare the count part alone."] * (model.zi is not None)
    tested = sum(not np.isnan(row[-1]) for row in rows)
    clear = sorted((row for row in rows if row[-1] < 0.05), key=lambda row: row[-1])
    count = (
        f"{len(clear)} of {tested} pairs {'differ' if clear[1:] else 'differs'} clearly"
        if tested > 1
        else "A clear difference"
    )
    named = listed([f"{row[0]} {row[1]}" for row in clear], 3)
    reading = f"{count}: {named}." if clear else "No two levels differ clearly."
    if tested < len(rows):
        reading = reading if clear else "No pair that can be tested differs clearly." * bool(tested)
        reading += " The empty rows involve a level with no finite estimate, which needs a prior to be tested."
    listing = table(["Factor", "Levels", measure_of(model), "Lower 95%", "Upper 95%", "p"], rows)
    title = "Contrasts between levels"
    return finding("interpretation", "contrasts", title, reading.strip(), table=listing, paragraph=" ".join(notes))


def _factor_rows(estimate: Estimate, grid: Grid, name: str, notes: list[str]) -> list[list[Any]]:
    """One factor's contrasts. What a reader must know of them is added to `notes`."""
    cond, levels, partners = estimate.model.layout.cond, grid.covariates[name].levels or (), grid.partners[name]
    crossed = [other for other in partners if grid.covariates[other].levels is not None]
    means, usable = _level_means(grid, name, crossed)
    all_pairs = len(levels) <= MOST_PAIRED_LEVELS
    pairs = list(combinations(usable, 2)) if all_pairs else [(usable[0], level) for level in usable[1:]]
    if len(usable) < len(levels):
        notes.append(f"Levels of {name} that lack some combination with {listed(crossed)} are left out.")
    if not pairs:
        return []
    held = [grid.describe(other, grid.typical[other]) for other in partners if other not in crossed]
    basis = [f"averaged over {listed(crossed)}"] * bool(crossed) + [f"at {listed(held)}"] * bool(held)
    notes += [f"{name} is {', '.join(basis)}."] * bool(basis)
    if not all_pairs:
        cut = f", the first {MAX_CATEGORIES} of them shown" * (len(pairs) > MAX_CATEGORIES)
        notes.append(f"The {len(levels):,} levels of {name} are set against one, with Bonferroni's correction{cut}.")

    weights = np.array([means[second] - means[first] for first, second in pairs])
    differences = weights @ estimate.values[cond]
    differences[_runs_off(estimate, weights)] = np.nan
    se = np.sqrt(np.maximum(np.sum(weights @ estimate.covariance[cond, cond] * weights, axis=1), 1e-300))
    freedom, others = estimate.fit.freedom, len(estimate.values) - cond.stop
    df = np.inf if freedom is None else freedom.of(np.pad(weights, ((0, 0), (0, others)))).min()
    reach, p = _adjusted(np.abs(differences) / se, len(usable) if all_pairs else None, df)
    scaled = reported(estimate.model, differences[:, None] + np.outer(se, [0, -reach, reach]))
    return [
        [name, f"{levels[second]} against {levels[first]}", *scaled[place], float(f"{p[place]:.3g}")]
        for place, (first, second) in enumerate(pairs[:MAX_CATEGORIES])
    ]


def _runs_off(estimate: Estimate, weights: Floats) -> NDArray[np.bool_]:
    """Which contrasts have no finite value.

    A separated baseline takes all the other levels' coefficients with it, but not their differences.
    """
    model = estimate.model
    lost = np.isnan(estimate.se[model.layout.cond])
    directions = np.eye(lost.sum())
    if lost.any() and model.zi is None:
        matrix = model.cond.matrix[:, lost][is_uncertain(estimate.moments[1])]
        sizes, axes = np.linalg.eigh(matrix.T @ matrix)
        free = axes[:, sizes <= 1e-12 * sizes.max()]
        if np.all(np.abs(free).sum(axis=1) > 1e-6):  # the exact rows account for all that is lost
            directions = free
    return np.abs(weights[:, lost] @ directions).sum(axis=1) > 1e-7


def _level_means(grid: Grid, name: str, crossed: list[str]) -> tuple[Floats, list[int]]:
    """Each level's mean row of the design, and the levels that have data in all their cells."""
    factors = [grid.covariates[other] for other in (name, *crossed)]
    sizes = [len(factor.levels or ()) for factor in factors]
    if prod(sizes) > MOST_CELLS:
        return np.empty(0), []
    cells = np.array(list(product(*map(range, sizes))))
    matrix = grid.predictors({factor.name: values for factor, values in zip(factors, cells.T, strict=True)})[
        "cond"
    ].matrix
    seen = np.bincount(np.ravel_multi_index([f.values.astype(np.intp) for f in factors], sizes), minlength=len(cells))
    complete = np.flatnonzero(seen.reshape(sizes[0], -1).all(axis=1)).tolist()
    return matrix.reshape(sizes[0], -1, matrix.shape[1]).mean(axis=1), complete


def _adjusted(z: Floats, levels: int | None, df: float) -> tuple[float, Floats]:
    """The multiple of the standard error for simultaneous intervals, and the p-values. No `levels` means Bonferroni."""
    bound = np.minimum(1, 2 * len(z) * stdtr(df, -z))
    if levels is None or levels == 2:
        return float(-stdtrit(df, 0.025 / len(z))), bound
    from scipy.stats import studentized_range

    tukey = studentized_range(levels, df)
    # Far out, the integral loses its digits and Bonferroni's bound becomes exact.
    p = np.where(bound < 2e-9 * len(z), bound, tukey.sf(np.sqrt(2) * np.nan_to_num(z)))
    return float(tukey.ppf(0.95) / np.sqrt(2)), np.where(np.isnan(z), np.nan, p)


def effect_plots(estimate: Estimate, grid: Grid, private: bool) -> Exhibit | None:
    model = estimate.model
    shown = [
        column
        for column in grid.covariates.values()
        if column.name in grid.partners or column.name in model.variables.covariates.get("zi", ())
    ]
    for column in list(shown):  # two factors that interact need only one panel
        other = _curve_factor(grid, column)
        if column in shown and column.levels and other and other in shown and _curve_factor(grid, other) is column:
            shown.remove(other)
    if not shown:
        return None
    if len(shown) > MOST_PANELS:
        strongest = _strongest(estimate, grid, shown)
        cut, shown = f" Of {len(shown)} covariates, these move it most.", [c for c in shown if c in strongest]
    else:
        cut = ""
    unit = exposure_unit(model)
    observed = model.y / model.trials / (np.exp(model.cond.offset) if unit else 1)
    y_label = f"Rate{unit.replace(' unit of', '')}" if unit else model.response
    y_label = "Proportion" if model.family.response.has_trials else y_label
    panels = [_panel(estimate, grid, column, observed, private) for column in shown]
    for panel in panels:
        panel.y_label = y_label
    measure = "proportion" if model.family.response.has_trials else "mean"
    held = [grid.describe(name, value) for name, value in grid.typical.items()]
    notes = [f"Where they are not drawn, the covariates are held at {listed(held, 12)}."] * (len(held) > 1)
    notes += ["Random effects are 0, so the curves are for a typical group and not the mean of all."] * bool(
        estimate.modes
    )
    notes += ["The mean includes the zero part."] * (model.zi is not None)
    notes += ["The offset is at its mean."] * bool(not unit and model.cond.offset.any())
    notes.append("The data are not adjusted for the other covariates.")
    reading = f"The fitted {measure}{unit}, with its 95% interval, over the data.{cut}"
    return finding("interpretation", "effects", "Effect plots", reading, panels=panels, paragraph=" ".join(notes))


def _positions(grid: Grid, column: Column) -> Floats:
    if column.levels is not None:
        sizes = np.bincount(column.values.astype(np.intp))
        return np.sort(np.argsort(-sizes, kind="stable")[:MOST_LEVELS]).astype(float)
    if column.name in grid.discrete:
        return np.unique(np.quantile(column.values, np.linspace(0, 1, CURVE_POINTS), method="nearest"))
    return np.linspace(column.values.min(), column.values.max(), CURVE_POINTS)


def _strongest(estimate: Estimate, grid: Grid, columns: list[Column]) -> list[Column]:
    """Those whose range moves the count part's predictor most. All are varied in one table, a block of rows each."""
    positions = [_positions(grid, column) for column in columns]
    owners = np.repeat(np.arange(len(columns)), [len(values) for values in positions])
    moved = np.concatenate(positions)
    chosen = {column.name: np.where(owners == k, moved, grid.typical[column.name]) for k, column in enumerate(columns)}
    eta = grid.predictors(chosen)["cond"].matrix @ estimate.values[estimate.model.layout.cond]
    reaches = np.array([np.ptp(eta[owners == k]) for k in range(len(columns))])
    return [columns[k] for k in np.argsort(-reaches, kind="stable")[:MOST_PANELS]]


def _curve_factor(grid: Grid, column: Column) -> Column | None:
    """A factor that interacts with the column, and has few enough levels for a curve each."""
    partners = (grid.covariates[name] for name in grid.partners.get(column.name, []))
    return next((other for other in partners if 0 < len(other.levels or ()) <= MOST_CURVES), None)


def _panel(estimate: Estimate, grid: Grid, column: Column, observed: Floats, private: bool) -> Panel:
    positions, values = _positions(grid, column), column.values
    names = [] if column.levels is None else [column.levels[int(level)] for level in positions]
    if names:
        rows = np.isin(values, positions)
        values, observed = np.searchsorted(positions, values[rows]).astype(float), observed[rows]
    curves: dict[str, dict[str, float]] = {"fitted": {}}
    if other := _curve_factor(grid, column):
        curves = {grid.describe(other.name, k): {other.name: k} for k in range(len(other.levels or ()))}

    if private or estimate.model.is_binary:
        bins = bins_of(values, MOST_LEVELS if names else 20, private)
        layers = [layer("points", x=bins.x, y=bins.means(observed), label="means of the data", muted=True)]
    else:
        layers = [scatter(jittered(values) if names else values, observed, label="rows")]
    for index, (label, fixed) in enumerate(curves.items()):
        mean, lower, upper = mean_response(estimate, grid.predictors({column.name: positions, **fixed}))
        if names:
            x = dodged(np.arange(len(names)), index, len(curves))
            layers.append(layer("intervals", x=x, y=mean, lower=lower, upper=upper, label=label))
        else:
            layers.append(layer("band", x=positions, lower=lower, upper=upper, label=label))
            layers.append(layer("line", x=positions, y=mean, label=label))
    return Panel(layers=layers, x_label=column.name, categories=names, flip=len(names) > 4)
