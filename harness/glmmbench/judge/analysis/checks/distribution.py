"""Does the response have the spread, the zeros and the shape that the fitted model would give it?"""

import numpy as np
from scipy.special import kolmogorov, ndtri

from glmmbench.arrays import Floats
from glmmbench.judge.analysis.checks.findings import check
from glmmbench.judge.analysis.checks.remedies import is_count, other_spreads, other_zeros
from glmmbench.judge.analysis.checks.residuals import LEVEL, Residuals, simulated_p, simulated_range
from glmmbench.judge.analysis.estimate import response_name
from glmmbench.judge.analysis.layers import layer, table
from glmmbench.judge.analysis.prose import interval, number, p_value
from glmmbench.judge.exhibit import Exhibit, Layer, Panel

# With enough rows any departure is significant, so a check fails only on one that is also this large.
SPREAD_TOLERANCE = 1.1
SHARE_TOLERANCE = 0.02
ROOTOGRAM_BINS = 30


def dispersion_check(residuals: Residuals) -> Exhibit:
    estimate, model = residuals.estimate, residuals.estimate.model
    statistic = estimate.dispersion_statistic
    key, title = "dispersion", "Dispersion"
    stated = f"The dispersion statistic, Pearson's χ² over its {estimate.residual_df:,} degrees of freedom, is "
    stated += number(statistic)
    if model.is_binary:
        return check(key, title, None, f"{stated}; a 0/1 response cannot be overdispersed.")
    if model.family.quasi:
        return check(key, title, None, f"{stated}; the standard errors are multiplied by {number(statistic**0.5)}.")
    if model.family.link == "identity":
        return check(key, title, None, f"{stated}; it is near 1 whatever the data, since the variance is fitted.")

    observed, simulated, ratio = residuals.mean_square, residuals.simulated_mean_squares, residuals.spread_ratio
    by_chance = simulated_p(observed, simulated) > LEVEL
    passed = by_chance or 1 / SPREAD_TOLERANCE < ratio < SPREAD_TOLERANCE
    finding = "in line with" if by_chance else "close to" if passed else "well above" if ratio > 1 else "well below"
    advice = (
        "Standard errors are too small until this is mended. The cause may be, in this order, outliers, missing "
        "covariates or interactions, excess zeros, dependence between rows, curvature or the wrong link, or the family."
        if ratio > 1
        else "The response varies less than the family allows. Look for too many terms, repeated rows, or a cap on the "
        "counts. The standard errors are too large only if the rows are independent: likeness in time or space makes "
        "them too small."
    )
    low, high = simulated_range(simulated)
    rows = [["Pearson's χ² / df", statistic, None, None], ["Mean squared residual, as tested", observed, low, high]]
    return check(
        key,
        title,
        passed,
        f"{stated}: the scatter is {finding} that of data simulated from the fit.",
        advice,
        remedies=other_spreads(model) if ratio > 1 else other_zeros(model, too_many=False),
        table=table(["Statistic", "Data", "Simulated, 0.5%", "Simulated, 99.5%"], rows),
        paragraph="Fitted random effects take up some of the scatter, so a right model's statistic tends to be "
        "under 1. The test uses a draw of the effects, which does not." * bool(estimate.modes),
    )


def zero_counts(residuals: Residuals) -> tuple[int, Floats]:
    return int((residuals.y == 0).sum()), (residuals.simulated == 0).sum(axis=1).astype(float)


def zeros_check(residuals: Residuals) -> Exhibit | None:
    model = residuals.estimate.model
    if model.is_binary or model.family.link == "identity" or (model.family.truncated and model.zi is None):
        return None
    observed, simulated = zero_counts(residuals)
    expected = simulated.mean()
    passed = simulated_p(observed, simulated) > LEVEL or abs(observed - expected) < max(1, 0.05 * expected)
    low, high = simulated_range(simulated)
    finding = f"{'more' if observed > expected else 'fewer'} than the model gives"
    if passed:
        finding = (
            "about as many as the model gives" if low <= observed <= high else f"{finding}, but not by enough to matter"
        )
    heights, edges = np.histogram(simulated, _edges(simulated.min(), simulated.max(), 20))
    layers = [
        layer("bars", x=(edges[:-1] + edges[1:]) / 2, y=heights, label="simulated", muted=True),
        layer("vline", x=observed, label="observed"),
    ]
    return check(
        "zeros",
        "Zeros",
        None if model.family.quasi else passed,
        f"The data have {observed:,} zero{'s' * (observed != 1)}, {finding}; 99% of simulations have "
        f"{interval(low, high) if high > low else number(low)}.{_basis(residuals)}",
        "Zeros may be structural, or the mark of a wider spread than the family's."
        if observed > expected
        else "Zeros may have gone unrecorded, or arise in another way than the other counts.",
        remedies=[*other_zeros(model, observed > expected), *other_spreads(model)],
        panels=[Panel(layers=layers, x_label="Number of zeros", y_label="Simulations")],
    )


def negative_share(residuals: Residuals) -> float:
    """The share of simulated values below 0, if the response is a count; else 0."""
    return float(np.mean(residuals.simulated < 0)) if is_count(residuals.estimate.model) else 0.0


