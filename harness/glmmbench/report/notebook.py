"""A run inside Python: a matplotlib figure, and tables for a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING

from glmmbench.errors import InputError, unknown_name
from glmmbench.report.case_page import ModelPart, case_page
from glmmbench.report.estimates import coefficient_plot
from glmmbench.report.export import SIMULATED
from glmmbench.report.pages import templates
from glmmbench.report.results import run_palette
from glmmbench.run.store import StoredRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_run(run: StoredRun, kind: str = "coefficients", case: str | None = None, model: str | None = None) -> Figure:
    """One figure of the report, by its key: coefficients, timing, error, coefficients-by-model, or an exhibit's.

    The first case and its headline model are the defaults.
    """
    from glmmbench.report.figure import whole_figure

    case = next(iter(run.cases), "") if case is None else case
    if case not in run.cases:
        raise unknown_name("case", case, run.cases)
    page = case_page(run, run.cases[case])
    if page.info.unavailable:
        raise InputError(f"'{case}' was not run. {page.info.unavailable}")
    part = _part({part.model.info.name: part for part in page.parts}, model)
    if not part.model.answered:
        raise InputError(f"No method fitted '{part.model.info.name}', so there is nothing to plot.")
    figures = {block.key: block.panels for block in (coefficient_plot(part.model), *part.blocks()) if block.panels}
    if kind not in figures:
        raise unknown_name("figure", kind, figures)
    return whole_figure(figures[kind], run_palette(run), SIMULATED * page.info.simulated)


def run_html(run: StoredRun) -> str:
    """For `_repr_html_`: each model's answer, verdicts and estimates, in the notebook's own style."""
    pages = [case_page(run, case) for case in run.cases.values()]
    return templates().get_template("notebook.html").render(pages=pages, swatch_ids={})


def _part(parts: dict[str, ModelPart], model: str | None) -> ModelPart:
    name = next(iter(parts), "") if model is None else model
    if name not in parts:
        raise unknown_name("model", name, parts)
    return parts[name]
