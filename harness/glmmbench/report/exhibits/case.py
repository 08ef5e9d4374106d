"""Everything that a case's page shows besides the comparison of methods."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from glmmbench.analysis.checks.distribution import Dispersion
from glmmbench.analysis.checks.suite import Summary, check_model
from glmmbench.analysis.choice import comparable_sets
from glmmbench.analysis.columns import Columns
from glmmbench.analysis.estimate import Estimate, estimate_of, for_ranking, gross_overdispersion
from glmmbench.analysis.residuals import Residuals, simulate_residuals
from glmmbench.analysis.samples import Samples, cures
from glmmbench.contract import Fit
from glmmbench.inference.marginal.grid import Grid
from glmmbench.model.cases.case import Case
from glmmbench.model.model import Model
from glmmbench.report.exhibits import choice, data, effects, intervals, pooling, posteriors, ratios, writeup
from glmmbench.report.exhibits.checks import check_exhibit
from glmmbench.report.exhibits.patterns import check_page
from glmmbench.results.exhibit import Exhibit

MOST_SUMMARISED = 12
"""Each model in the side-by-side checks costs a set of simulations."""
Result = TypeVar("Result")


@dataclass
class _Page:
    exhibits: list[Exhibit] = field(default_factory=list)
    problems: list[str] | None = None

    def attempt(self, model: str, step: Callable[..., Result], *arguments: Any) -> Result | None:
        try:
            return step(*arguments)
        except Exception as error:
            if self.problems is None:
                raise
            subject = f" for {model}" if model else ""
            self.problems.append(f"The step '{step.__name__}'{subject} failed: {type(error).__name__}: {error}")
            return None

    def add(self, model: str, step: Callable[..., list[Exhibit] | Exhibit | None], *arguments: Any) -> list[Exhibit]:
        found = self.attempt(model, step, *arguments) or []
        added = [each.model_copy(update={"model": model}) for each in (found if isinstance(found, list) else [found])]
        self.exhibits += added
        return added


def case_exhibits(
    case: Case,
    models: Mapping[str, Model],
    fits: Mapping[str, Mapping[str, Fit]],
    *,
    check_best: bool = False,
    neighbours: Collection[str] = (),
    problems: list[str] | None = None,
) -> list[Exhibit]:
    """The first of `models` is checked and interpreted in full, and with `check_best` so is the one of lowest AIC.

    `fits` holds each model's fits by method, those of samplers diagnosed. `neighbours` names the methods that fit
    another model by nature. If `problems` is given, a step that raises is named there and the others go on.
    """
    page = _Page(problems=problems)
    # Small matrices gain nothing from threads, and sums in one order give the same page on any machine.
    with threadpool_limits(1), np.errstate(all="ignore"):
        _fill(page, case, dict(models), fits, check_best, neighbours)
    return page.exhibits


def _fill(
    page: _Page,
    case: Case,
    models: dict[str, Model],
    fits: Mapping[str, Mapping[str, Fit]],
    check_best: bool,
    neighbours: Collection[str],
) -> None:
    headline = next(iter(models))
    columns = {name: Columns.of(model, case) for name, model in models.items()}
    samples = {name: Samples.of(fits.get(name, {}), neighbours) for name in models}
    found = {name: page.attempt(name, estimate_of, model, fits.get(name, {})) for name, model in models.items()}
    estimates = {name: estimate for name, estimate in found.items() if estimate}
    rivals = page.attempt("", for_ranking, estimates) or {}
    ranked = [name for members in sorted(comparable_sets(rivals), key=len, reverse=True) for name in members]
    in_full = list(dict.fromkeys([headline, *ranked[: int(check_best)]]))
    # Where a case sets models with priors among others, the priors are its subject.
    with_priors = [name for name, model in models.items() if model.priors]
    featured = {*in_full, *(with_priors if len(with_priors) < len(models) else [])}

    summarised = [name for name in dict.fromkeys([*in_full, *ranked, *estimates]) if name in estimates]
    summaries: dict[str, Summary] = {}
    checked: dict[str, Residuals] = {}
    for name in (name for name in models if name in summarised[:MOST_SUMMARISED]):
        if residuals := page.attempt(name, simulate_residuals, estimates[name], columns[name], case.restricted):
            if residuals.can_check and (summary := page.attempt(name, Summary.of, residuals)):
                summaries[name] = summary
            if name in in_full:
                checked[name] = residuals
    overdispersed = {
        name
        for name, estimate in estimates.items()
        if (summaries[name].checks[Dispersion].too_wide if name in summaries else gross_overdispersion(estimate.fit))
    }

    page.add("", data.left_out_rows, case, estimates.get(headline))
    page.add("", data.data_look, columns[headline], case.restricted)
    page.add("", choice.aic_table, models, rivals, overdispersed)
    page.add("", choice.likelihood_ratios, rivals, overdispersed)
    page.add("", choice.criteria_by_model, samples)
    page.add("", pooling.pooling, case, samples)

    for name in models:
        if name not in estimates:
            page.add(name, _unchecked, "The fit did not converge, so this model is neither checked nor interpreted.")
            continue
        estimate, checks = estimates[name], []
        if name in checked and not checked[name].can_check:
            page.add(
                name, _unchecked, "The model has about as many parameters as rows, so nothing is left to check it with."
            )
        elif name in checked:
            for check in check_model(checked[name], partial(page.attempt, name)):
                checks += page.add(name, check_exhibit, check, checked[name])
        readings = _interpret(page, name, estimate, checks if name in in_full else None, case.restricted)
        for exhibit in readings:
            exhibit.reading += _caveat({each.key for each in checks if each.passed is False}, name in overdispersed)
        if name in featured:
            page.add(name, intervals.variance_intervals, estimate, samples[name])
            page.add(name, intervals.coefficient_intervals, estimate, samples[name])
            page.add("", intervals.prior_effect, name, estimate, columns[name], samples[name])
    page.add("", choice.order_of_work, summaries)
    page.add("", choice.side_by_side, summaries)

    cured = page.attempt("", cures, samples) or []
    page.add("", choice.reparametrised, cured, samples)
    for name in models:
        if name in featured:
            page.add(name, posteriors.overlay, samples[name], estimates.get(name))
        wanted = {cure.method for cure in cured if cure.working == name}
        page.add(name, posteriors.traces, samples[name], estimates.get(name), name in featured, wanted)


def _interpret(
    page: _Page, name: str, estimate: Estimate, checks: list[Exhibit] | None, private: bool
) -> list[Exhibit]:
    """A model without checks gets only what costs no figure. Gives the exhibits that state intervals."""
    grid = Grid(estimate.model)
    stated = page.add(name, ratios.ratio_table, estimate, grid, checks is not None)
    if checks is not None:
        stated += page.add(name, effects.contrasts, estimate, grid)
        stated += page.add(name, effects.effect_plots, estimate, grid, private)
    page.add(name, writeup.equations, estimate)
    if checks is not None:
        page.add(name, writeup.methods_paragraph, estimate, checks)
    return stated


def _caveat(failed: set[str], overdispersed: bool) -> str:
    """What the checks hold against a model's effects."""
    sentences = [" The offset fails its check, so these effects may be biased."] if "offset" in failed else []
    if overdispersed:
        sentences.append(" The model is overdispersed, so its intervals are too narrow.")
    elif failed & {"residuals-time", "residuals-place"}:
        sentences.append(" Rows that are close in time or space are alike, so these intervals may be too narrow.")
    return "".join(sentences) or (" The model fails a check, so read these with care." if failed else "")


def _unchecked(reading: str) -> Exhibit:
    return check_page("unchecked", "Model checks", reading)
