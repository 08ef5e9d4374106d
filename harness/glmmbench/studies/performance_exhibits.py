"""A simulation's findings, as tables and as plots against the nominal level."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from scipy.special import bdtr, stdtrit

from glmmbench.contract.fit import Z_95, plain_json
from glmmbench.formula.columns import INTERCEPT
from glmmbench.results.exhibit import Exhibit, Layer, Panel, table
from glmmbench.studies.performance import FALSE_ALARM_RATE, Accuracy, Figure, Performance, is_above
from glmmbench.wording import listed, number

LEVEL = 0.95
_MOST_PANELS, _MOST_ROWS, _MOST_SENTENCES = 24, 600, 6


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
    exhibits = [_outcomes(results)]
    if known:
        coverage = _panels(known, lambda own: own.coverage, "Coverage of 95% intervals", LEVEL, is_share=True)
        bias = _panels(known, _bias_in_spreads, "Bias over the SD of the estimates", 0.0)
        exhibits += [
            study_exhibit("coverage", "Interval coverage", _coverage_reading(known), panels=coverage),
            study_exhibit("bias", "Bias", _bias_reading(known), panels=bias),
        ]
    if tested:
        power = _panels(tested, lambda own: own.power, "Share of intervals that leave out 0", 1 - LEVEL, is_share=True)
        exhibits.append(study_exhibit("power", "Power", _power_reading(tested), panels=power))
    if sized := [row for row in tested if row.own.size.value >= 0]:
        size = _panels(sized, lambda own: own.size, "Share that leave out a true 0", 1 - LEVEL, is_share=True)
        exhibits.append(study_exhibit("size", "Size", "", panels=size))
    return [*exhibits, _accuracy_table(rows)]


def study_exhibit(key: str, title: str, reading: str, **content: Any) -> Exhibit:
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
            *(percent(result.failure), percent(result.boundary)),
            None if result.seconds is None else float(f"{1000 * result.seconds:.3g}"),
            ", ".join(f"{count:,} {status.replace('_', ' ')}" for status, count in result.failures.items()),
            result.first_failure,
        ]
        for result in results[:_MOST_ROWS]
    ]
    time = f"Median time (ms{', under shared load' if shared else ''})"
    columns = ["Grid point", "Fitted", "Replicates", "Failed", "On a boundary", time, "Failures", "The first"]
    return study_exhibit("outcomes", "Failures and boundaries", reading, table=table(columns, rows))


def _accuracy_table(rows: Sequence[_Row]) -> Exhibit:
    order = {label: place for place, label in enumerate(dict.fromkeys(row.place for row in rows))}
    cells = [
        [
            *(result.scenario, own.label, fitter, float(f"{own.truth:.4g}")),
            *(_with_error(own.mean), _with_error(own.bias), _with_error(own.rmse)),
            *(percent(own.coverage), percent(own.power), percent(own.size)),
            *(result.replicates - count or None for count in (own.estimates, own.intervals)),
        ]
        for fitter, result, own in sorted(rows, key=lambda row: order[row.place])[:_MOST_ROWS]
    ]
    columns = ["Grid point", "Parameter", "Fitted", "Truth", "Mean", "Bias", "RMSE", "Coverage", "Power", "Size"]
    paragraph = (
        "Mean, bias and RMSE are over the replicates that gave a finite estimate. Coverage and power are over all "
        "replicates, and a fit with no interval, as at a boundary, is a miss. Size is the power where that "
        "coefficient is 0. summary.csv has every figure."
    )
    shown = table([*columns, "No estimate", "No interval"], cells)
    return study_exhibit("accuracy", "Each parameter", "", table=shown, paragraph=paragraph)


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
        return bool(bdtr(round(row.own.coverage.value * replicates), replicates, LEVEL) < FALSE_ALARM_RATE / len(rows))

    def fault(row: _Row) -> str:
        missing = 1 - row.own.intervals / row.result.replicates
        cause = f" ({missing:.0%} of its fits gave no interval)" if missing >= 0.01 else ""
        return f"under-covers, at worst {row.place} with {percent(row.own.coverage)}{cause}"

    low = sorted(filter(is_low, rows), key=lambda row: row.own.coverage.value)
    return _by_fitter(rows, low, fault, "No coverage is below 95% beyond Monte Carlo error")


def _bias_reading(rows: Sequence[_Row]) -> str:
    def is_biased(row: _Row) -> bool:
        allowed = -stdtrit(row.own.estimates - 1, FALSE_ALARM_RATE / (2 * len(rows)))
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


def _power_reading(rows: Sequence[_Row]) -> str:
    """Power stands beside the size of the same coefficient's test, and no size is claimed for any other."""
    sized = [row for row in rows if row.own.size.value >= 0]
    sentences = []
    for label in list(dict.fromkeys(row.own.label for row in sized if row.own.truth != 0))[:_MOST_SENTENCES]:
        own = [row.own for row in sized if row.own.label == label]
        powers, sizes = [each.power for each in own if each.truth != 0], [each.size for each in own]
        sentences.append(f"{label} has a power of {span(powers)}, and a size of {span(sizes)} where it is 0.")
    if sized:
        high = [row for row in sized if is_above(row.own.size, row.result.replicates, 1 - LEVEL, len(sized))]
        labels = list(dict.fromkeys(row.own.label for row in sized))
        sentences.append(
            _by_fitter(
                sized,
                sorted(high, key=lambda row: -row.own.size.value),
                lambda row: f"finds effects that are not there, at worst {row.place} in {percent(row.own.size)}",
                f"The size of the test of {listed(labels)} is not above 5% beyond Monte Carlo error",
            )
        )
    effects = [row for row in rows if row.own.parameter.role == "coefficient" and row.own.parameter.term != INTERCEPT]
    if unsized := list(dict.fromkeys(row.own.label for row in effects if not row.own.size.value >= 0)):
        sentences.append(
            f"Size was not measured for {listed(unsized)}, so the power shown for that may come from a test that "
            "rejects too often. --test TERM measures it."
        )
    return " ".join(sentences)


def span(shares: Sequence[Figure]) -> str:
    least, most = min(shares), max(shares)
    return percent(least) if least.value == most.value else f"{least.value:.1%} to {most.value:.1%}"


def _by_fitter(rows: Sequence[_Row], faults: Sequence[_Row], fault: Callable[[_Row], str], all_clear: str) -> str:
    """A sentence on each fitter's worst fault, which comes first in `faults`, and one on the fitters without any."""
    worst = {row.fitter: row for row in reversed(faults)}
    fitters = list(dict.fromkeys(row.fitter for row in rows))
    sentences = [f"{fitter} {fault(worst[fitter])}." for fitter in fitters if fitter in worst]
    if clear := [fitter for fitter in fitters if fitter not in worst]:
        sentences.append(f"{all_clear}{f' for {listed(clear)}' if worst else ''}.")
    return " ".join(sentences)


def percent(figure: Figure) -> str:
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
