"""Everything that a case's page shows besides the comparison of methods."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from glmmbench.contract import Fit
from glmmbench.judge.analysis.checks.comparison import Summary, side_by_side, summarise
from glmmbench.judge.analysis.checks.findings import check
from glmmbench.judge.analysis.checks.residuals import Residuals, simulate_residuals
from glmmbench.judge.analysis.checks.suite import advise, model_checks
from glmmbench.judge.analysis.choice.aic import aic_table, comparable_sets, likelihood_ratio_tests
from glmmbench.judge.analysis.choice.criteria import criteria_by_model
from glmmbench.judge.analysis.choice.families import order_of_work
from glmmbench.judge.analysis.choice.priors import prior_effect
from glmmbench.judge.analysis.columns import Columns
from glmmbench.judge.analysis.data_look import data_look
from glmmbench.judge.analysis.estimate import Estimate, estimate_of, for_ranking, overdispersion_warning
from glmmbench.judge.analysis.interpretation.contrasts import contrasts
from glmmbench.judge.analysis.interpretation.effect_plots import effect_plots
from glmmbench.judge.analysis.interpretation.grid import Grid
from glmmbench.judge.analysis.interpretation.ratios import ratio_table
from glmmbench.judge.analysis.interpretation.writeup import equations, methods_paragraph
from glmmbench.judge.analysis.left_out import left_out_rows
from glmmbench.judge.analysis.samples import Samples
from glmmbench.judge.analysis.uncertainty.intervals import coefficient_intervals, variance_intervals
from glmmbench.judge.analysis.uncertainty.overlays import overlay
from glmmbench.judge.analysis.uncertainty.pooling import pooling
from glmmbench.judge.analysis.uncertainty.reparametrised import cures, reparametrised
from glmmbench.judge.analysis.uncertainty.traces import traces
from glmmbench.judge.exhibit import Exhibit
from glmmbench.model.cases.case import Case
from glmmbench.model.model import Model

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
            subject = f" for {model}" * bool(model)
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
    return [Exhibit(**{name: getattr(each, name) for name in Exhibit.model_fields}) for each in page.exhibits]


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
        if residuals := page.attempt(name, simulate_residuals, estimates[name], case.restricted):
            if summary := page.attempt(name, summarise, residuals):
                summaries[name] = summary
            if name in in_full:
                checked[name] = residuals
    overdispersed = {
        name
        for name, estimate in estimates.items()
        if (summaries[name].is_overdispersed if name in summaries else overdispersion_warning(estimate.fit))
    }

    page.add("", left_out_rows, case, estimates.get(headline))
    page.add("", data_look, columns[headline], case.restricted)
    page.add("", aic_table, models, rivals, overdispersed)
    page.add("", likelihood_ratio_tests, rivals, overdispersed)
    page.add("", criteria_by_model, samples)
    page.add("", pooling, case, samples)

    for name in models:
        if name not in estimates:
            page.add(name, _unfitted)
            continue
        estimate, checks = estimates[name], []
        if name in checked:
            steps = enumerate(model_checks(checked[name], columns[name]))
            placed = [(place, each) for place, step in steps for each in page.add(name, *step)]
            page.attempt(name, advise, placed, checked[name], columns[name])
            checks = [each for _, each in placed]
        readings = _interpret(page, name, estimate, columns[name], checks if name in in_full else None, case.restricted)
        for exhibit in readings:
            exhibit.reading += _caveat({each.key for each in checks if each.passed is False}, name in overdispersed)
        if name in featured:
            page.add(name, variance_intervals, estimate, samples[name])
            page.add(name, coefficient_intervals, estimate, samples[name])
            page.add("", prior_effect, name, estimate, columns[name], samples[name])
    page.add("", order_of_work, summaries)
    page.add("", side_by_side, summaries)

    cured = page.attempt("", cures, samples) or []
    page.add("", reparametrised, cured, samples)
    for name in models:
        if name in featured:
            page.add(name, overlay, samples[name], estimates.get(name))
        wanted = {cure.method for cure in cured if cure.working == name}
        page.add(name, traces, samples[name], estimates.get(name), name in featured, wanted)


def _interpret(
    page: _Page, name: str, estimate: Estimate, columns: Columns, checks: list[Exhibit] | None, private: bool
) -> list[Exhibit]:
    """A model without checks gets only what costs no figure. Gives the exhibits that state intervals."""
    stated = page.add(name, ratio_table, estimate, checks is not None)
    if checks is not None:
        grid = Grid(columns)
        stated += page.add(name, contrasts, estimate, grid)
        stated += page.add(name, effect_plots, estimate, grid, private)
    page.add(name, equations, estimate)
    if checks is not None:
        page.add(name, methods_paragraph, estimate, checks)
    return stated


def _caveat(failed: set[str], overdispersed: bool) -> str:
    """What the checks hold against a model's effects."""
    sentences = [" The offset fails its check, so these effects may be biased."] if "offset" in failed else []
    if overdispersed:
        sentences.append(" The model is overdispersed, so its intervals are too narrow.")
    elif failed & {"residuals-time", "residuals-place"}:
        sentences.append(" Rows that are close in time or space are alike, so these intervals may be too narrow.")
    return "".join(sentences) or (" The model fails a check, so read these with care." if failed else "")


def _unfitted() -> Exhibit:
    reading = "The fit did not converge, so this model is neither checked nor interpreted."
    return check("unchecked", "Model checks", None, reading)
