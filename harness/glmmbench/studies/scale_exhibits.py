"""A scaling study's findings: time and memory against size, with each method's exponent."""

from collections.abc import Callable, Sequence

import numpy as np

from glmmbench.contract.fit import CONVERGED, plain_json
from glmmbench.results.exhibit import Exhibit, Layer, Panel, Table
from glmmbench.results.records import ANSWERED, Timings
from glmmbench.studies.store import StudyLine
from glmmbench.wording import capitalised, listed, number

# Fixed costs hide the growth at small sizes, so an exponent is fitted to this many of the largest.
_FITTED_SIZES = 3
# Any first fit adds about 2 MB, whatever its size.
_LEAST_MEGABYTES = 3.0


class Measurement(StudyLine):
    """One line of sizes.jsonl."""

    size: int
    rows: int
    loglik: float | None = None
    timings: Timings = Timings()

    @property
    def out_of_memory(self) -> bool:
        return self.status == "failed" and ("memory limit" in self.note or "MemoryError" in self.note)

    @property
    def ending(self) -> str:
        """Why the method went no further; empty if it did."""
        if self.status in ANSWERED:
            return ""
        reasons = {"timeout": "time limit", "failed": "memory limit" if self.out_of_memory else "failed"}
        return reasons.get(self.status, self.status)


def exponent(sizes: Sequence[float], costs: Sequence[float]) -> float | None:
    """The slope on log axes, over the largest sizes."""
    if len(sizes) < 2:
        return None
    return float(np.polyfit(np.log(sizes[-_FITTED_SIZES:]), np.log(costs[-_FITTED_SIZES:]), 1)[0])


def scale_exhibits(lines: Sequence[Measurement], unit: str) -> list[Exhibit]:
    load = ", under shared load" if any(line.shared_load for line in lines) else ""
    return [
        _growth("time", f"Time of a warm fit (s{load})", "s", lines, unit, lambda timings: timings.seconds),
        _growth("memory", "Memory that the fit adds (MB)", "MB", lines, unit, _added_memory),
        _sizes_table(lines, unit, load),
    ]


def _added_memory(timings: Timings) -> float | None:
    return timings.added_memory_mb if (timings.added_memory_mb or 0) >= _LEAST_MEGABYTES else None


def _growth(
    key: str, label: str, measure: str, lines: Sequence[Measurement], unit: str, cost: Callable[[Timings], float | None]
) -> Exhibit:
    layers, sentences, rows = [], [], []
    for method in dict.fromkeys(line.method for line in lines):
        own = [line for line in lines if line.method == method]
        points = {line.size: value for line in own if line.status in CONVERGED and (value := cost(line.timings))}
        sizes, costs = list(points), list(points.values())
        slope, end = exponent(sizes, costs), next((line for line in own if line.ending), None)
        facts = [f"slope {slope:.2f}"] if slope is not None else []
        facts += [f"{end.ending} at {end.size:,}"] if end else []
        name = f"{method}: {'; '.join(facts)}" if facts else method
        layers += [Layer(kind=kind, label=name, x=[*sizes], y=[*costs]) for kind in ("line", "points")]
        clauses = [f"takes {number(costs[-1])} {measure} at {sizes[-1]:,} {unit}"] if points else []
        clauses += [f"grows as size to the power {slope:.2f}"] if slope is not None else []
        clauses += [f"is dropped from {end.size:,} on ({end.ending})"] if end and key == "time" else []
        sentences += [f"{method} {listed(clauses)}."] if clauses else []
        rows.append(
            [method, None if slope is None else round(slope, 2), max(sizes, default=None), end.note if end else ""]
        )
    panel = Panel(layers=layers, x_label=capitalised(unit), y_label=label, x_log=True, y_log=True)
    return Exhibit(
        key=key,
        section="study",
        title=f"{key.capitalize()} against size",
        reading=" ".join(sentences) or f"No fit gave a {key} that can be plotted.",
        panels=[panel] if any(layer.x for layer in layers) else [],
        table=Table(columns=["Method", "Exponent", "Largest size", "Why it was dropped"], rows=plain_json(rows)),
        paragraph=f"Each exponent is the slope over the method's {_FITTED_SIZES} largest sizes in the plot.",
    )


def _sizes_table(lines: Sequence[Measurement], unit: str, load: str) -> Exhibit:
    def rounded(value: float | None) -> float | None:
        return None if value is None else float(f"{value:.3g}")

    rows = [
        [
            *(line.size, line.rows, line.method, line.ending or line.status.replace("_", " ")),
            *map(rounded, (line.timings.seconds, line.timings.added_memory_mb, line.timings.peak_memory_mb)),
            "" if line.loglik is None else f"{line.loglik:,.3f}".replace("-", "−"),
        ]
        for line in sorted(lines, key=lambda line: line.size)
    ]
    columns = [f"Size ({unit})", "Rows", "Method", "Status", f"Time (s{load})", "Added MB", "Peak MB", "Log-lik."]
    return Exhibit(key="sizes", section="study", title="Every fit", table=Table(columns=columns, rows=plain_json(rows)))


def summary_table(lines: Sequence[Measurement]) -> Table:
    """summary.csv."""
    own = ["method", "size", "rows", "status", "loglik", "shared_load"]
    timed = ["seconds", "cpu", "added_memory_mb", "peak_memory_mb"]
    rows = [
        [*(getattr(line, name) for name in own), *(getattr(line.timings, name) for name in timed)] for line in lines
    ]
    return Table(columns=own + timed, rows=plain_json(rows))
