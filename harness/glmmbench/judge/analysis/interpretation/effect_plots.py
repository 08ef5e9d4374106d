"""The fitted response against each covariate, over the data."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from glmmbench.contract.fit import Z_95
from glmmbench.engine.predictors import response_moments
from glmmbench.judge.analysis.columns import Column
from glmmbench.judge.analysis.estimate import Estimate
from glmmbench.judge.analysis.interpretation.grid import Grid
from glmmbench.judge.analysis.interpretation.ratios import exposure_unit
from glmmbench.judge.analysis.layers import dodged, layer, scatter
from glmmbench.judge.analysis.prose import listed
from glmmbench.judge.analysis.summaries import bins_of
from glmmbench.judge.exhibit import Exhibit, Panel
from glmmbench.model.parts import Floats

MOST_PANELS = 6
MOST_LEVELS = 30
MOST_CURVES = 4
CURVE_POINTS = 30
_LINKS: dict[str, tuple[Any, Any]] = {"log": (np.log, np.exp), "logit": (logit, expit), "identity": (np.asarray,) * 2}


def mean_response(estimate: Estimate, cond: Floats, zi: Floats | None) -> Floats:
    """(mean, lower, upper) for these design rows, at one unit of exposure or one trial, and random effects of 0.

    The interval is the delta method's on the link scale, so that it covers the zero part and the dispersion too.
    """
    model, (link, inverse) = estimate.model, _LINKS[estimate.model.family.link]
    # Only a log link makes an offset an exposure. Any other is held at its mean.
    count_offset = 0 if model.family.link == "log" else model.cond.offset.mean()
    zero_offset = 0 if model.zi is None else model.zi.offset.mean()

    def linked(values: Floats) -> Floats:
        eta = cond @ values[model.layout.cond] + count_offset
        zeta = None if zi is None else zi @ values[model.layout.zi] + zero_offset
        mean = response_moments(model, values, eta, zeta, np.ones(len(eta)))[0]
        return link(np.clip(mean, 1e-15, 1 - 1e-15) if link is logit else mean)

    steps = 1e-6 * np.nan_to_num(estimate.se)
    slopes = np.zeros((len(cond), len(steps)))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        centre = linked(estimate.values)
        for index in np.flatnonzero(steps):
            moved = estimate.values.copy()
            moved[index] += steps[index]
            slopes[:, index] = (linked(moved) - centre) / steps[index]
        reach = Z_95 * np.sqrt(np.sum(slopes @ estimate.covariance * slopes, axis=1))
        reach[np.any(cond[:, np.isnan(estimate.se[model.layout.cond])] != 0, axis=1)] = np.nan
        return inverse(np.array([centre, centre - reach, centre + reach]))


def effect_plots(estimate: Estimate, grid: Grid, private: bool) -> Exhibit | None:
    model = estimate.model
    shown = [
        column
        for column in grid.covariates.values()
        if column.name in grid.partners or column.name in model.variables.zi
    ]
    if not shown:
        return None
    if len(shown) > MOST_PANELS:
        strongest = sorted(shown, key=lambda column: -_reach(estimate, grid, column))[:MOST_PANELS]
        cut, shown = f" Of {len(shown)} covariates, these move it most.", [c for c in shown if c in strongest]
    else:
        cut = ""
    unit = exposure_unit(model)
    observed = model.y / model.trials / (np.exp(model.cond.offset) if unit else 1)
    y_label = "Proportion" if model.family.link == "logit" else model.response + unit.replace(" unit of", "")
    panels = [_panel(estimate, grid, column, observed, private) for column in shown]
    for panel in panels:
        panel.y_label = y_label
    held = [grid.describe(name, value) for name, value in grid.typical.items()]
    notes = [f"Where they are not drawn, the covariates are held at {listed(held, 12)}."] * (len(held) > 1)
    notes += ["Random effects are 0, so the curves are for a typical group and not the mean of all."] * bool(
        estimate.modes
    )
    notes += ["The mean includes the zero part."] * (model.zi is not None)
    notes.append("The data are not adjusted for the other covariates.")
    return Exhibit(
        key="effects",
        section="interpretation",
        title="Effect plots",
        reading=f"The fitted mean{unit}, with its 95% interval, over the data.{cut}",
        panels=panels,
        paragraph=" ".join(notes),
    )


def _positions(grid: Grid, column: Column) -> Floats:
    if column.levels is not None:
        sizes = np.bincount(column.values.astype(np.intp))
        return np.sort(np.argsort(-sizes, kind="stable")[:MOST_LEVELS]).astype(float)
    if grid.is_discrete(column.name):
        return np.unique(np.quantile(column.values, np.linspace(0, 1, CURVE_POINTS), method="nearest"))
    return np.linspace(column.values.min(), column.values.max(), CURVE_POINTS)


def _reach(estimate: Estimate, grid: Grid, column: Column) -> float:
    cond = grid.matrices({column.name: _positions(grid, column)})[0]
    return float(np.ptp(cond @ estimate.values[estimate.model.layout.cond]))


def _panel(estimate: Estimate, grid: Grid, column: Column, observed: Floats, private: bool) -> Panel:
    positions, values = _positions(grid, column), column.values
    names = [] if column.levels is None else [column.levels[int(level)] for level in positions]
    if names:
        rows = np.isin(values, positions)
        values, observed = np.searchsorted(positions, values[rows]).astype(float), observed[rows]
    curves: dict[str, dict[str, float]] = {"fitted": {}}
    for other in grid.partners.get(column.name, []):
        if 0 < len(levels := grid.covariates[other].levels or ()) <= MOST_CURVES:
            curves = {grid.describe(other, level): {other: level} for level in range(len(levels))}
            break

    is_binary = estimate.model.family.link == "logit" and estimate.model.trials.max() == 1
    if private or is_binary:
        bins = bins_of(values, MOST_LEVELS if names else 20, private)
        layers = [layer("points", x=bins.x, y=bins.means(observed), label="means of the data", muted=True)]
    else:
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(values)) if names else 0
        layers = [scatter(values + jitter, observed, label="rows")]
    for index, (label, fixed) in enumerate(curves.items()):
        mean, lower, upper = mean_response(estimate, *grid.matrices({column.name: positions, **fixed}))
        if names:
            x = dodged(np.arange(len(names)), index, len(curves))
            layers.append(layer("intervals", x=x, y=mean, lower=lower, upper=upper, label=label))
        else:
            layers.append(layer("band", x=positions, lower=lower, upper=upper, label=label))
            layers.append(layer("line", x=positions, y=mean, label=label))
    return Panel(layers=layers, x_label=column.name, categories=names, flip=len(names) > 4)
