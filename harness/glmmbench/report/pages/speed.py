"""What each method cost."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import Any, Literal

from glmmbench.judge.verdicts.record import ESTIMATE_LIMIT
from glmmbench.report.pages.blocks import Block, Cell, Grid, Row, decimal_cell, method_cell, number_cell, time_cell
from glmmbench.report.plot.parts import Plot, Series
from glmmbench.report.results import ModelResults, Result
from glmmbench.report.text import duration, rate
from glmmbench.results.exhibit import Layer, Panel

_SMALLEST_ERROR = 1e-4
ERROR_FOOTNOTE = (
    "An optimiser's error is the largest distance of an estimate from the referee's optimum, in standard errors; the "
    f"dashed line is at {ESTIMATE_LIMIT:g}. A sampler's is that of a posterior mean from the other samplers', in "
    f"posterior SDs. Errors under {_SMALLEST_ERROR:g} are drawn there, and fits that are not ranked have open markers."
)


def timing_plot(model: ModelResults) -> Block:
    results = model.by_speed()
    panels = [
        _dot_plot(results, lambda result: result.record.timings.warm or [result.seconds], title="Warm fit"),
        _dot_plot(results, lambda result: [result.record.timings.setup], title="Set-up: import and compilation"),
    ]
    return Block(
        "timing",
        "Time by method",
        panels=[panel for panel in panels if panel.layers],
        footnote="Log axes. The median and range of the warm fits, standard errors included; a fit too slow to repeat "
        "shows its first. Only fits that agree or approximate are ranked: the others come last, with open markers.",
    )


def timing_table(model: ModelResults) -> Block:
    results = model.by_speed()
    rows = []
    for place, result in enumerate(results, start=1):
        timings = result.record.timings
        ratio = result.seconds / results[0].seconds if result.ranked and result.seconds and results[0].seconds else None
        times = (timings.seconds, timings.spread, timings.first, timings.setup, timings.cpu)
        cells = [
            method_cell(result.name),
            number_cell(place) if result.ranked else Cell("not ranked"),
            number_cell(ratio, 2),
            *map(time_cell, times),
            number_cell(len(timings.warm)),
            decimal_cell(timings.peak_memory_mb, 0),
        ]
        rows.append(Row(cells))
    columns = ["Method", "Rank", "× fastest", "Warm fit", "Spread", "First fit", "Set-up", "CPU", "Repeats", "Peak MB"]
    return Block(
        "times",
        "Times and memory",
        grids=[Grid(columns, rows)],
        footnote="Spread is the median absolute deviation. Peak memory includes the interpreter and its libraries. "
        "The CSV has times in seconds.",
        folded=True,
    )


def error_plot(model: ModelResults) -> Block:
    """Samplers get a panel of their own where there are enough of both kinds."""
    kinds = {
        title: [result for result in model.answered if result.record.sampled == sampled]
        for title, sampled in (("Optimisers", False), ("Samplers", True))
    }
    if len(model.answered) < 7 or min(map(len, kinds.values())) < 2:
        kinds = {"": model.answered}
    panels = [error_panel(title, results) for title, results in kinds.items()]
    return Block("error", "Error against time", panels=[*filter(None, panels)], footnote=ERROR_FOOTNOTE)


def error_panel(title: str, results: list[Result], few_names: bool = False) -> Panel | None:
    """With `few_names`, only the fastest ranked fit and those that are not ranked are named beside their points."""
    scored = [
        (result, max(result.verdict.error, _SMALLEST_ERROR))
        for result in results
        if result.verdict and result.verdict.error is not None and result.seconds
    ]
    if len(scored) < 2:
        return None
    fastest = min((result.seconds or 0 for result, _ in scored if result.ranked), default=0)
    layers: list[Layer] = []
    for result, error in scored:
        named = not (few_names and result.ranked) or result.seconds == fastest
        layers.append(_method_series(result, "points", x=[result.seconds], y=[error], caption=result.name * named))
    if not all(result.record.sampled for result, _ in scored):
        layers.append(Layer(kind="hline", y=[ESTIMATE_LIMIT]))
    errors = [error for _, error in scored]
    return Plot(
        layers=layers,
        title=title,
        x_label="Time of a warm fit",
        y_label="Largest error, in SEs",
        x_log=True,
        y_log=True,
        x_seconds=True,
        tall=True,
        window=(min(0.01, *errors), max(1.0, *errors)),
    )


def efficiency_plot(model: ModelResults) -> Block:
    samplers = [result for result in model.answered if result.record.timings.ess_per_second]
    samplers.sort(key=lambda result: (not result.ranked, -(result.record.timings.ess_per_second or 0)))
    panel = _dot_plot(samplers, lambda result: [result.record.timings.ess_per_second], rate)
    return Block(
        "ess-per-second",
        "Effective draws per second",
        panels=[panel] if len(samplers) > 1 else [],
        footnote="Log axis. The smallest bulk ESS of any parameter, over the whole time of the fit, warm-up included.",
    )


def _dot_plot(
    results: list[Result],
    measure: Callable[[Result], Sequence[float | None]],
    written: Callable[[float], str] = duration,
    **fields: Any,
) -> Plot:
    """Each method's median and range on a log axis, with the median written out."""
    layers: list[Layer] = []
    ends: list[float] = []
    for place, result in enumerate(results):
        if values := [value for value in measure(result) if value]:
            middle, span = median(values), {"lower": [min(values)], "upper": [max(values)]}
            layers.append(_method_series(result, "intervals", x=[place], y=[middle], caption=written(middle), **span))
            ends += values
    low, high = min(ends, default=1), max(ends, default=1)
    return Plot(
        layers=layers,
        categories=[result.label for result in results],
        flip=True,
        y_log=True,
        y_seconds=written is duration,
        window=(low, high * max(high / low, 10) ** 0.15),  # room for the last caption
        **fields,
    )


def _method_series(result: Result, kind: Literal["points", "intervals"], **fields: Any) -> Series:
    return Series(kind=kind, label=result.name, hollow=not result.ranked, in_legend=kind == "points", **fields)
