"""The fitted response against each covariate, over the data."""

from dataclasses import replace

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.inference.predict import predict
from glmmbench.judge.analysis.columns import Column
from glmmbench.judge.analysis.estimate import Estimate
from glmmbench.judge.analysis.interpretation.grid import Grid
from glmmbench.judge.analysis.interpretation.ratios import exposure_unit
from glmmbench.judge.analysis.layers import dodged, jittered, layer, scatter
from glmmbench.judge.analysis.summaries import bins_of
from glmmbench.judge.exhibit import Exhibit, Panel
from glmmbench.model.parts import Predictor
from glmmbench.wording import listed

MOST_PANELS = 6
MOST_LEVELS = 30
MOST_CURVES = 4
CURVE_POINTS = 30


def mean_response(estimate: Estimate, cond: Predictor, zi: Predictor | None) -> Floats:
    """(mean, lower, upper) per trial or unit of exposure, at random effects of 0 and each offset's mean.

    A truncated mean is not proportional to its exposure, so it is worked out at a usual one and then divided.
    """
    model = estimate.model
    offset = model.cond.offset.mean()
    cond = replace(cond, offset=np.full(len(cond.offset), offset))
    if zi is not None and model.zi is not None:
        zi = replace(zi, offset=np.full(len(zi.offset), model.zi.offset.mean()))
    mean, _, lower, upper = predict(estimate.fit, (cond, zi), effects=False)
    return np.array([mean, lower, upper]) / (np.exp(offset) if model.family.link == "log" else 1)


def effect_plots(estimate: Estimate, grid: Grid, private: bool) -> Exhibit | None:
    model = estimate.model
    shown = [
        column
        for column in grid.covariates.values()
        if column.name in grid.partners or column.name in model.variables.zi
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
    y_label = (
        "Proportion"
        if model.family.link == "logit"
        else f"Rate{unit.replace(' unit of', '')}"
        if unit
        else model.response
    )
    panels = [_panel(estimate, grid, column, observed, private) for column in shown]
    for panel in panels:
        panel.y_label = y_label
    measure = "proportion" if model.family.link == "logit" else "mean"
    held = [grid.describe(name, value) for name, value in grid.typical.items()]
    notes = [f"Where they are not drawn, the covariates are held at {listed(held, 12)}."] * (len(held) > 1)
    notes += ["Random effects are 0, so the curves are for a typical group and not the mean of all."] * bool(
        estimate.modes
    )
    notes += ["The mean includes the zero part."] * (model.zi is not None)
    notes += ["The offset is at its mean."] * bool(not unit and model.cond.offset.any())
    notes.append("The data are not adjusted for the other covariates.")
    return Exhibit(
        key="effects",
        section="interpretation",
        title="Effect plots",
        reading=f"The fitted {measure}{unit}, with its 95% interval, over the data.{cut}",
        panels=panels,
        paragraph=" ".join(notes),
    )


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
    eta = grid.predictors(chosen)[0].matrix @ estimate.values[estimate.model.layout.cond]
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
        mean, lower, upper = mean_response(estimate, *grid.predictors({column.name: positions, **fixed}))
        if names:
            x = dodged(np.arange(len(names)), index, len(curves))
            layers.append(layer("intervals", x=x, y=mean, lower=lower, upper=upper, label=label))
        else:
            layers.append(layer("band", x=positions, lower=lower, upper=upper, label=label))
            layers.append(layer("line", x=positions, y=mean, label=label))
    return Panel(layers=layers, x_label=column.name, categories=names, flip=len(names) > 4)
