"""Turns arrays into an exhibit's layers and tables, small enough to store."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glmmbench.arrays import Floats
from glmmbench.judge.exhibit import Layer, Panel, Table, Values
from glmmbench.model.model import Model

DIGITS = 4
MAX_POINTS = 200
MAX_CATEGORIES = 60
DENSITY_POINTS = 36
MOST_SINGLE_PANELS = 8


def rounded(values: ArrayLike, digits: int = DIGITS) -> Values:
    """So many significant digits, and more where the values differ only further down, as years or latitudes do."""
    numbers = np.atleast_1d(np.asarray(values, dtype=float))
    finite = numbers[np.isfinite(numbers)]
    if finite.size and np.ptp(finite) > 0:
        digits += max(0, int(math.log10(np.abs(finite).max() / np.ptp(finite))))
    return [float(f"{number:.{digits}g}") if math.isfinite(number) else None for number in numbers.tolist()]


def layer(
    kind: Literal["points", "line", "band", "bars", "intervals", "hline", "vline", "diagonal"],
    digits: int = DIGITS,
    **fields: Any,
) -> Layer:
    """A Layer from arrays or single numbers. A line keeps one more digit of x, or a steep one would be jagged."""
    stored: dict[str, Any] = {
        name: value if isinstance(value, str | bool) else rounded(value, digits + (kind == "line" and name == "x"))
        for name, value in fields.items()
    }
    return Layer(kind=kind, **stored)


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    """A column without any value is left out."""
    cells = [[_cell(value) for value in row] for row in rows]
    used = [index for index in range(len(columns)) if any(row[index] not in (None, "") for row in cells)]
    return Table(columns=[columns[index] for index in used], rows=[[row[index] for index in used] for row in cells])


def _cell(value: Any) -> str | int | float | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int | np.integer):
        return int(value)
    if not math.isfinite(value):
        return None if math.isnan(value) else "∞" if value > 0 else "−∞"
    # Log-likelihoods and AICs are read by their differences, so large numbers keep two decimals.
    return round(float(value), 2) if 100 <= abs(value) < 1e12 else rounded(value)[0]


def thinned(*axes: Floats, limit: int = MAX_POINTS) -> NDArray[np.intp]:
    """The indices of about `limit` points: a random choice, and the extremes on each axis."""
    count = len(axes[0])
    if count <= limit:
        return np.arange(count)
    edge = max(1, limit // 50)
    ends = [np.argpartition(side * axis, edge)[:edge] for axis in axes for side in (1, -1)]
    chosen = np.random.default_rng(0).choice(count, limit - edge * len(ends), replace=False)
    return np.unique(np.concatenate([chosen, *ends]))


def scatter(x: Floats, y: Floats, label: str) -> Layer:
    kept = thinned(x, y)
    label = f"a sample of the {label}" if len(kept) < len(x) else label
    return layer("points", x=x[kept], y=y[kept], muted=True, digits=3, label=label)


def jittered(positions: Floats) -> Floats:
    """Category positions, spread out so that their points don't hide each other."""
    return (positions + np.random.default_rng(0).uniform(-0.25, 0.25, len(positions))).round(2)


def quantile_bins(x: Floats, most: int, least_rows: int = 10) -> NDArray[np.intp]:
    """Each value's bin, 0, 1, ...; bins hold about equally many values, and equal values share one."""
    count = max(1, min(most, len(x) // least_rows))
    edges = np.unique(np.quantile(x, np.arange(1, count) / count))
    bins = np.searchsorted(edges, x, side="left")
    return (np.cumsum(np.bincount(bins) > 0) - 1)[bins]


def group_means(codes: NDArray[np.integer], values: Floats, groups: int = 0) -> Floats:
    """NaN for a group without rows."""
    sizes = np.bincount(codes, minlength=groups)
    return np.bincount(codes, values, minlength=groups) / np.where(sizes > 0, sizes, np.nan)


def dodged(positions: ArrayLike, index: int, count: int) -> Floats:
    """Category positions, moved aside for the `index`-th of `count` series."""
    return np.asarray(positions) + (index - (count - 1) / 2) * min(0.2, 0.7 / count)


def forest(names: Sequence[str], series: Mapping[str, ArrayLike], guide: float | None = None, **fields: Any) -> Panel:
    """A forest plot. Each series holds one (estimate, lower, upper) for each name."""
    layers = [] if guide is None else [layer("hline", y=guide, muted=True)]
    for index, (label, triples) in enumerate(series.items()):
        estimate, lower, upper = np.asarray(triples, dtype=float).reshape(-1, 3).T
        x = dodged(np.arange(len(names)), index, len(series))
        layers.append(layer("intervals", x=x, y=estimate, lower=lower, upper=upper, label=label))
    return Panel(layers=layers, categories=list(names), flip=True, **fields)


def parameter_panels(
    model: Model, labels: Sequence[str], series: Mapping[str, Floats], shown: Sequence[int] | None = None
) -> list[Panel]:
    """Series of parameters by (estimate, lower, upper): a panel for each parameter, or one for a component of many."""
    shown = (range(len(labels)) if shown is None else shown)[:MAX_CATEGORIES]
    sizes = Counter(model.parameters[index].component for index in shown)
    groups: dict[object, list[int]] = {}
    for index in shown:
        component = model.parameters[index].component
        groups.setdefault(component if sizes[component] > MOST_SINGLE_PANELS else index, []).append(index)
    panels = []
    for group in groups.values():
        guide = 0.0 if group[0] < model.layout.zi.stop else None
        if len(group) > 1:
            panels.append(
                forest([labels[k] for k in group], {name: each[group] for name, each in series.items()}, guide)
            )
            continue
        layers = [] if guide is None else [layer("hline", y=guide, muted=True)]
        for place, (name, each) in enumerate(series.items()):
            estimate, lower, upper = each[group[0]]
            layers.append(layer("intervals", x=place, y=estimate, lower=lower, upper=upper, label=name))
        panels.append(Panel(layers=layers, title=labels[group[0]], categories=list(series), flip=True))
    return panels


def density(draws: Floats, label: str) -> Layer:
    """A Gaussian kernel estimate, reflected at the ends so that it does not sag at a limit such as an SD of 0."""
    from scipy.ndimage import gaussian_filter1d

    low, first, third, high = np.quantile(draws, [0.001, 0.25, 0.75, 0.999])
    if not high > low:
        return layer("vline", x=low, label=label)
    # A chain's draws are worth fewer independent ones, and 1,000 is what a converged chain is sure to have.
    bandwidth = 1.06 * min(draws.std(), (third - first) / 1.34) * min(draws.size, 1000) ** -0.2
    heights, edges = np.histogram(draws, DENSITY_POINTS, (low, high), density=True)
    smooth = gaussian_filter1d(heights, max(bandwidth / (edges[1] - edges[0]), 0.8), mode="reflect")
    return layer("line", x=(edges[:-1] + edges[1:]) / 2, y=smooth, label=label, digits=3)
