"""How the variance grows with the mean: in groups of like rows, and about the fitted values."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from glmmbench.arrays import Floats
from glmmbench.judge.analysis.checks.findings import check
from glmmbench.judge.analysis.checks.remedies import is_count, other_spreads
from glmmbench.judge.analysis.checks.residuals import LEVEL, Residuals, simulated_p
from glmmbench.judge.analysis.columns import Columns
from glmmbench.judge.analysis.estimate import is_uncertain, pearson_residuals
from glmmbench.judge.analysis.layers import group_means, layer, quantile_bins, scatter
from glmmbench.judge.analysis.prose import number
from glmmbench.judge.analysis.summaries import FEWEST_PRIVATE_ROWS
from glmmbench.judge.exhibit import Exhibit, Panel

FEWEST_GROUPS = 8
BINS = 8
TOLERANCE = 1.2


def variance_check(residuals: Residuals) -> Exhibit | None:
    """In bins of the fitted value, the squared residuals against those of the simulations."""
    model, rows = residuals.estimate.model, is_uncertain(residuals.variance)
    mean, variance = residuals.mean[rows], residuals.variance[rows]
    bins = quantile_bins(mean, BINS, least_rows=15)
    if model.is_binary or np.count_nonzero(np.bincount(bins) >= FEWEST_PRIVATE_ROWS) <= bins.max() or not bins.any():
        return None
    responses = np.vstack([residuals.y, residuals.simulated])[:, rows]
    squares = pearson_residuals(responses, mean, variance) ** 2
    ratios = squares @ (np.eye(bins.max() + 1)[bins] / np.bincount(bins))
    ratios[0] /= residuals.shrinkage
    scores = np.cbrt(ratios)  # close to normal, as for a χ²
    distances = (((scores - scores.mean(axis=0)) / (scores[1:].std(axis=0) + 1e-12)) ** 2).sum(axis=1)
    passed = simulated_p(distances[0], distances[1:], False) > LEVEL or np.all(
        (ratios[0] < TOLERANCE) & (ratios[0] > 1 / TOLERANCE)
    )
    finding = "and nowhere is it clearly off" if passed else "and overall it is further off than chance allows"
    lowest, highest = (f"{ratio:,.{2 if ratio < 0.95 else 1 if ratio < 9.95 else 0}f}" for ratio in ratios[0, [0, -1]])
    x, variance = group_means(bins, mean), group_means(bins, variance)
    lower, upper = np.quantile(ratios[1:], [0.025, 0.975], axis=0) * variance
    layers = [
        layer("band", x=x, lower=lower, upper=upper, label="the model, with 95% range"),
        layer("line", x=x, y=variance, label="the model, with 95% range"),
        layer("points", x=x, y=ratios[0] * variance, label="the data"),
    ]
    return check(
        "variance",
        "Variance against the fitted mean",
        None if model.family.quasi else bool(passed),
        f"The variance is {lowest} times the model's at the lowest fitted values and {highest} "
        f"times at the highest, {finding}.{residuals.sample_note}",
        "Standard errors are too small where the variance is above the model's, and too large where it is below.",
        remedies=other_spreads(model),
        panels=[Panel(layers=layers, x_label="Fitted mean", y_label="Variance about the fit")],
    )


def group_variance(columns: Columns, private: bool) -> Exhibit | None:
    """The raw counts' variance in groups of like rows, with each count family's curve."""
    model = columns.model
    if model.family.link == "logit" or not is_count(model):
        return None
    cells, names = _cells(columns)
    sizes, mean = np.bincount(cells), group_means(cells, model.y)
    kept = (sizes >= (FEWEST_PRIVATE_ROWS if private else 2)) & (mean > 0)
    if kept.sum() < FEWEST_GROUPS:
        return None
    df = (sizes[kept] - 1).astype(float)
    mean, variance = mean[kept], np.bincount(cells, (model.y - mean[cells]) ** 2)[kept] / df

    def misfit(curve: Floats) -> float:
        """A sample variance is roughly a scaled χ²; this is its negative log-likelihood."""
        return float(df @ (variance / curve + np.log(curve)) / 2)

    phi = max(float(df @ (variance / mean) / df.sum()) - 1, 0.0)
    theta = np.exp(minimize_scalar(lambda log: misfit(mean + mean**2 / np.exp(log)), bounds=(-8, 12)).x)
    shapes = {
        "Poisson": lambda mu: mu,
        f"NB1, φ = {number(phi)}": lambda mu: mu * (1 + phi),
        f"NB2, θ = {number(theta if theta < 1e5 else np.inf)}": lambda mu: mu + mu**2 / theta,
    }
    best = min(shapes, key=lambda name: misfit(shapes[name](mean)) + (name != "Poisson"))
    grid = np.linspace(mean.min(), mean.max(), 30)
    layers = [scatter(mean, variance, label="groups")]
    layers += [layer("line", x=grid, y=shape(grid), label=name) for name, shape in shapes.items()]
    layers.append(layer("line", x=grid, y=_smooth(grid, mean, variance, df), label="smooth"))
    return check(
        "group-variance",
        "Group variance against group mean",
        None,
        f"Over {kept.sum():,} groups of {' × '.join(names)}, the nearest curve is {best}. Other covariates and any "
        "excess zeros add to these variances.",
        panels=[Panel(layers=layers, x_label="Group mean", y_label="Group variance")],
    )


def _cells(columns: Columns) -> tuple[NDArray[np.intp], list[str]]:
    """The combinations of the columns that the case names; else of the model's factors, while three rows share one."""
    model = columns.model
    factors = {column.name: column.values for column in columns.variance_groups}
    if not factors:
        factors = {term.group: term.codes.astype(float) for term in model.cond.random[:1]}
        if not factors and columns.site is not None:
            factors = {columns.site.name: columns.site.values}
        factors |= {column.name: column.values for column in columns.inside if column.levels is not None}
    cells, names = np.zeros(model.nobs, np.intp), list[str]()
    for name, values in factors.items():
        codes = np.nan_to_num(values, nan=-1).astype(np.intp) + 1
        finer = pd.factorize(cells * (codes.max() + 1) + codes)[0]
        if columns.variance_groups or cells.max() < finer.max() < model.nobs / 3:
            cells, names = finer, [*names, name]
    return cells, names


def _smooth(grid: Floats, x: Floats, y: Floats, weights: Floats) -> Floats:
    """Local lines with tricube weights over three quarters of the points, as loess has."""
    fitted = []
    for point in grid:
        distance = np.abs(x - point)
        local = np.sqrt(weights * (1 - np.minimum(distance / (np.quantile(distance, 0.75) + 1e-9), 1) ** 3) ** 3)
        fitted.append(np.linalg.lstsq(np.column_stack([local, local * (x - point)]), local * y, rcond=None)[0][0])
    return np.maximum(fitted, 0)
