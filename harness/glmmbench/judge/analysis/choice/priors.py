"""What a model's priors do to its estimates."""

import numpy as np

from glmmbench.judge.analysis.columns import Columns
from glmmbench.judge.analysis.estimate import Estimate, parameter_labels, priors_in_words, refit
from glmmbench.judge.analysis.layers import MAX_CATEGORIES, parameter_panels, table
from glmmbench.judge.analysis.prose import number
from glmmbench.judge.analysis.samples import Samples, posterior_column, posterior_intervals
from glmmbench.judge.exhibit import Exhibit
from glmmbench.wording import listed

RUN_OFF = 10.0
"""A predictor beyond this, in a part of the model that has no finite estimate, has gone to infinity."""


def prior_effect(name: str, estimate: Estimate, columns: Columns, samples: Samples) -> Exhibit | None:
    model = estimate.model
    if not model.priors or (plain := refit(model.replace(priors=()))) is None:
        return None
    labels = parameter_labels(model)
    series = {"without the prior": plain.wald, "with the prior": estimate.wald}
    names = ["Parameter", "Without the prior", "SE", "With the prior", "Its SE"]
    cells = [labels, plain.finite_values, plain.se, estimate.finite_values, estimate.se]
    notes = [f"Priors: {listed(priors_in_words(model), 6)}.", "Fits are posterior modes, with 95% Wald intervals."]
    if samples.best:
        method, fit = samples.best
        series["full posterior"] = posterior_intervals(fit)
        names += ["Posterior mean", "Posterior SD"]
        cells += [posterior_column(fit, "estimate"), posterior_column(fit, "se")]
        notes.append(f"The full posterior, by {method}, is drawn as its median and central 95%.")
    if np.isnan(plain.finite_values).any():
        notes.append("Where there is no finite estimate, nothing is shown.")
    return Exhibit(
        key=f"priors-of-{name}",
        section="choice",
        title=f"With and without the prior of {name}" if name != "prior" else "With and without the prior",
        reading=" ".join(_run_off(plain, estimate, columns) or [_largest_change(plain, estimate)]),
        panels=parameter_panels(model, labels, series),
        table=table(names, list(zip(*cells, strict=True))[:MAX_CATEGORIES]),
        paragraph=" ".join(notes),
        leading=True,
    )


def _run_off(plain: Estimate, estimate: Estimate, columns: Columns) -> list[str]:
    """Names levels and not coefficients: when a baseline runs off, it takes every coefficient of its factor along."""
    model, sentences = plain.model, []
    parts = zip(
        plain.predictors, (model.layout.cond, model.layout.zi), (model.variables.cond, model.variables.zi), strict=True
    )
    for predictor, place, variables in parts:
        if predictor is None or not np.isnan(plain.finite_values[place]).any():
            continue
        what = "logit of a zero" if place is model.layout.zi else f"{model.family.link} of the mean"
        for column in columns.inside:
            if column.name not in variables or column.levels is None:
                continue
            codes = column.values.astype(np.intp)
            for sign, word in ((-1, "minus"), (1, "plus")):
                staying = np.bincount(codes, sign * predictor < RUN_OFF)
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
