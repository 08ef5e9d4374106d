"""Whether two posterior summaries differ by more than their Monte Carlo errors allow."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from glmmbench.arrays import Floats
from glmmbench.judge.verdicts.record import FALSE_ALARM_RATE
from glmmbench.judge.verdicts.wording import figure, parameter_phrase

# Monte Carlo errors are themselves estimates, about as rough as an SD from this many values.
_DEGREES_OF_FREEDOM = 30
# In posterior SDs: what rounding and a grid leave between two exact posteriors.
_NEGLIGIBLE = 0.01


class Contrast(NamedTuple):
    error: float
    """The largest difference of means, in posterior SDs."""
    term: str
    sd_ratio: float
    fault: str
    """Empty if there is none. Otherwise the start of a clause, to be ended by the name of the other side."""


def allowed_errors(comparisons: int) -> float:
    """How many Monte Carlo errors a difference may reach, by Bonferroni's bound."""
    return float(-stdtrit(_DEGREES_OF_FREEDOM, FALSE_ALARM_RATE / (2 * comparisons)))


def monte_carlo_errors(rows: Sequence[Mapping[str, Any]]) -> tuple[Floats, Floats, Floats, Floats]:
    """The means, the SDs, and the Monte Carlo error of each. An exact posterior has none."""
    mean, sd, mean_error, sd_error = (
        np.array([row.get(name) for row in rows], dtype=float) for name in ("estimate", "se", "mcse", "mcse_sd")
    )
    return mean, sd, np.nan_to_num(mean_error), np.nan_to_num(np.where(np.isnan(sd_error), mean_error, sd_error))


def contrast(own: Sequence[Mapping[str, Any]], other: Sequence[Mapping[str, Any]], pairs: int = 1) -> Contrast:
    """Compares the rows that both have. `pairs` is how many such contrasts share the chance of a false alarm."""
    theirs = {(row["component"], row["term"]): row for row in other}
    keys = {key: row for row in own if (key := (row["component"], row["term"])) in theirs}
    names = [parameter_phrase(*key) for key in keys]
    mean, sd, mean_error, sd_error = monte_carlo_errors(list(keys.values()))
    other_mean, other_sd, other_mean_error, other_sd_error = monte_carlo_errors([theirs[key] for key in keys])

    allowed, scale = allowed_errors(2 * len(keys) * pairs), np.fmax(sd, other_sd)
    distance = np.abs(mean - other_mean)
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = np.nan_to_num(distance / (allowed * np.hypot(mean_error, other_mean_error) + _NEGLIGIBLE * scale))
        sd_excess = np.abs(sd - other_sd) / (allowed * np.hypot(sd_error, other_sd_error) + _NEGLIGIBLE * scale)
        errors, ratios, sd_excess = np.nan_to_num(distance / other_sd), sd / other_sd, np.nan_to_num(sd_excess)
    worst, sd_worst, fault = int(np.argmax(excess if excess.max() > 1 else errors)), int(np.argmax(sd_excess)), ""
    if excess[worst] > 1:
        fault = f"its mean of {names[worst]} lies {figure(errors[worst])} posterior SDs from"
    elif sd_excess[sd_worst] > 1:
        fault = f"its SD of {names[sd_worst]} is {figure(ratios[sd_worst])} times"
    return Contrast(float(errors[worst]), names[worst], float(ratios[sd_worst]), fault)
