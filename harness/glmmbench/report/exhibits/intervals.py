"""Intervals side by side: Wald, profile and posterior; and with and without the priors."""

from typing import Any

import numpy as np

from glmmbench.analysis.columns import Columns
from glmmbench.analysis.estimate import Estimate, profiled, refit
from glmmbench.analysis.samples import Samples, posterior_column, posterior_intervals
from glmmbench.arrays import Floats
from glmmbench.report.exhibits.layers import (
    MAX_CATEGORIES,
    finding,
    forest,
    named,
    parameter_labels,
    parameter_panels,
    priors_in_words,
    scale_of,
    shown_of,
)
from glmmbench.results.exhibit import Exhibit, table
from glmmbench.run.discovery import DEFAULT_METHOD
from glmmbench.wording import capitalised, interval, is_piece_of_smooth, listed, number

PROFILED_CELLS = 300_000
"""`Estimate.cost`, summed over the parameters that are profiled. Each takes about a dozen refits."""
CLOSE = 0.25
"""In standard errors."""
MOST_DRAWN = 3
MOST_SAMPLERS = 3
RUN_OFF = 10.0
"""A predictor beyond this, in a part of the model that has no finite estimate, has gone to infinity."""


def _lost_ends(profiles: Floats) -> list[str]:
    note = "An empty end is one to which the profile could not be followed."
    return [note] if np.isnan(profiles[:, 1:]).any() else []


def variance_intervals(estimate: Estimate, samples: Samples) -> Exhibit | None:
    """For the SDs, correlations and dispersion. An SD is also given as a variance."""
    model, labels = estimate.model, parameter_labels(estimate.model)
    wanted = np.flatnonzero(~model.is_coefficient)[:MAX_CATEGORIES].tolist()
    if not wanted:
        return None
    chosen, profiles = profiled(estimate, wanted, 3 * PROFILED_CELLS)
    routes = {"Wald": estimate.wald, "profile": profiles}
    for method, fit in list(samples.converged.items())[:MOST_SAMPLERS]:
        routes[f"posterior, {method}"] = posterior_intervals(fit)
    rows: list[list[Any]] = []
    panels = []
    for index in wanted:
        known = {name: values[index] for name, values in routes.items() if not np.isnan(values[index]).all()}
        is_sd = model.parameters[index].role == "sd"
        scale = scale_of(model, index)
        triples = np.array(list(known.values())).reshape(-1, 3)
        rows += [[labels[index], name, *each, *(each**2 if is_sd else [None] * 3)] for name, each in known.items()]
        if index in wanted[:MOST_DRAWN] and known:
            panels.append(forest(list(known), {"": triples}, title=labels[index], y_label=scale))
            if is_sd:
                title = labels[index].replace("sd(", "var(", 1)
                panels.append(
                    forest(list(known), {"": triples**2}, title=title, y_label=scale.replace("SD", "Variance", 1))
                )
    first = wanted[0]
    reading = f"{labels[first]} is {number(estimate.values[first])}"
    if first in estimate.fit.at_boundary:
        reading = f"{labels[first]} is estimated at the limit of its range, where Wald's interval fails"
    ends = {name: values[first, 1:] for name, values in list(routes.items())[:3]}
    if spans := [f"{interval(*pair)} ({name})" for name, pair in ends.items() if not np.isnan(pair).any()]:
        reading += f"; its 95% interval is {listed(spans)}"
    notes = [
        "Wald's interval comes from the standard error. The profile interval holds the values that a likelihood-ratio "
        "test would not reject, and is the better of the two with few groups or near a limit.",
        *shown_of(MOST_DRAWN, len(wanted), "parameters", "the table has the rest"),
        *_lost_ends(profiles[chosen]),
    ]
    if samples.converged:
        notes.append("A posterior is shown as its median and central 95%, under the sampling priors.")
    if len(chosen) < len(wanted):
        notes.append("The data are too large for a profile of every parameter.")
    columns = ["Parameter", "Interval", "Estimate", "Lower 95%", "Upper 95%", "Variance", "Its lower", "Its upper"]
    title = "SDs and variances" if model.layout.blocks else "The dispersion"
    methods = listed([DEFAULT_METHOD, *list(samples.converged)[:MOST_SAMPLERS]])
    content = {"panels": panels, "table": table(columns, rows), "paragraph": " ".join(notes), "method": methods}
    return finding("intervals", "variance-intervals", title, f"{reading}.", folded=True, **content)


def _methods(samples: Samples) -> str:
    return listed([DEFAULT_METHOD, *list(samples.converged)[:1]])


