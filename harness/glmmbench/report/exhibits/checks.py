"""Every check as an exhibit, and the words and figures for those of the response's distribution."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from glmmbench.analysis.checks import distribution, variance_mean
from glmmbench.analysis.checks.check import Check
from glmmbench.analysis.checks.deviance import Deviance
from glmmbench.analysis.checks.offset import OffsetSlope
from glmmbench.analysis.checks.outliers import Outliers
from glmmbench.analysis.estimate import exposure_name, response_name
from glmmbench.analysis.residuals import LEVEL, Residuals, simulated_range
from glmmbench.arrays import Floats
from glmmbench.formula.syntax import quoted
from glmmbench.report.advice import remedy_in_words
from glmmbench.report.exhibits.layers import scatter
from glmmbench.report.exhibits.patterns import PATTERN_EXHIBITS, check_page, sample_note
from glmmbench.results.exhibit import Exhibit, Panel, layer, table
from glmmbench.wording import counted, interval, listed, number, p_value

SHOWN_ROWS = 8


def check_exhibit(check: Check, residuals: Residuals) -> Exhibit:
    """Only a failed check keeps its advice."""
    exhibit = _EXHIBITS[type(check)](check, residuals)
    exhibit.passed = check.passed
    exhibit.advice = f"{exhibit.advice} {remedy_in_words(check.remedy)}" if check.failed else ""
    return exhibit


def _offset(check: OffsetSlope, residuals: Residuals) -> Exhibit:
    exposure, bare, slope, reach = exposure_name(residuals.estimate.model), check.bare, check.slope, check.reach
    finding = "may well be" if abs(slope - 1) < reach else "is nearly" if check.passed else "is not"
    return check_page(
        "offset",
        "The offset's slope",
        f"The offset fixes the slope of {bare or f'log {exposure}'} at 1. Left free it is {number(slope)} "
        f"({1 - LEVEL:.0%} interval {interval(slope - reach, slope + reach)}), so the count {finding} "
        f"proportional to {f'exp({bare})' if bare else exposure}.",
        f"An offset is on the log scale: if {bare} is not a log already, write offset(log({quoted(bare)}))."
        if bare
        else "The effects of whatever goes with the exposure are biased.",
    )


def _dispersion(check: distribution.Dispersion, residuals: Residuals) -> Exhibit:
    model, statistic, page = residuals.estimate.model, check.statistic, partial(check_page, "dispersion", "Dispersion")
    stated = f"The dispersion statistic, Pearson's χ² over its {residuals.df:,} degrees of freedom, is "
    stated += number(statistic)
    if model.is_binary:
        return page(f"{stated}; a 0/1 response cannot be overdispersed.")
    if model.family.quasi:
        return page(f"{stated}; the standard errors are multiplied by {number(statistic**0.5)}.")
    if check.passed is None:
        return page(f"{stated}; it is near 1 whatever the data, since the variance is fitted.")
    finding = "well above" if check.too_wide else "well below"
    finding = "in line with" if check.by_chance else "close to" if check.passed else finding
    tested = residuals.mean_square, *simulated_range(residuals.simulated_mean_squares)
    rows = [["Pearson's χ² / df", statistic, None, None], ["Mean squared residual, as tested", *tested]]
    note = "Fitted random effects take up some of the scatter, so a right model's statistic tends to be under 1."
    return page(
        f"{stated}: the scatter is {finding} that of data simulated from the fit.",
        "Standard errors are too small until this is mended. The cause may be, in this order, outliers, missing "
        "covariates or interactions, excess zeros, dependence between rows, curvature or the wrong link, or the family."
        if check.too_wide
        else "The response varies less than the family allows. Look for too many terms, repeated rows, or a cap on the "
        "counts. The standard errors are too large only if the rows are independent: likeness in time or space makes "
        "them too small.",
        table=table(["Statistic", "Data", "Simulated, 0.5%", "Simulated, 99.5%"], rows),
        paragraph=f"{note} The test uses a draw of the effects, which does not." if model.layout.blocks else "",
    )


def _deviance(check: Deviance, residuals: Residuals) -> Exhibit:
    fit, share = residuals.estimate.fit, 1 - check.residual / check.null
    share = 0.0 if abs(share) < 1e-7 else share
    terms = "fixed and random effects together explain" if fit.effects else "model explains"
    reading = f"The {terms} {share:.1%} of the null model's deviance."
    if share < 0.3:
        reading += " A low share alone does not make a model wrong."
    names = ["Null deviance", "Residual deviance", "Residual df", "Explained, %", "Log-likelihood", "AIC"]
    aic = None if fit.model.priors else fit.aic
    row = [check.null, check.residual, residuals.df, 100 * share, fit.loglik, aic]
    return check_page("deviance", "Explained deviance", reading, table=table(names, [row]))


def _negative_counts(check: distribution.NegativeCounts, residuals: Residuals) -> Exhibit:
    reading = f"The response is a count, yet {check.share:.1%} of the values simulated from this model are negative."
    return check_page("negative-counts", "Impossible values", reading, "Counts call for a count family.")


def _zeros(check: distribution.Zeros, residuals: Residuals) -> Exhibit:
    observed, simulated, (low, high) = check.observed, check.simulated, simulated_range(check.simulated)
    finding = f"{'more' if observed > simulated.mean() else 'fewer'} than the model gives"
    if check.near:
        inside = low <= observed <= high
        finding = "about as many as the model gives" if inside else f"{finding}, but not by enough to matter"
    heights, edges = np.histogram(simulated, distribution.whole_edges(simulated.min(), simulated.max(), 20))
    bars = layer("bars", x=(edges[:-1] + edges[1:]) / 2, y=heights, label="simulated", muted=True)
    layers = [bars, layer("vline", x=observed, label="observed")]
    return check_page(
        "zeros",
        "Zeros",
        f"The data have {counted(observed, 'zero')}, {finding}; 99% of simulations have "
        f"{interval(low, high) if high > low else number(low)}.{_basis(residuals)}",
        "Zeros may be structural, or the mark of a wider spread than the family's."
        if observed > simulated.mean()
        else "Zeros may have gone unrecorded, or arise in another way than the other counts.",
        panels=[Panel(layers=layers, x_label="Number of zeros", y_label="Simulations")],
    )


def rootogram_panel(check: distribution.Rootogram, **labels: Any) -> Panel:
    x, label = (check.edges[:-1] + check.edges[1:]) / 2, "simulated, with 95% range"
    lower, upper = np.quantile(np.sqrt(check.simulated), [0.025, 0.975], axis=0)
    layers = [
        layer("bars", x=x, y=np.sqrt(check.observed), label="observed", muted=True),
        layer("band", x=x, lower=lower, upper=upper, label=label),
        layer("line", x=x, y=np.sqrt(check.simulated.mean(axis=0)), label=label),
    ]
    return Panel(layers=layers, y_label="√ rows", **labels)


def _rootogram(check: distribution.Rootogram, residuals: Residuals) -> Exhibit:
    worst = int(np.argmax(np.abs(np.sqrt(check.observed) - np.sqrt(check.simulated).mean(axis=0))))
    inset = 0.5 if np.all(residuals.y % 1 == 0) else 0
    first, last = check.edges[worst] + inset, check.edges[worst + 1] - inset
    place = number(first) if first == last else interval(first, last)
    place = f"{number(first)} or more" if worst == len(check.observed) - 1 else place
    counts = f"{check.observed[worst]:,.0f} rows against {number(check.simulated[:, worst].mean())}"
    reading = f"The frequencies differ from the simulations', most at {place}: {counts}."
    reading = "Each value occurs about as often as in the simulations." if check.near else reading
    advice = "The family gives the response another shape than it has, so its predictions of single rows are off."
    panel = rootogram_panel(check, x_label=f"{response_name(residuals.estimate.model)} (the end bars take the tails)")
    return check_page("rootogram", "Rootogram", reading + _basis(residuals), advice, panels=[panel])


def _quantiles(check: distribution.Uniformity, residuals: Residuals) -> Exhibit:
    spread = (
        "spread"
        if check.p > LEVEL
        else "spread nearly"
        if check.distance < distribution.SHARE_TOLERANCE
        else "not spread"
    )
    expected = ndtri((np.arange(len(residuals.y)) + 0.5) / len(residuals.y))
    shown = np.unique(np.searchsorted(expected, np.linspace(-3, 3, 90)).clip(0, len(expected) - 1))
    points = layer("points", x=expected[shown], y=np.sort(residuals.normal)[shown])
    return check_page(
        "quantile-residuals",
        "Quantile residuals",
        f"The rows' ranks among their own simulations are {spread} evenly "
        f"(Kolmogorov–Smirnov distance {check.distance:.2g}, {p_value(check.p)}).{_basis(residuals)}",
        "The family gives the response another shape than it has, so the standard errors may be off either way.",
        panels=[Panel(layers=[layer("diagonal", muted=True), points], x_label="Normal quantile", y_label="Residual")],
    )


def _basis(residuals: Residuals) -> str:
    quasi = " A quasi-likelihood has no distribution: this is one with its variance."
    return (quasi if residuals.estimate.model.family.quasi else "") + sample_note(residuals)


def _variance(check: variance_mean.Variance, residuals: Residuals) -> Exhibit:
    x, variance, ratios = check.mean, check.variance, check.ratios
    finding = "and nowhere is it clearly off" if check.near else "and overall it is further off than chance allows"
    lowest, highest = (f"{ratio:,.{2 if ratio < 0.95 else 1 if ratio < 9.95 else 0}f}" for ratio in ratios[0, [0, -1]])
    lower, upper = np.quantile(ratios[1:], [0.025, 0.975], axis=0) * variance
    layers = [
        layer("band", x=x, lower=lower, upper=upper, label="the model, with 95% range"),
        layer("line", x=x, y=variance, label="the model, with 95% range"),
        layer("points", x=x, y=ratios[0] * variance, label="the data"),
    ]
    return check_page(
        "variance",
        "Variance against the fitted mean",
        f"The variance is {lowest} times the model's at the lowest fitted values and {highest} "
        f"times at the highest, {finding}.{sample_note(residuals)}",
        "Standard errors are too small where the variance is above the model's, and too large where it is below.",
        panels=[Panel(layers=layers, x_label="Fitted mean", y_label="Variance about the fit")],
    )


def _group_variance(check: variance_mean.GroupVariance, residuals: Residuals) -> Exhibit:
    mean, phi, theta = check.mean, check.phi, check.theta
    names = ["Poisson", f"NB1, φ = {number(phi)}", f"NB2, θ = {number(theta if theta < 1e5 else np.inf)}", "smooth"]
    grid = np.linspace(mean.min(), mean.max(), 30)
    curves = [*variance_mean.variance_curves(grid, phi, theta), _smooth(grid, mean, check.variance, check.df)]
    lines = [layer("line", x=grid, y=curve, label=name) for name, curve in zip(names, curves, strict=True)]
    panel = Panel(
        layers=[scatter(mean, check.variance, "groups"), *lines], x_label="Group mean", y_label="Group variance"
    )
    reading = f"Over {len(mean):,} groups of {' × '.join(check.factors)}, the nearest curve is {names[check.nearest]}."
    reading += " Other covariates and any excess zeros add to these variances."
    return check_page("group-variance", "Group variance against group mean", reading, panels=[panel])


def _smooth(grid: Floats, x: Floats, y: Floats, weights: Floats) -> Floats:
    """Local lines with tricube weights over three quarters of the points, as loess has."""
    fitted = []
    for point in grid:
        distance = np.abs(x - point)
        local = np.sqrt(weights * (1 - np.minimum(distance / (np.quantile(distance, 0.75) + 1e-9), 1) ** 3) ** 3)
        fitted.append(np.linalg.lstsq(np.column_stack([local, local * (x - point)]), local * y, rcond=None)[0][0])
    return np.maximum(fitted, 0)


def _outliers(check: Outliers, residuals: Residuals) -> Exhibit:
    model, private, count = residuals.estimate.model, residuals.private, check.extreme.sum()
    rows, y, fitted = (each[check.positions] for each in (model.rows, model.y, residuals.estimate.moments[0]))
    finding = f"too far out for chance: {'rows' if count > 1 else 'row'} {listed([*map(str, rows[check.extreme])])}"
    if not count:
        finding = f"no row is further out than chance allows among {model.nobs:,}"
    elif count > SHOWN_ROWS or private:
        finding = f"at least {count} {'rows are' if count > 1 else 'row is'} too far out for chance"
    where = "" if private else f", in row {rows[0]}"
    cells = [
        [rows[k], y[k] if y[k] % 1 else int(y[k]), fitted[k], check.pearson[k], float(f"{check.chances[k]:.2g}")]
        for k in np.sort(np.argsort(~check.extreme, kind="stable")[:SHOWN_ROWS])
    ]
    columns = ["Row in the file", response_name(model), "Fitted", "Pearson residual", "Chance of one so far out"]
    return check_page(
        "largest-residuals",
        "Largest residuals",
        f"The largest Pearson residual is {number(check.pearson[0])}{where}; {finding}.",
        "Check these rows against the records. Leave one out only if it is a mistake, or to see whether the "
        "conclusions hold without it.",
        table=None if private else table(columns, cells),
        paragraph="" if private else "Row 1 is the first below the header.",
    )


_EXHIBITS: dict[type[Check], Callable[..., Exhibit]] = PATTERN_EXHIBITS | {
    OffsetSlope: _offset, Deviance: _deviance, Outliers: _outliers, distribution.Dispersion: _dispersion,
    distribution.NegativeCounts: _negative_counts, distribution.Zeros: _zeros, distribution.Rootogram: _rootogram,
    distribution.Uniformity: _quantiles, variance_mean.Variance: _variance,
    variance_mean.GroupVariance: _group_variance,
}  # fmt: skip
