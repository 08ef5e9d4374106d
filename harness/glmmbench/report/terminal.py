"""A stored run as a compact table of plain text."""

from collections.abc import Sequence

from glmmbench.console import in_columns, wrapped
from glmmbench.report.pages.answer import answer
from glmmbench.report.pages.blocks import Block, probability_cell
from glmmbench.report.pages.estimates import limit_note
from glmmbench.report.pages.facts import formula_key
from glmmbench.report.pages.league import standings_blocks
from glmmbench.report.results import ModelResults, Result, case_results
from glmmbench.report.terminal_results import results_lines
from glmmbench.report.text import duration, table_number
from glmmbench.results.exhibit import results_view
from glmmbench.results.records import DECLINED, CaseInfo
from glmmbench.results.store import StoredRun
from glmmbench.studies.league.results import read_league
from glmmbench.wording import parameter_name, pieces_note

_MOST_ESTIMATES = 30


def run_text(run: StoredRun) -> str:
    """Each case's headline model method by method, then a line for each of its other models.

    A run of one case also gives the estimates and results of its chosen model; one without a race, only the results.
    """
    parts = [_case_lines(run, case) for case in run.paged_cases]
    if league := read_league(run):
        parts += map(_block_lines, standings_blocks(league))
    return "\n\n".join(map("\n".join, parts))


def _block_lines(block: Block) -> list[str]:
    """One of the league's tables, whose first column names the methods."""
    columns, rows, _ = block.grids[0].as_shown()
    texts = [[cell.text for cell in row.cells] for row in rows]
    table = in_columns([[name.lower() for name in columns], *texts], "<".ljust(len(columns), ">"))
    return [block.title, *table, *wrapped(block.reading), *wrapped(block.footnote)]


def _case_lines(run: StoredRun, case: CaseInfo) -> list[str]:
    label = f"{case.name} (simulated)" if case.simulated and "simulated" not in case.name else case.name
    if case.unavailable:
        return [f"{label}: unavailable. {case.unavailable}"]
    headline, *others = case_results(run, case)
    view = results_view(run.case_exhibits(case.name), headline.info.name)
    problems = [line for problem in case.problems for line in wrapped(problem)]
    if (view.answer or view.sections) and not run.is_race(case.name):
        return [*(line for text in formula_key(case) for line in wrapped(text)), *results_lines(view), *problems]
    found = answer(headline)
    fastest = f" Fastest: {found.fastest.name}, {found.speed}" if found.fastest else ""
    lines = [f"{label}, model {headline.info.name}: {found.headline}", *wrapped(fastest.strip())]
    tried = [result for result in headline.results if result.record.status not in DECLINED]
    if tried:
        header = ["method", "status", "verdict", "distance", "log-lik", "gap", "time", "set-up"]
        lines += in_columns([header, *map(_method_row, tried)], "<<<>>>>>")
        lines += wrapped("distance: from the exact answer, in standard errors. gap: below the best log-likelihood.")
    for status in DECLINED:
        declined = [result for result in headline.results if result.record.status == status]
        if len(declined) > 2 and tried:
            lines += wrapped(f"{status}: {', '.join(result.name for result in declined)}")
        else:
            lines += [line for result in declined for line in wrapped(f"{result.name} is {status}: {result.reason}")]
    if (reference := headline.reference) and reference.record.status == "boundary":
        lines += wrapped(f"boundary: {reference.record.reason}")
    lines += _reasons(
        [result for result in tried if not (result.outcome == "other_model" or _is_plainly_right(result))]
    )
    if others:
        rows = [["model", "status", "log-lik", "AIC", ""], *map(_model_row, (headline, *others))]
        lines += ["", *in_columns(rows, "<<>><"), *(line for text in formula_key(case) for line in wrapped(text))]
    for model in others:
        failures = [result for result in model.results if result.wrong or result.grade == "out_of_time"]
        lines += _reasons(failures, f" on {model.info.name}")
    is_alone, chosen = len(run.cases) == 1, next((each for each in others if each.info.name == view.model), headline)
    if is_alone and chosen.reference:
        lines += ["", *_estimate_lines(chosen, chosen.reference), ""]
    return [*lines, *results_lines(view, is_alone), *problems]


def _estimate_lines(model: ModelResults, result: Result) -> list[str]:
    columns = ("estimate", "se", "lower", "upper")
    rows = [
        [
            parameter_name(parameter),
            *(table_number(row.get(key)).replace("−", "-") for key in columns),
            probability_cell(row.get("p")).text,
        ]
        for parameter, row in result.rows().items()
    ]
    centre, spread = ("mean", "SD") if result.record.sampled else ("estimate", "SE")
    header = [
        f"{model.info.name} by {result.name}",
        centre,
        spread,
        "lower 95%",
        "upper 95%",
        "" if result.record.sampled else "p",
    ]
    notes = [f"The report has the other {len(rows) - _MOST_ESTIMATES:,}."] if rows[_MOST_ESTIMATES:] else []
    notes += [limit_note(result), *pieces_note(term for _, term in result.rows())]
    return in_columns([header, *rows[:_MOST_ESTIMATES]], "<>>>>>") + [line for note in notes for line in wrapped(note)]


def _is_plainly_right(result: Result) -> bool:
    return result.outcome == "agrees" and result.record.status != "not_converged"


def _reasons(results: Sequence[Result], where: str = "") -> list[str]:
    """Methods with one reason share a line. A fit's own account of not converging follows, since it names a cause."""
    names: dict[str, list[str]] = {}
    for result in results:
        own = result.record.reason if result.record.status == "not_converged" else ""
        if reason := " ".join(dict.fromkeys(filter(None, (result.reason, own)))):
            names.setdefault(reason, []).append(result.name)
    return [line for reason, who in names.items() for line in wrapped(f"{', '.join(who)}{where}: {reason}")]


def _method_row(result: Result) -> list[str]:
    record, verdict = result.record, result.verdict if result.record.answered else None
    return [
        result.name,
        record.status,
        _verdict_cell(result),
        _decimals(verdict.distance if verdict else None, 2),
        _decimals(record.loglik, 3),
        _decimals(verdict.gap if verdict else None, 4),
        duration(result.seconds),
        duration(record.timings.setup),
    ]


def _verdict_cell(result: Result) -> str:
    if result.outcome in ("approximates", "differs") and result.verdict and result.verdict.size == "changes_conclusion":
        return f"{result.outcome}, far off"
    return "" if result.outcome == result.record.status else result.outcome


def _model_row(model: ModelResults) -> list[str]:
    record = model.reference.record if model.reference else None
    aic = record.aic if record and not model.info.priors else None
    cells = [record.status, _decimals(record.loglik, 3), _decimals(aic, 2)] if record else [""] * 3
    return [model.info.name, *cells, answer(model).headline]


def _decimals(value: float | None, places: int) -> str:
    return "" if value is None else f"{value:z.{places}{'f' if abs(value) < 1e12 else 'g'}}"
