"""A power study's findings: the curve, the size beside it, and what was assumed."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmmbench.arrays import Floats
from glmmbench.contract.fit import Z_95, plain_json
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.distribution import Distribution
from glmmbench.model.model import Model
from glmmbench.results.exhibit import Exhibit, Layer, Panel, Table, layer, table
from glmmbench.studies.performance import Figure, is_above
from glmmbench.studies.performance_exhibits import percent, span, study_exhibit
from glmmbench.studies.power.curve import Needed, Point, interpolated, sizes_to_try
from glmmbench.wording import capitalised, listed, number

Curves = Mapping[str, Sequence[Point]]
"""By the effects that tell them apart. A single one has no label."""

_FEW_FAILURES = 0.01
_SHOWN_ROWS = 30


class Findings(NamedTuple):
    model: Model
    """At the design's own size."""
    layout: pd.DataFrame | None
    term: str
    unit: str
    alpha: float
    target: float
    curves: Curves
    needed: Mapping[str, Needed]
    truths: Mapping[str, Floats]


def summary_table(curves: Curves) -> Table:
    """summary.csv."""
    columns = ["scenario", "n", "rows", "replicates", "power", "power_mcse", "test_size", "test_size_mcse", "failures"]
    rows = [
        [label, *own[:3], *own.power, *own.size, own.failures] for label, points in curves.items() for own in points
    ]
    return Table(columns=columns, rows=plain_json(rows))


def power_exhibits(found: Findings) -> list[Exhibit]:
    rows = [
        [
            label.replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}"),
            own.n,
            None if found.unit == "rows" else own.rows,
            percent(own.power),
            percent(own.size),
            own.failures or None,
        ]
        for label, points in found.curves.items()
        for own in points
    ]
    columns = ["Effects", capitalised(found.unit), "Rows", "Power", "Size (false positives)", "Fits with no test"]
    answer = " ".join(_needed_reading(found, label) for label in found.curves)
    return [
        study_exhibit("power", "Power", answer, panels=[_power_panel(found)]),
        study_exhibit("size", "Size", _size_reading(found), panels=[_size_panel(found)]),
        study_exhibit("table", "Each sample size", _failure_reading(found), table=table(columns, rows)),
        _assumptions(found),
        *([] if found.layout is None else [_first_rows(found.layout)]),
    ]


def _needed_reading(found: Findings, label: str) -> str:
    (n, lower, upper), points, goal = found.needed[label], found.curves[label], f"{100 * found.target:g}% power"
    if n is None:
        last = points[-1]
        said = f"{goal} is not reached: with {last.n:,} {found.unit}, the most tried, it is {percent(last.power)}."
    elif n == points[0].n:
        said = f"{n:,} {found.unit}, the fewest tried, already give {goal}: {percent(points[0].power)}."
    else:
        reach = f"{lower:,} to {upper:,}" if upper else f"{lower:,} to over {points[-1].n:,}"
        said = f"{n:,} {found.unit} are needed for {goal}"
        said += "." if lower == upper else f" ({reach}, within Monte Carlo error)."
        if sizes_to_try(points, found.target, found.alpha):
            said += " That is read between sizes far apart: try some nearer to it."
    return f"With {label}, {said}" if label else said


def _size_reading(found: Findings) -> str:
    points, level = [own for each in found.curves.values() for own in each], f"{100 * found.alpha:g}%"
    said = f"Where {found.term} has no effect, its test rejects in {span([own.size for own in points])} of data sets"
    high = sorted({own.n for own in points if is_above(own.size, own.replicates, found.alpha, len(points))})
    if not high:
        return f"{said}, which is not above {level} beyond Monte Carlo error."
    sizes = listed([f"{n:,}" for n in high])
    return f"{said}. That is above {level} with {sizes} {found.unit}, so the power there is overstated."


def _failure_reading(found: Findings) -> str:
    worst = max((own for each in found.curves.values() for own in each), key=lambda own: own.failures)
    if (rate := worst.failures / (2 * worst.replicates)) < _FEW_FAILURES:
        return ""
    return (
        f"With {worst.n:,} {found.unit}, {rate:.0%} of the fits gave no test, and count as finding nothing. "
        f"The first: {worst.first_failure}"
    )


def _with_bars(points: Sequence[Point], figure: Callable[[Point], Figure], label: str) -> Layer:
    values, errors = 100 * np.array([figure(point) for point in points]).T
    lower, upper = (values - Z_95 * errors).clip(0, 100), (values + Z_95 * errors).clip(0, 100)
    return layer("intervals", label=label, x=[point.n for point in points], y=values, lower=lower, upper=upper)


def _power_panel(found: Findings) -> Panel:
    layers = [layer("hline", y=100 * found.target)]
    for label, points in found.curves.items():
        sizes = np.union1d(np.linspace(points[0].n, points[-1].n, 60), [point.n for point in points]).tolist()
        layers.append(layer("line", label=label or "power", x=sizes, y=100 * np.array(interpolated(points, sizes))))
        layers.append(_with_bars(points, lambda point: point.power, label or "power"))
        if (n := found.needed[label].n) and len(found.curves) == 1:
            layers.append(layer("vline", x=n))
    for points in found.curves.values():
        layers.append(_with_bars(points, lambda point: point.size, "no effect").model_copy(update={"muted": True}))
    return Panel(layers=layers, x_label=capitalised(found.unit), y_label=f"Tests that find {found.term} (%)")


def _size_panel(found: Findings) -> Panel:
    bars = [_with_bars(points, lambda point: point.size, label) for label, points in found.curves.items()]
    layers = [layer("hline", y=100 * found.alpha), *bars]
    return Panel(layers=layers, x_label=capitalised(found.unit), y_label="False positives (%)")


def _first_rows(layout: pd.DataFrame) -> Exhibit:
    shown = table(layout.columns.tolist(), layout.head(_SHOWN_ROWS).itertuples(index=False))
    title = f"The design: {len(shown.rows)} of its {len(layout):,} rows"
    return study_exhibit("design", title, "", table=shown, folded=True)


def _assumptions(found: Findings) -> Exhibit:
    model, rows = found.model, []
    for index, parameter in enumerate(model.parameters):
        part = model.predictors.get(parameter.predictor)
        ratio = part.link.ratio if part and parameter.predictor != "disp" else ""
        for value in dict.fromkeys(float(values[index]) for values in found.truths.values()):
            meaning = ""
            if ratio and parameter.role == "coefficient" and parameter.term != INTERCEPT and abs(value) < 100:
                meaning = f"{ratio} {number(math.exp(value))}"
            elif ratio and parameter.role == "sd" and value < 100:
                ends = " to ".join(number(math.exp(sign * Z_95 * value)) for sign in (-1, 1))
                meaning = f"{ratio} {ends} in 95% of groups"
            rows.append([parameter.label, value, meaning])
    means = np.concatenate([Distribution.of(model, values).moments()[0] for values in found.truths.values()])
    typical = " in a typical group" if model.layout.blocks else ""
    extremes = " to ".join(dict.fromkeys([number(means.min()), number(means.max())]))
    reading = f"The expected response of a row{typical} is {extremes}."
    shown = table(["Parameter", "True value", "Meaning"], rows)
    return study_exhibit("assumed", "What was assumed", reading, table=shown)
