"""How well a method did over a simulation's replicates, with Monte Carlo errors."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from glmmbench.arrays import Floats
from glmmbench.contract.fit import CONVERGED, plain_json
from glmmbench.model.model import Model
from glmmbench.model.parameters import Parameter
from glmmbench.results.exhibit import Table
from glmmbench.studies.work.replicates import Replicate

# The chance that a reading names a fault where there is none, over all the figures that it looks at.
FALSE_ALARM_RATE = 0.01


class Figure(NamedTuple):
    value: float = math.nan
    error: float = math.nan
    """Its Monte Carlo standard error."""


class Accuracy(NamedTuple):
    """Of one parameter. Coverage and power are shares of all replicates, so a fit without an interval is a miss."""

    parameter: Parameter
    truth: float
    estimates: int
    """The replicates that gave a finite estimate. Mean, bias and RMSE are over these."""
    intervals: int
    mean: Figure
    bias: Figure
    rmse: Figure
    coverage: Figure
    coverage_given_interval: Figure
    power: Figure
    """How often the interval leaves out 0."""
    size: Figure
    """How often it does so where the truth is 0."""

    @property
    def label(self) -> str:
        return self.parameter.label


class Performance(NamedTuple):
    scenario: str
    model: str
    method: str
    replicates: int
    failure: Figure
    """Crashed, timed out, declined or did not converge."""
    boundary: Figure
    failures: Counter[str]
    first_failure: str
    seconds: float | None
    shared_load: bool
    accuracies: list[Accuracy]

    @classmethod
    def of(
        cls, scenario: str, name: str, method: str, model: Model, truth: Floats, lines: Sequence[Replicate]
    ) -> "Performance":
        failed = [line for line in lines if line.status not in CONVERGED]
        # At a boundary these have run off to infinity, and their number is only where the method gave up.
        endless = {index for index, parameter in enumerate(model.parameters) if parameter.role == "coefficient"}
        if model.family.plain_limit == math.inf and model.layout.dispersion is not None:
            endless.add(model.layout.dispersion)
        numbers = np.full((len(lines), 3, len(truth)), np.nan)
        for own, line in zip(numbers, lines, strict=True):
            if line.status in CONVERGED and line.estimate:
                own[:] = np.array([line.estimate, line.lower, line.upper], dtype=float)
                own[0, [index for index in line.at_boundary if index in endless]] = np.nan
        times = [line.seconds for line in lines if line.seconds is not None]
        return cls(
            scenario,
            name,
            method,
            len(lines),
            share(np.array([line.status not in CONVERGED for line in lines])),
            share(np.array([line.status == "boundary" for line in lines])),
            Counter(line.status for line in failed),
            next((f"Replicate {line.replicate}: {line.note}" for line in failed if line.note), ""),
            median(times) if times else None,
            any(line.shared_load for line in lines),
            [
                accuracy(parameter, float(truth[index]), *numbers[:, :, index].T)
                for index, parameter in enumerate(model.parameters)
            ],
        )

    def with_sizes(self, under_null: Mapping[Parameter, "Performance"]) -> "Performance":
        """From the same model and method's performance where each of these coefficients is 0."""
        accuracies = [
            own._replace(size=under_null[own.parameter].accuracies[place].size) if own.parameter in under_null else own
            for place, own in enumerate(self.accuracies)
        ]
        return self._replace(accuracies=accuracies)


def accuracy(parameter: Parameter, truth: float, estimates: Floats, lower: Floats, upper: Floats) -> Accuracy:
    """From a value for each replicate, NaN where it gave none."""
    finite, has_interval = estimates[np.isfinite(estimates)], ~np.isnan(lower + upper)
    covers = (lower <= truth) & (truth <= upper)
    squares = _mean((finite - truth) ** 2)
    rmse = math.sqrt(squares.value)
    is_known = math.isfinite(truth)
    rejected = share((lower > 0) | (upper < 0)) if parameter.support.lower < 0 else Figure()
    return Accuracy(
        parameter,
        truth,
        len(finite),
        int(has_interval.sum()),
        _mean(finite),
        _mean(finite - truth),
        Figure(rmse, squares.error / (2 * rmse) if rmse else 0.0),
        share(covers) if is_known else Figure(),
        share(covers[has_interval]) if is_known else Figure(),
        rejected,
        rejected if truth == 0 else Figure(),
    )


def share(happened: NDArray[np.bool_]) -> Figure:
    if not len(happened):
        return Figure()
    rate = float(happened.mean())
    return Figure(rate, math.sqrt(rate * (1 - rate) / len(happened)))


def is_above(figure: Figure, trials: int, rate: float, looks: int) -> bool:
    """Whether a share exceeds this rate beyond Monte Carlo error, allowing for so many looks."""
    return bool(bdtrc(round(figure.value * trials) - 1, trials, rate) < FALSE_ALARM_RATE / looks)


def _mean(values: Floats) -> Figure:
    if len(values) < 2:
        return Figure(float(values[0])) if len(values) else Figure()
    return Figure(float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values)))


def summary_table(results: Sequence[Performance]) -> Table:
    """summary.csv."""
    figures = [*Accuracy._fields[4:-1], "failure_rate", "boundary_rate", "test_size"]
    columns = ["scenario", "model", "method", "component", "term", "truth", "replicates", "estimates", "intervals"]
    rows = [
        [
            *(result.scenario, result.model, result.method, *own.parameter),
            *(own.truth, result.replicates, own.estimates, own.intervals),
            *(number for figure in (*own[4:-1], result.failure, result.boundary, own.size) for number in figure),
        ]
        for result in results
        for own in result.accuracies
    ]
    return Table(columns=columns + [name + end for name in figures for end in ("", "_mcse")], rows=plain_json(rows))
