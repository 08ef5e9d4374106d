"""Wald, profile-likelihood and posterior intervals side by side."""

from typing import Any

import numpy as np

from glmmbench.engine.intervals import profile_intervals
from glmmbench.judge.analysis.estimate import Estimate, parameter_labels
from glmmbench.judge.analysis.layers import MAX_CATEGORIES, forest, parameter_panels, table
from glmmbench.judge.analysis.prose import capitalised, interval, listed, number
from glmmbench.judge.analysis.samples import Samples, posterior_intervals
from glmmbench.judge.exhibit import Exhibit
from glmmbench.model.parts import Floats

PROFILED_CELLS = 300_000
"""`Estimate.cost`, summed over the parameters that are profiled. Each takes about a dozen refits."""
MOST_DRAWN = 3
MOST_SAMPLERS = 3


def _profiles(estimate: Estimate, wanted: list[int], budget: float) -> Floats:
    """Parameters by (estimate, lower, upper); NaN for those not profiled."""
    model = estimate.model
    chosen = wanted[: int(budget // estimate.cost)]
    found = np.full((len(model.parameters), 3), np.nan)
    if chosen:
        found[chosen] = np.column_stack([estimate.finite_values[chosen], profile_intervals(estimate.fit, chosen)])
    return found


def variance_intervals(estimate: Estimate, samples: Samples) -> Exhibit | None:
    """For the SDs, correlations and dispersion. An SD is also given as a variance."""
    model, labels = estimate.model, parameter_labels(estimate.model)
    wanted = list(range(model.layout.zi.stop, len(labels)))[:MAX_CATEGORIES]
    if not wanted:
        return None
    routes = {"Wald": estimate.wald, "profile": _profiles(estimate, wanted, 3 * PROFILED_CELLS)}
    for method, fit in list(samples.converged.items())[:MOST_SAMPLERS]:
        routes[f"posterior, {method}"] = posterior_intervals(fit)
    rows: list[list[Any]] = []
    panels = []
    for index in wanted:
        known = {name: values[index] for name, values in routes.items() if not np.isnan(values[index]).all()}
        is_sd = model.parameters[index].term.startswith("sd(")
        triples = np.array(list(known.values())).reshape(-1, 3)
        for name, triple in known.items():
            rows.append([labels[index], name, *triple, *(triple**2 if is_sd else [None] * 3)])
        if index in wanted[:MOST_DRAWN] and known:
            panels.append(forest(list(known), {"": triples}, title=labels[index], y_label="SD" * is_sd))
            if is_sd:
                title = labels[index].replace("sd(", "var(", 1)
                panels.append(forest(list(known), {"": triples**2}, title=title, y_label="Variance"))
    first = wanted[0]
    spans = [
        f"{interval(*values[first, 1:])} ({name})"
        for name, values in list(routes.items())[:3]
        if not np.isnan(values[first, 1:]).any()
    ]
    where = (
        "is estimated at the limit of its range, where Wald's interval fails"
        if first in estimate.fit.at_boundary
        else ""
    )
    reading = f"{labels[first]} {where or f'is {number(estimate.values[first])}'}"
    notes = [
        "Wald's interval is symmetric on the log scale, or atanh for a correlation. The profile holds the values "
        "that a likelihood-ratio test would not reject, and is the better of the two with few groups or near a limit."
    ]
    notes += ["A posterior is shown as its median and central 95%, under the sampling priors."] * bool(
        samples.converged
    )
    notes += ["The data are too large for a profile of every parameter."] * bool(
        np.isnan(routes["profile"][wanted]).all(axis=1).any()
    )
    return Exhibit(
        key="variance-intervals",
        section="intervals",
        title="SDs and variances" if model.layout.blocks else "The dispersion",
        reading=f"{reading}{f'; 95% intervals are {listed(spans)}' * bool(spans)}.",
        panels=panels,
        table=table(
            ["Parameter", "Interval", "Estimate", "95% from", "to", "Variance", "Variance from", "Variance to"], rows
        ),
        paragraph=" ".join(notes),
    )


def coefficient_intervals(estimate: Estimate, samples: Samples) -> Exhibit | None:
    """Those with the largest errors on the link scale are profiled first: that is where Wald's interval goes wrong."""
    model, labels = estimate.model, parameter_labels(estimate.model)
    fixed = np.arange(model.layout.zi.stop)
    reach = np.concatenate([np.ptp(part.matrix, axis=0) for part in (model.cond, model.zi) if part])
    order = np.argsort(-np.nan_to_num(estimate.se[fixed] * np.where(reach > 0, reach, 1), nan=np.inf), kind="stable")
    profile = _profiles(estimate, order[:MAX_CATEGORIES].tolist(), PROFILED_CELLS)
    shown = [int(index) for index in fixed if not np.isnan(profile[index]).all()]
    if not shown:
        return None
    routes = {"Wald": estimate.wald, "profile": profile}
    if samples.best:
        routes["posterior"] = posterior_intervals(samples.best[1])
    gaps = np.abs(profile - estimate.wald)[:, 1:].max(axis=1) / estimate.se
    worst = max(shown, key=lambda index: np.nan_to_num(gaps[index], nan=np.inf))
    close = bool(gaps[worst] < 0.25)
    reading = (
        f"The ends of Wald's and the profile intervals agree to {gaps[worst]:.1g} standard errors, so either will do."
    )
    if not close:
        wald = (
            "Wald's does not exist"
            if np.isnan(estimate.se[worst])
            else f"Wald's is {interval(*estimate.wald[worst, 1:])}"
        )
        reading = (
            f"Report the profile intervals: for {labels[worst]} it is {interval(*profile[worst, 1:])}, where {wald}."
        )
    ends = [f"{capitalised(name)} {end}" for name in routes for end in ("from", "to")]
    rows = [
        [labels[k], estimate.finite_values[k], *(end for each in routes.values() for end in each[k, 1:])] for k in shown
    ]
    notes = [f"The posterior is that of {samples.best[0]}, as its median and central 95%."] if samples.best else []
    notes += [f"Of {len(fixed):,} coefficients, the {len(shown)} least certain are profiled."] * (
        len(shown) < len(fixed)
    )
    return Exhibit(
        key="coefficient-intervals",
        section="intervals",
        title="Coefficients: Wald against profile",
        reading=reading,
        panels=[] if close else parameter_panels(model, labels, routes, shown),
        table=table(["Term", "Estimate", *ends], rows),
        paragraph=" ".join(notes),
    )
