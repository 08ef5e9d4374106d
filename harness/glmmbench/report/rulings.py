"""The model as it was fitted, and every method's status and verdict on it."""

from glmmbench.report.answer import answer
from glmmbench.report.blocks import (
    Block,
    Cell,
    Grid,
    Row,
    decimal_cell,
    label_cell,
    method_cell,
    number_cell,
    text_cell,
    time_cell,
)
from glmmbench.report.results import ModelResults, Result
from glmmbench.report.text import counted, listed
from glmmbench.run.records import ModelInfo, PriorInfo

AIMS = {
    "exact": "exact likelihood",
    "laplace": "Laplace",
    "em": "EM's fixed point",
    "posterior": "posterior",
    "neighbour": "another model",
}


def model_facts(model: ModelResults) -> list[tuple[str, list[str]]]:
    """Labelled lines. The priors in force are always among them."""
    info = model.info
    family = [info.family, f"{info.link} link" * bool(info.link), info.variance_formula]
    groups = [f"{counted(count, 'level')} of {group}" for group, count in info.groups.items()]
    facts = [
        ("Family", [", ".join(filter(None, family))]),
        ("Data", [] if info.nobs is None else ["; ".join([counted(info.nobs, "row"), *groups])]),
        ("Notes", info.notes),
        ("Priors", _prior_lines(info.priors) or ["None: optimisers give the maximum likelihood."]),
    ]
    if any(result.sampled or result.method.aim == "posterior" for result in model.answered):
        facts.append(("Samplers' priors", _prior_lines(info.sampling_priors)))
    return [(label, lines) for label, lines in facts if lines]


def formula_lines(info: ModelInfo) -> list[str]:
    return [info.formula, *([f"zero part: {info.zi_formula}"] if info.zi_formula else [])]


def _prior_lines(priors: list[PriorInfo]) -> list[str]:
    alike: dict[tuple[str, str, bool], list[str]] = {}
    for prior in priors:
        alike.setdefault((prior.applies_to, prior.prior, prior.is_default), []).extend(prior.parameters)
    return [
        f"{applies_to} ~ {prior}{' by default' * is_default}, on {listed(parameters)}"
        for (applies_to, prior, is_default), parameters in alike.items()
    ]


def verdict_table(model: ModelResults) -> Block:
    tried = [result for result in model.results if result.record.status not in ("unsupported", "unavailable")]
    columns = [
        "Method",
        "Aims at",
        "Status",
        "Verdict",
        "Claimed log-lik.",
        "Referee's log-lik.",
        "Gap to best",
        "Time",
    ]
    scoring = dict.fromkeys(result.verdict.scored_by for result in tried if result.verdict and result.verdict.scored_by)
    scored = f"The referee rescored each optimiser's estimates by {listed(list(scoring))}. " if scoring else ""
    return Block(
        "verdicts",
        "Status and verdict of each method",
        grids=[Grid(columns, [*map(_verdict_row, tried)])] if tried else [],
        footnote=scored + "The gap is to the best value of the referee's objective, with any priors." * bool(scored),
    )


def declined_table(model: ModelResults, folded: bool) -> Block:
    declined = [result for result in model.results if result.record.status in ("unsupported", "unavailable")]
    rows = [
        Row([method_cell(result.name), label_cell(result.record.status), text_cell(" ".join(result.record.notes))])
        for result in declined
    ]
    return Block(
        "not-run",
        f"{counted(len(rows), 'method')} did not run",
        grids=[Grid(["Method", "Status", "Reason"], rows)] if rows else [],
        folded=folded,
    )


def variants_table(models: list[ModelResults], links: list[str]) -> Block:
    rows = []
    for model, link in zip(models, links, strict=True):
        found, reference = answer(model), model.reference
        cells = [
            Cell(model.info.name, model.info.name, aside=model.info.title, link=link),
            text_cell(model.info.family),
            text_cell(found.headline, f"mood {found.mood}"),
            label_cell(reference.record.status if reference else ""),
            decimal_cell(reference.record.loglik if reference else None, 2),
            method_cell(found.fastest.name) if found.fastest else Cell(""),
            time_cell(found.fastest.seconds if found.fastest else None),
        ]
        rows.append(Row(cells))
    columns = ["Model", "Family", "Do the methods agree?", "Status", "Log-lik.", "Fastest right method", "Time"]
    return Block("models", "The models of this case", grids=[Grid(columns, rows)])


def _verdict_row(result: Result) -> Row:
    record, verdict = result.record, result.verdict
    cells = [method_cell(result.name), text_cell(AIMS[result.method.aim]), label_cell(record.status)]
    if record.answered:
        gap = verdict.gap if verdict else None
        cells += [
            label_cell(verdict.verdict if verdict else ""),
            decimal_cell(record.loglik, 3),
            decimal_cell(verdict.referee_loglik if verdict else None, 3),
            decimal_cell(gap, 4) if gap is None or abs(gap) < 1 else number_cell(gap),
            time_cell(result.seconds),
        ]
    further = [note for note in record.notes if note.rstrip(".") not in result.reason]
    return Row(cells, " ".join([result.reason, *further]).strip())
