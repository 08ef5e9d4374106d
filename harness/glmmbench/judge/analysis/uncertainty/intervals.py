"""Wald, profile-likelihood and posterior intervals side by side."""

from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.inference.intervals import profile_intervals
from glmmbench.judge.analysis.estimate import Estimate, parameter_labels
from glmmbench.judge.analysis.layers import MAX_CATEGORIES, forest, parameter_panels, table
from glmmbench.judge.analysis.prose import capitalised, interval, number
from glmmbench.judge.analysis.samples import Samples, posterior_intervals
from glmmbench.judge.exhibit import Exhibit
from glmmbench.wording import listed

PROFILED_CELLS = 300_000
"""`Estimate.cost`, summed over the parameters that are profiled. Each takes about a dozen refits."""
CLOSE = 0.25
"""In standard errors."""
MOST_DRAWN = 3
MOST_SAMPLERS = 3


def _profiles(estimate: Estimate, wanted: list[int], budget: float) -> tuple[list[int], Floats]:
    """The first of `wanted` that the budget allows, and parameters by (estimate, lower, upper), NaN for the rest."""
    chosen = sorted(wanted[: int(budget // estimate.cost)])
    found = np.full((len(estimate.values), 3), np.nan)
    if chosen:
        found[chosen] = np.column_stack([estimate.finite_values[chosen], profile_intervals(estimate.fit, chosen)])
    return chosen, found


def _lost_ends(profiles: Floats) -> list[str]:
    return ["An empty end is one to which the profile could not be followed."] * bool(np.isnan(profiles[:, 1:]).any())


def variance_intervals(estimate: Estimate, samples: Samples) -> Exhibit | None:
    """For the SDs, correlations and dispersion. An SD is also given as a variance."""
    model, labels = estimate.model, parameter_labels(estimate.model)
    wanted = list(range(model.layout.zi.stop, len(labels)))[:MAX_CATEGORIES]
    if not wanted:
        return None
    profiled, profiles = _profiles(estimate, wanted, 3 * PROFILED_CELLS)
    routes = {"Wald": estimate.wald, "profile": profiles}
    for method, fit in list(samples.converged.items())[:MOST_SAMPLERS]:
        routes[f"posterior, {method}"] = posterior_intervals(fit)
    rows: list[list[Any]] = []
    panels = []
    for index in wanted:
        known = {name: values[index] for name, values in routes.items() if not np.isnan(values[index]).all()}
        is_sd = model.parameters[index].term.startswith("sd(")
        triples = np.array(list(known.values())).reshape(-1, 3)
        rows += [[labels[index], name, *each, *(each**2 if is_sd else [None] * 3)] for name, each in known.items()]
        if index in wanted[:MOST_DRAWN] and known:
            panels.append(forest(list(known), {"": triples}, title=labels[index], y_label="SD" * is_sd))
            if is_sd:
                title = labels[index].replace("sd(", "var(", 1)
                panels.append(forest(list(known), {"": triples**2}, title=title, y_label="Variance"))
    first = wanted[0]
    reading = f"{labels[first]} is {number(estimate.values[first])}"
    if first in estimate.fit.at_boundary:
        reading = f"{labels[first]} is estimated at the limit of its range, where Wald's interval fails"
    ends = {name: values[first, 1:] for name, values in list(routes.items())[:3]}
    if spans := [f"{interval(*pair)} ({name})" for name, pair in ends.items() if not np.isnan(pair).any()]:
        reading += f"; its 95% interval is {listed(spans)}"
    notes = [
        "Wald's interval is symmetric on the log scale, or atanh for a correlation. The profile holds the values "
        "that a likelihood-ratio test would not reject, and is the better of the two with few groups or near a limit.",
        *_lost_ends(profiles[profiled]),
    ]
    if samples.converged:
        notes.append("A posterior is shown as its median and central 95%, under the sampling priors.")
    if len(profiled) < len(wanted):
        notes.append("The data are too large for a profile of every parameter.")
    columns = ["Parameter", "Interval", "Estimate", "Lower 95%", "Upper 95%", "Variance", "Its lower", "Its upper"]
    return Exhibit(
        key="variance-intervals",
        section="intervals",
        title="SDs and variances" if model.layout.blocks else "The dispersion",
        reading=f"{reading}.",
        panels=panels,
        table=table(columns, rows),
        paragraph=" ".join(notes),
    )


def coefficient_intervals(estimate: Estimate, samples: Samples) -> Exhibit | None:
    """Those with the largest errors on the link scale are profiled first: that is where Wald's interval goes wrong."""
    model, labels, count = estimate.model, parameter_labels(estimate.model), estimate.model.layout.zi.stop
    reach = np.concatenate([np.ptp(part.matrix, axis=0) for part in model.predictors])
    order = np.argsort(-np.nan_to_num(estimate.se[:count] * np.where(reach > 0, reach, 1), nan=np.inf), kind="stable")
    shown, profiles = _profiles(estimate, order[:MAX_CATEGORIES].tolist(), PROFILED_CELLS)
    if np.isnan(profiles[:, 1:]).all():
        return None
    routes = {"Wald": estimate.wald, "profile": profiles}
    notes = _lost_ends(profiles[shown])
    if samples.best:
        routes["posterior"] = posterior_intervals(samples.best[1])
        notes.append(f"The posterior is that of {samples.best[0]}, as its median and central 95%.")
    if len(shown) < count:
        notes.append(f"Of {count:,} coefficients, only the least certain are profiled.")
    gaps = np.nan_to_num(np.abs(profiles - estimate.wald)[:, 1:].max(axis=1) / estimate.se, nan=np.inf)
    worst = max(shown, key=lambda index: gaps[index])
    close = bool(gaps[worst] < CLOSE)
    rows = [
        [labels[k], estimate.finite_values[k], *(end for each in routes.values() for end in each[k, 1:])] for k in shown
    ]
    ends = [f"{capitalised(name)} {end}" for name in routes for end in ("lower", "upper")]
    return Exhibit(
        key="coefficient-intervals",
        section="intervals",
        title="Coefficients: Wald against profile",
        reading=f"Wald's and the profile intervals agree to {gaps[worst]:.1g} standard errors, so either will do."
        if close
        else _disagreement(labels[worst], estimate.wald[worst, 1:], profiles[worst, 1:]),
        panels=[] if close else parameter_panels(model, labels, routes, shown),
        table=table(["Term", "Estimate", *ends], rows),
        paragraph=" ".join(notes),
    )


def _disagreement(label: str, wald: Floats, profile: Floats) -> str:
    stated = "Wald's does not exist" if np.isnan(wald).any() else f"Wald's is {interval(*wald)}"
    if np.isnan(profile).any():
        return f"Trust neither interval for {label}: its profile could not be followed to both ends, and {stated}."
    return f"Report the profile intervals: for {label} it is {interval(*profile)}, where {stated}."