def range_check(residuals: Residuals) -> Exhibit | None:
    share = negative_share(residuals)
    if share == 0:
        return None
    return check(
        "negative-counts",
        "Impossible values",
        share < 0.01,
        f"The response is a count, yet {share:.1%} of the values simulated from this model are negative.",
        "Counts call for a count family.",
        remedies=other_spreads(residuals.estimate.model),
    )


def rootogram_check(residuals: Residuals) -> Exhibit | None:
    if residuals.estimate.model.is_binary:
        return None
    model, y, simulated = residuals.estimate.model, residuals.y, residuals.simulated
    low, high = np.quantile(y, [0.002, 0.99])
    sample = simulated[:20]
    low, high = min(low, np.quantile(sample, 0.002)), max(high, np.quantile(sample, 0.99))
    whole = bool(np.all(y == np.round(y)))
    edges = _edges(low, high, ROOTOGRAM_BINS) if whole else np.linspace(low, high + 1e-12, ROOTOGRAM_BINS + 1)
    width, count = edges[1] - edges[0], len(edges) - 1

    def frequencies(values: Floats) -> Floats:
        return np.bincount(np.clip((values - edges[0]) / width, 0, count - 1).astype(np.intp), minlength=count).astype(
            float
        )

    observed, replicated = frequencies(y), np.array([frequencies(values) for values in simulated])
    roots, centres = np.sqrt(replicated), (edges[:-1] + edges[1:]) / 2
    distances = ((np.vstack([np.sqrt(observed), roots]) - roots.mean(axis=0)) ** 2).sum(axis=1)
    gaps = observed - replicated.mean(axis=0)
    passed = simulated_p(distances[0], distances[1:], False) > LEVEL or np.abs(gaps).sum() / 2 < SHARE_TOLERANCE * len(
        y
    )
    worst = int(np.argmax(np.abs(np.sqrt(observed) - roots.mean(axis=0))))
    first, last = edges[worst] + whole / 2, edges[worst + 1] - whole / 2
    place = (
        f"{number(first)} or more" if worst == count - 1 else number(first) if first == last else interval(first, last)
    )
    lower, upper = np.quantile(roots, [0.025, 0.975], axis=0)
    layers: list[Layer] = [
        layer("bars", x=centres, y=np.sqrt(observed), label="observed", muted=True),
        layer("band", x=centres, lower=lower, upper=upper, label="simulated, with 95% range"),
        layer("line", x=centres, y=np.sqrt(replicated.mean(axis=0)), label="simulated, with 95% range"),
    ]
    reading = (
        "Each value occurs about as often as in the simulations."
        if passed
        else f"The frequencies differ from the simulations', most at {place}: {observed[worst]:,.0f} rows against "
        f"{number(replicated[:, worst].mean())}."
    )
    return check(
        "rootogram",
        "Rootogram",
        None if model.family.quasi else passed,
        reading + _basis(residuals),
        "The family gives the response another shape than it has, so its predictions of single rows are off.",
        remedies=[*other_spreads(model), *other_zeros(model, gaps[0] > 0)],
        panels=[
            Panel(layers=layers, x_label=f"{response_name(model)} (the end bars take the tails)", y_label="√ rows")
        ],
    )


def quantile_check(residuals: Residuals) -> Exhibit:
    """Kolmogorov and Smirnov's test, which errs towards passing where parameters have been fitted."""
    model, ordered = residuals.estimate.model, np.sort(residuals.uniform)
    count = len(ordered)
    expected = (np.arange(count) + 0.5) / count
    distance = np.abs(ordered - expected).max() + 0.5 / count
    p = float(kolmogorov(distance * (count**0.5 + 0.12 + 0.11 / count**0.5)))
    passed = p > LEVEL or distance < SHARE_TOLERANCE
    spread = "spread" if p > LEVEL else "spread nearly" if passed else "not spread"
    shown = np.unique(np.searchsorted(ndtri(expected), np.linspace(-3, 3, 90)).clip(0, count - 1))
    points = layer("points", x=ndtri(expected[shown]), y=np.sort(residuals.normal)[shown])
    return check(
        "quantile-residuals",
        "Quantile residuals",
        None if model.family.quasi else passed,
        f"The rows' ranks among their own simulations are {spread} evenly "
        f"(Kolmogorov–Smirnov distance {distance:.2g}, {p_value(p)}).{_basis(residuals)}",
        "The family gives the response another shape than it has, so the standard errors may be off either way.",
        remedies=other_spreads(model),
        panels=[Panel(layers=[layer("diagonal", muted=True), points], x_label="Normal quantile", y_label="Residual")],
    )


def _edges(low: float, high: float, most: int) -> Floats:
    """Equal bins, each of which holds the same number of whole values."""
    low, high = np.floor(low), np.ceil(high)
    width = np.ceil((high - low + 1) / most)
    return low - 0.5 + width * np.arange(np.ceil((high - low + 1) / width) + 1)


def _basis(residuals: Residuals) -> str:
    quasi = " A quasi-likelihood has no distribution: this is one with its variance."
    return quasi * residuals.estimate.model.family.quasi + residuals.sample_note