def coefficient_intervals(estimate: Estimate, samples: Samples) -> Exhibit | None:
    """Those with the largest errors on the link scale are profiled first: that is where Wald's interval goes wrong."""
    model, labels = estimate.model, parameter_labels(estimate.model)
    fixed = np.flatnonzero(model.is_coefficient)
    reach = np.concatenate([np.ptp(model.predictors[name].matrix, axis=0) for name in model.layout.fixed])
    doubts = np.nan_to_num(estimate.se[fixed] * np.where(reach > 0, reach, 1), nan=np.inf)
    ranked = fixed[np.argsort(-doubts, kind="stable")].tolist()
    order = [index for index in ranked if not is_piece_of_smooth(model.parameters[index].term)]
    count, (shown, profiles) = len(order), profiled(estimate, order[:MAX_CATEGORIES], PROFILED_CELLS)
    if np.isnan(profiles[:, 1:]).all():
        return None
    routes = {"Wald": estimate.wald, "profile": profiles}
    notes = _lost_ends(profiles[shown])
    if estimate.fit.freedom is not None:
        notes.append("Wald's intervals allow for few groups or rows, and the profile intervals do not.")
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
    reading = (
        f"Wald's and the profile intervals agree to {gaps[worst]:.1g} standard errors, so either will do."
        if close
        else _disagreement(labels[worst], estimate.wald[worst, 1:], profiles[worst, 1:])
    )
    panels = [] if close else parameter_panels(model, labels, routes, shown)
    listing = table(["Term", "Estimate", *ends], rows)
    title = "Coefficients: Wald against profile"
    content = {"panels": panels, "table": listing, "paragraph": " ".join(notes), "method": _methods(samples)}
    return finding("intervals", "coefficient-intervals", title, reading, folded=True, **content)


def _disagreement(label: str, wald: Floats, profile: Floats) -> str:
    ends = ["cannot be found" if np.isnan(each).any() else f"is {interval(*each)}" for each in (profile, wald)]
    return f"They differ most for {label}, where the profile interval {ends[0]} and Wald's {ends[1]}."


def prior_effect(name: str, estimate: Estimate, columns: Columns, samples: Samples) -> Exhibit | None:
    model = estimate.model
    if not model.priors or (plain := refit(model.replace(priors=()))) is None:
        return None
    labels = parameter_labels(model)
    series = {"without the prior": plain.wald, "with the prior": estimate.wald}
    names = ["Parameter", "Without the prior", "SE", "With the prior", "Its SE"]
    cells = [labels, plain.finite_values, plain.se, estimate.finite_values, estimate.se]
    notes = [f"Priors: {listed(priors_in_words(model), 6)}.", "The fits with and without it have Wald's 95% intervals."]
    if any(prior.distribution == "gamma" for prior in model.priors):
        notes.insert(1, "This is gamma(mean, shape): with a huge mean, it is nearly flat and only keeps an SD off 0.")
    notes += shown_of(MAX_CATEGORIES, len(labels), "parameters", "the first")
    if samples.best:
        method, fit = samples.best
        series["full posterior"] = posterior_intervals(fit)
        names += ["Posterior mean", "Posterior SD"]
        cells += [posterior_column(fit, "estimate"), posterior_column(fit, "se")]
        notes.append(f"The full posterior, by {method}, is drawn as its median and central 95%.")
    if np.isnan(plain.finite_values).any():
        notes.append("Where there is no finite estimate, nothing is shown.")
    title = f"The model {named(name)}, with and without its prior"
    reading = " ".join(_run_off(plain, estimate, columns) or [_largest_change(plain, estimate)])
    listing = table(names, list(zip(*cells, strict=True))[:MAX_CATEGORIES])
    panels = parameter_panels(model, labels, series)
    content = {"panels": panels, "table": listing, "paragraph": " ".join(notes), "method": _methods(samples)}
    return finding("intervals", f"priors-of-{name}", title, reading, leading=True, **content)


def _run_off(plain: Estimate, estimate: Estimate, columns: Columns) -> list[str]:
    """Names levels and not coefficients: when a baseline runs off, it takes every coefficient of its factor along."""
    model, sentences = plain.model, []
    for name in model.predictors:
        place, variables = model.layout.fixed[name], model.variables.covariates[name]
        if not np.isnan(plain.finite_values[place]).any():
            continue
        what = {"zi": "logit of a zero", "disp": "log dispersion"}.get(name, f"{model.family.link} of the mean")
        for column in columns.inside:
            if column.name not in variables or column.levels is None:
                continue
            codes = column.values.astype(np.intp)
            for sign, word in ((-1, "minus"), (1, "plus")):
                staying = np.bincount(codes, sign * plain.distribution.predictors[name] < RUN_OFF)
                if levels := [column.levels[level] for level in np.flatnonzero(staying == 0).tolist()]:
                    sentences.append(
                        f"Without the prior, the {what} runs off to {word} infinity for {column.name} "
                        f"{listed(levels, 25)}."
                    )
    lost, left = (
        np.array(parameter_labels(model))[np.isnan(each.finite_values)].tolist() for each in (plain, estimate)
    )
    if lost:
        sentences = sentences or [f"Without the prior, there is no finite estimate of {listed(lost)}."]
        sentences.append(
            f"With it, there is still none of {listed(left)}." if left else "With it, every estimate is finite."
        )
    return sentences


def _largest_change(plain: Estimate, estimate: Estimate) -> str:
    labels = parameter_labels(plain.model)
    shifts = np.nan_to_num(np.abs(estimate.values - plain.values) / estimate.se)
    index = next((index for index in plain.fit.at_boundary if estimate.se[index] > 0), int(np.argmax(shifts)))
    move = f"{labels[index]} from {number(plain.values[index])}"
    if index in plain.fit.at_boundary:
        return f"The prior moves {move}, the limit of its range, to {number(estimate.values[index])}."
    return (
        f"The prior's largest effect is to move {move} (SE {number(plain.se[index])}) to "
        f"{number(estimate.values[index])} (SE {number(estimate.se[index])})."
    )
