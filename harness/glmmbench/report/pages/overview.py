"""What the index shows across cases, and the account of how a run was made."""

from collections.abc import Mapping
from typing import Any

from glmmbench.report.pages.blocks import Block, Cell, Grid, Row, method_cell, text_cell
from glmmbench.report.pages.case import CasePage
from glmmbench.report.pages.rulings import AIMS
from glmmbench.report.pages.speed import ERROR_FOOTNOTE, error_panel
from glmmbench.report.results import Result
from glmmbench.report.text import duration
from glmmbench.results.exhibit import Table
from glmmbench.results.records import MethodInfo

_SIGNS = {
    "agrees": "✓",
    "approximates": "≈",
    "differs": "✗",
    "not_converged": "!",
    "other_model": "◇",
    "unchecked": "?",
}
_WORDING = {
    "system": "{}",
    "processor": "{}",
    "memory_gb": "{} GB of memory",
    "python": "Python {}",
    "memory_mb": "memory limit {} MB",
    "timeout": "time limit {} s",
    "repeats": "warm repeats at most {}",
    "repeat_budget": "none begun after {} s",
}


def overview_blocks(pages: list[CasePage], methods: list[str]) -> list[Block]:
    fitted = [page for page in pages if page.ran]
    if not fitted:
        return []
    panels = [error_panel(_case_label(page), page.parts[0].model.answered, few_names=True) for page in fitted]
    error = Block("error", "Error against time", panels=[*filter(None, panels)], footnote=ERROR_FOOTNOTE)
    return [_methods_by_cases(fitted, methods), *[error] * bool(error.panels)]


def _methods_by_cases(pages: list[CasePage], methods: list[str]) -> Block:
    results = [{result.name: result for result in page.parts[0].model.results} for page in pages]
    rows = [
        Row(
            [
                method_cell(method),
                *(_outcome_cell(found.get(method), page) for page, found in zip(pages, results, strict=True)),
            ]
        )
        for method in methods
        if any(method in found for found in results)
    ]
    exported: list[list[Any]] = [
        [_case_label(page), result.name, result.record.status, result.outcome, result.seconds, result.reason]
        for page in pages
        for result in page.parts[0].model.results
    ]
    signs = ", ".join(f"{sign}\N{NO-BREAK SPACE}{outcome.replace('_', ' ')}" for outcome, sign in _SIGNS.items())
    return Block(
        "overview",
        "Methods by cases",
        grids=[Grid(["Method", *map(_case_label, pages)], rows, "matrix")],
        data=Table(columns=["case", "method", "status", "outcome", "seconds", "reason"], rows=exported),
        footnote=f"Each case's headline model, with the time of a warm fit; the fastest right one is bold. {signs}. "
        "A dash is a model that the method does not support, and a blank one that it was not given.",
    )


def _outcome_cell(result: Result | None, page: CasePage) -> Cell:
    if result is None:
        return Cell("")
    if result.outcome not in _SIGNS:
        return Cell("–" if result.outcome == "unsupported" else result.outcome, style=result.outcome)
    fastest = " fastest" * (result is page.parts[0].answer.fastest)
    return Cell(f"{_SIGNS[result.outcome]} {duration(result.seconds)}", style=result.outcome + fastest)


def _case_label(page: CasePage) -> str:
    marked = not page.info.simulated or "simulated" in page.info.name
    return page.info.name if marked else f"{page.info.name} (simulated)"


def methods_table(methods: Mapping[str, MethodInfo]) -> Block:
    rows = [
        Row(
            [
                method_cell(method.name),
                text_cell("glmmbench" if method.native else "outside"),
                text_cell(AIMS[method.aim]),
                text_cell(method.summary),
            ]
        )
        for method in methods.values()
    ]
    return Block("methods", "The methods", grids=[Grid(["Method", "From", "Aims at", "What it is"], rows)], folded=True)


def provenance_facts(provenance: Mapping[str, Any]) -> list[tuple[str, list[str]]]:
    """Labelled lines from the fields of run.json."""

    def joined(field: str) -> str:
        return "; ".join(
            _WORDING.get(name, "{name} {}").format(f"{value:g}" if isinstance(value, float) else value, name=name)
            for name, value in (provenance.get(field) or {}).items()
            if value is not None and name != "session"
        )

    times = (provenance.get(name) for name in ("started", "finished"))
    facts = {
        "Command": provenance.get("command"),
        "When": " to ".join(time.replace("T", " ").replace("+00:00", " UTC") for time in times if time),
        "Machine": joined("machine"),
        "Settings": joined("settings"),
        "Versions": joined("packages"),
    }
    return [(label, [str(text)]) for label, text in facts.items() if text]
