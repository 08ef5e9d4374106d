"""A stored run as a compact table of plain text."""

import textwrap

from glmmbench.report.answer import answer
from glmmbench.report.results import ModelResults, Result, case_results
from glmmbench.report.text import duration
from glmmbench.run.columns import in_columns
from glmmbench.run.records import DECLINED, CaseInfo
from glmmbench.run.store import StoredRun

_WIDTH = 110


def run_text(run: StoredRun) -> str:
    """Each case's headline model method by method, then a line for each of its other models."""
    return "\n\n".join("\n".join(_case_lines(run, case)) for case in run.cases.values())


def _case_lines(run: StoredRun, case: CaseInfo) -> list[str]:
    label = case.name + " (simulated)" * (case.simulated and "simulated" not in case.name)
    if case.unavailable:
        return [f"{label}: unavailable. {case.unavailable}"]
    headline, *others = case_results(run, case)
    found = answer(headline)
    fastest = f" Fastest: {found.fastest.name}, {found.speed}" if found.fastest else ""
    lines = [f"{label}, model {headline.info.name}: {found.headline}", *_wrapped(fastest.strip())]
    tried = [result for result in headline.results if result.record.status not in DECLINED]
    if tried:
        header = ["method", "status", "verdict", "log-lik", "gap", "time", "set-up"]
        lines += in_columns([header, *map(_method_row, tried)], "<<<>>>>")
    for status in DECLINED:
        declined = [result for result in headline.results if result.record.status == status]
        if len(declined) > 2 and tried:
            lines += _wrapped(f"{status}: {', '.join(result.name for result in declined)}")
        else:
            lines += [line for result in declined for line in _wrapped(f"{result.name} is {status}: {result.reason}")]
    if (reference := headline.reference) and reference.record.status == "boundary":
        lines += _wrapped(f"boundary: {reference.record.reason}")
    lines += [line for result in found.dissent for line in _wrapped(f"{result.name}: {_why(result)}")]
    if others:
        lines += ["", *in_columns([["model", "status", "log-lik", ""], *map(_model_row, (headline, *others))], "<<><")]
    for model in others:
        for result in answer(model).dissent:
            lines += _wrapped(f"{result.name} on {model.info.name}: {_why(result)}")
    return lines + [line for text in (*_findings(run, case), *case.problems) for line in _wrapped(text)]


def _findings(run: StoredRun, case: CaseInfo) -> list[str]:
    """Methods that agree can still be fitting a poor model."""
    exhibits = run.case_exhibits(case.name)
    found = [exhibit.reading for exhibit in exhibits if exhibit.key == "aic"]
    for model in case.models:
        checks = [exhibit.passed for exhibit in exhibits if exhibit.model == model and exhibit.passed is not None]
        if not all(checks):
            found.append(f"{model} fails {checks.count(False)} of {len(checks)} model checks: see the report.")
    return found


def _why(result: Result) -> str:
    """A fit's own account of not converging names the likely cause, which its verdict does not."""
    return (result.record.status == "not_converged" and result.record.reason) or result.reason


def _method_row(result: Result) -> list[str]:
    record, verdict = result.record, result.verdict if result.record.answered else None
    return [
        result.name,
        record.status,
        verdict.verdict if verdict else "",
        _decimals(record.loglik, 3),
        _decimals(verdict.gap if verdict else None, 4),
        duration(result.seconds),
        duration(record.timings.setup),
    ]


def _model_row(model: ModelResults) -> list[str]:
    record = model.reference.record if model.reference else None
    cells = [record.status, _decimals(record.loglik, 3)] if record else ["", ""]
    return [model.info.name, *cells, answer(model).headline]


def _decimals(value: float | None, places: int) -> str:
    return "" if value is None else f"{value:z.{places}{'f' if abs(value) < 1e12 else 'g'}}"


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent="  ", subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
