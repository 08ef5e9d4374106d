"""What each method cost."""

from collections.abc import Callable, Sequence
from statistics import median

from glmmbench.judge.exhibit import Layer, Panel
from glmmbench.judge.verdicts.record import ESTIMATE_LIMIT
from glmmbench.report.blocks import Block, Cell, Grid, Row, decimal_cell, method_cell, number_cell, time_cell
from glmmbench.report.plots import Plot, Series
from glmmbench.report.results import ModelResults, Result

_SMALLEST_ERROR = 1e-4
ERROR_FOOTNOTE = (
    "An optimiser's error is the largest distance of an estimate from the referee's optimum, in standard errors; the "
    f"dashed line is at {ESTIMATE_LIMIT:g}. A sampler's is that of a posterior mean from the other samplers', in "
    f"posterior SDs. Errors under {_SMALLEST_ERROR:g} are drawn there, and fits that are not ranked have open markers."
)


def timing_plot(model: ModelResults) -> Block:
    results = model.by_speed()
    panels = [
        _dot_plot("Warm fit", results, lambda result: result.record.timings.warm or [result.seconds]),
        _dot_plot("Set-up: import and compilation", results, lambda result: [result.record.timings.setup]),
    ]
    return Block(
        "timing",
        "Time by method",
        panels=[panel for panel in panels if panel.layers],
        footnote="The median and range of the warm fits, standard errors included; a fit too slow to repeat shows its "
        "first. Only fits that agree or approximate are ranked: the others come last, with open markers.",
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
    panels = [
        error_panel(title, [result for result in model.answered if result.sampled == sampled])
        for title, sampled in (("Optimisers", False), ("Samplers", True))
    ]
    return Block("error", "Error against time", panels=[*filter(None, panels)], footnote=ERROR_FOOTNOTE)


def error_panel(title: str, results: list[Result]) -> Panel | None:
    scored = [
        (result, max(result.verdict.error, _SMALLEST_ERROR))
        for result in results
        if result.verdict and result.verdict.error is not None and result.seconds
    ]
    if not scored:
        return None
    layers: list[Layer] = [
        Series(kind="points", x=[result.seconds], y=[error], label=result.name, hollow=not result.ranked, named=True)
        for result, error in scored
    ]
    if not all(result.sampled for result, _ in scored):
        layers.append(Layer(kind="hline", y=[ESTIMATE_LIMIT]))
    return Plot(
        layers=layers,
        title=title,
        x_label="Warm fit",
        y_label="Largest error",
        x_log=True,
        y_log=True,
        x_seconds=True,
        tall=True,
        window=(_SMALLEST_ERROR, max(1.0, *(error for _, error in scored))),
    )


def efficiency_plot(model: ModelResults) -> Block:
    samplers = [result for result in model.answered if result.record.timings.ess_per_second]
    samplers.sort(key=lambda result: (not result.ranked, -(result.record.timings.ess_per_second or 0)))
    panel = _dot_plot("", samplers, lambda result: [result.record.timings.ess_per_second])
    panel.y_seconds, panel.y_label = False, "Effective draws per second (log scale)"
    return Block(
        "ess-per-second",
        "Effective draws per second",
        panels=[panel] if len(samplers) > 1 else [],
        footnote="The smallest bulk ESS of any parameter, over the whole time of the fit, warm-up included.",
    )


def _dot_plot(title: str, results: list[Result], measure: Callable[[Result], Sequence[float | None]]) -> Plot:
    layers: list[Layer] = []
    for place, result in enumerate(results):
        if values := [value for value in measure(result) if value]:
            ends = {"y": [median(values)], "lower": [min(values)], "upper": [max(values)]}
            look = {"label": result.name, "hollow": not result.ranked, "in_legend": False}
            layers.append(Series.model_validate({"kind": "intervals", "x": [place], **ends, **look}))
    names = [result.label for result in results]
    return Plot(
        layers=layers, title=title, categories=names, flip=True, y_log=True, y_seconds=True, y_label="Time (log scale)"
    )
