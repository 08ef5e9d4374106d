"""A simulation's findings, as tables and as plots against the nominal level."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from scipy.special import bdtr, bdtrc, stdtrit

from glmmbench.contract.fit import Z_95, plain_json
from glmmbench.results.exhibit import Exhibit, Layer, Panel, table
from glmmbench.studies.performance import Accuracy, Figure, Performance
from glmmbench.wording import listed, number

LEVEL = 0.95
# The chance that a reading names a fault where there is none, over all the figures that it looks at.
_FALSE_ALARM_RATE = 0.01
_MOST_PANELS, _MOST_ROWS = 24, 600


class _Row(NamedTuple):
    fitter: str
    result: Performance
    own: Accuracy

    @property
    def place(self) -> str:
        return f"{self.own.label}{f' at {self.result.scenario}' if self.result.scenario else ''}"


def performance_exhibits(results: Sequence[Performance]) -> list[Exhibit]:
    rows = [_Row(_fitter(result, results), result, own) for result in results for own in result.accuracies]
    tested = [row for row in rows if row.own.power.value >= 0]
    known = [row for row in rows if math.isfinite(row.own.truth)]
    true_nulls = [row for row in tested if row.own.truth == 0]
    exhibits = [_outcomes(results)]
    if known:
        coverage = _panels(known, lambda own: own.coverage, "Coverage of 95% intervals", LEVEL, is_share=True)
        bias = _panels(known, _bias_in_spreads, "Bias over the SD of the estimates", 0.0)
        exhibits += [
            _exhibit("coverage", "Interval coverage", _coverage_reading(known), panels=coverage),
            _exhibit("bias", "Bias", _bias_reading(known), panels=bias),
        ]
    if tested:
        power = _panels(tested, lambda own: own.power, "Share of intervals that leave out 0", 1 - LEVEL, is_share=True)
        exhibits.append(_exhibit("power", "Power", _power_reading(tested, true_nulls), panels=power))
    return [*exhibits, _accuracy_table(rows)]


def _exhibit(key: str, title: str, reading: str, **content: Any) -> Exhibit:
    return Exhibit(key=key, section="study", title=title, reading=reading, **content)


def _fitter(result: Performance, results: Sequence[Performance]) -> str:
    return (
        result.method if result.model == results[0].model == results[-1].model else f"{result.model} by {result.method}"
    )


def _outcomes(results: Sequence[Performance]) -> Exhibit:
    failed, fits = sum(result.failures.total() for result in results), sum(result.replicates for result in results)
    shared = any(result.shared_load for result in results)
    reading = f"All {fits:,} fits converged."
    if failed:
        reading = f"{failed:,} of {fits:,} fits gave no answer. They count as misses in coverage and power."
    rows = [
        [
            *(result.scenario, _fitter(result, results), result.replicates),
            *(_percent(result.failure), _percent(result.boundary)),
            None if result.seconds is None else float(f"{1000 * result.seconds:.3g}"),
            ", ".join(f"{count:,} {status.replace('_', ' ')}" for status, count in result.failures.items()),
            result.first_failure,
        ]
        for result in results[:_MOST_ROWS]
    ]
    time = f"Median time (ms{', under shared load' if shared else ''})"
    columns = ["Grid point", "Fitted", "Replicates", "Failed", "On a boundary", time, "Failures", "The first"]
    return _exhibit("outcomes", "Failures and boundaries", reading, table=table(columns, rows))


def _accuracy_table(rows: Sequence[_Row]) -> Exhibit:
    order = {label: place for place, label in enumerate(dict.fromkeys(row.place for row in rows))}
    cells = [
        [
            *(result.scenario, own.label, fitter, float(f"{own.truth:.4g}")),
            *(_with_error(own.mean), _with_error(own.bias), _with_error(own.rmse)),
            *(_percent(own.coverage), _percent(own.power)),
            *(result.replicates - count or None for count in (own.estimates, own.intervals)),
        ]
        for fitter, result, own in sorted(rows, key=lambda row: order[row.place])[:_MOST_ROWS]
    ]
    columns = ["Grid point", "Parameter", "Fitted", "Truth", "Mean", "Bias", "RMSE", "Coverage", "Power"]
    paragraph = (
        "Mean, bias and RMSE are over the replicates that gave a finite estimate. Coverage and power are over all "
        "replicates, and a fit with no interval, as at a boundary, is a miss. summary.csv has every figure."
    )
    shown = table([*columns, "No estimate", "No interval"], cells)
    return _exhibit("accuracy", "Each parameter", "", table=shown, paragraph=paragraph)


def _panels(
    rows: Sequence[_Row], figure: Callable[[Accuracy], Figure], label: str, nominal: float, is_share: bool = False
) -> list[Panel]:
    """The parameters down the side; on a grid, a panel for each parameter with the grid's points down the side."""
    on_grid = bool(rows[0].result.scenario)
    groups: dict[str, dict[str, dict[str, Figure]]] = {}
    for fitter, result, own in rows:
        title, category = (own.label, result.scenario) if on_grid else ("", own.label)
        groups.setdefault(title, {}).setdefault(fitter, {})[category] = figure(own)
    limits = (0.0, 1.0) if is_share else (-math.inf, math.inf)
    panels = []
    for title, series in list(groups.items())[:_MOST_PANELS]:
        categories = list(dict.fromkeys(category for figures in series.values() for category in figures))
        layers = [Layer(kind="hline", y=[nominal]), *_series(series, categories, *limits)]
        panels.append(Panel(title=title, layers=layers, y_label=label, categories=categories, flip=True))
    return panels


def _series(series: dict[str, dict[str, Figure]], categories: list[str], low: float, high: float) -> Iterator[Layer]:
    places = {category: place for place, category in enumerate(categories)}
    for position, (fitter, figures) in enumerate(series.items()):
        shift = 0.6 * ((position + 0.5) / len(series) - 0.5)
        yield Layer(
            kind="intervals",
            label=fitter,
            x=[places[category] + shift for category in figures],
            y=plain_json([value for value, _ in figures.values()]),
            lower=plain_json([max(value - Z_95 * error, low) for value, error in figures.values()]),
            upper=plain_json([min(value + Z_95 * error, high) for value, error in figures.values()]),
        )


def _bias_in_spreads(own: Accuracy) -> Figure:
    if not own.bias.error > 0:
        return Figure()
    ratio = own.bias.value / (own.bias.error * math.sqrt(own.estimates))
    return Figure(ratio, math.sqrt((1 + ratio**2 / 2) / own.estimates))


def _coverage_reading(rows: Sequence[_Row]) -> str:
    def is_low(row: _Row) -> bool:
        replicates = row.result.replicates
        return bool(bdtr(round(row.own.coverage.value * replicates), replicates, LEVEL) < _FALSE_ALARM_RATE / len(rows))

    def fault(row: _Row) -> str:
        missing = 1 - row.own.intervals / row.result.replicates
        cause = f" ({missing:.0%} of its fits gave no interval)" if missing >= 0.01 else ""
        return f"under-covers, at worst {row.place} with {_percent(row.own.coverage)}{cause}"

    low = sorted(filter(is_low, rows), key=lambda row: row.own.coverage.value)
    return _by_fitter(rows, low, fault, "No coverage is below 95% beyond Monte Carlo error")


def _bias_reading(rows: Sequence[_Row]) -> str:
    def is_biased(row: _Row) -> bool:
        allowed = -stdtrit(row.own.estimates - 1, _FALSE_ALARM_RATE / (2 * len(rows)))
        return bool(abs(row.own.bias.value) > allowed * row.own.bias.error > 0)

    biased = sorted(filter(is_biased, rows), key=lambda row: -abs(_bias_in_spreads(row.own).value))
    return _by_fitter(
        rows,
        biased,
        lambda row: (
            f"is biased, at worst in {row.place} by {_with_error(row.own.bias)} (truth {number(row.own.truth)})"
        ),
        "No bias is beyond Monte Carlo error",
    )


def _power_reading(rows: Sequence[_Row], true_nulls: Sequence[_Row]) -> str:
    def is_high(row: _Row) -> bool:
        rejected = round(row.own.power.value * row.result.replicates)
        return bool(bdtrc(rejected - 1, row.result.replicates, 1 - LEVEL) < _FALSE_ALARM_RATE / len(true_nulls))

    sentences = []
    if powers := [row.own.power.value for row in rows if row.own.truth != 0]:
        least, most = f"{min(powers):.0%}", f"{max(powers):.0%}"
        sentences.append(f"Power is {least}." if least == most else f"Power runs from {least} to {most}.")
    if true_nulls:
        sentences.append(
            _by_fitter(
                true_nulls,
                sorted(filter(is_high, true_nulls), key=lambda row: -row.own.power.value),
                lambda row: f"finds effects that are not there, at worst {row.place} in {_percent(row.own.power)}",
                "No true 0 is rejected more than 5% of the time, beyond Monte Carlo error",
            )
        )
    return " ".join(sentences)


def _by_fitter(rows: Sequence[_Row], faults: Sequence[_Row], fault: Callable[[_Row], str], all_clear: str) -> str:
    """A sentence on each fitter's worst fault, which comes first in `faults`, and one on the fitters without any."""
    worst = {row.fitter: row for row in reversed(faults)}
    fitters = list(dict.fromkeys(row.fitter for row in rows))
    sentences = [f"{fitter} {fault(worst[fitter])}." for fitter in fitters if fitter in worst]
    if clear := [fitter for fitter in fitters if fitter not in worst]:
        sentences.append(f"{all_clear}{f' for {listed(clear)}' if worst else ''}.")
    return " ".join(sentences)


def _percent(figure: Figure) -> str:
    return (
        ""
        if math.isnan(figure.value)
        else f"{figure.value:.1%}\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{100 * figure.error:.1f}"
    )


def _with_error(figure: Figure) -> str:
    """To two digits of the error."""
    value, error = figure
    if not 1e-8 < error < 1e6:
        return "" if math.isnan(value) else number(value)
    decimals = max(0, 1 - math.floor(math.log10(error)))
    return (
        f"{round(value, decimals) + 0:.{decimals}f}\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{error:.{decimals}f}".replace(
            "-", "−"
        )
    )
