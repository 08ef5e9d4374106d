"""What a case's page holds, and in what order: the answer, the headline model in full, then the variants."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from glmmbench.report.pages.answer import Answer, answer
from glmmbench.report.pages.blocks import Block, Section, exhibit_block
from glmmbench.report.pages.chains import chain_blocks
from glmmbench.report.pages.estimates import coefficient_plot, coefficients_by_model, estimates_table, reference_table
from glmmbench.report.pages.rulings import declined_table, formula_key, formula_lines, model_facts, verdict_table
from glmmbench.report.pages.speed import error_plot, timing_plot, timing_table
from glmmbench.report.results import ModelResults, case_results
from glmmbench.results.files import safe_name
from glmmbench.results.records import CaseInfo
from glmmbench.results.store import StoredRun
from glmmbench.wording import counted

_SECTIONS = {
    "estimates": "Estimates",
    "verdicts": "Verdicts",
    "speed": "Speed",
    "posterior": "Posteriors",
    "choice": "Model choice",
    "checks": "Model checks",
    "interpretation": "Interpretation",
    "intervals": "Intervals",
    "data": "The data",
    "study": "Study",
}


@dataclass(frozen=True)
class ModelPart:
    """One model's share of the page. `anchor` starts the ids of all that it holds."""

    anchor: str
    model: ModelResults
    answer: Answer
    formulas: list[str]
    facts: list[tuple[str, list[str]]]
    sections: list[Section]

    def blocks(self) -> Iterator[Block]:
        return (block for section in self.sections for block in section.blocks)

    @property
    def checks(self) -> list[Block]:
        return [block for block in self.blocks() if block.passed is not None]


@dataclass(frozen=True)
class CasePage:
    info: CaseInfo
    slug: str
    parts: list[ModelPart]
    """The headline model first. It also holds what is about the whole case."""

    @property
    def title(self) -> str:
        return self.info.title or self.info.name

    @property
    def ran(self) -> bool:
        return bool(self.parts) and not self.info.unavailable

    @property
    def file_name(self) -> str:
        return "index.case.html" if self.slug == "index" else f"{self.slug}.html"

    @property
    def findings(self) -> list[Block]:
        """For the first screen: the leading ones, or else the first about which model to choose."""
        sections = self.parts[0].sections
        choices = [
            block for section in sections if section.key == "choice" for block in section.blocks if block.reading
        ]
        return [block for block in self.parts[0].blocks() if block.leading] or choices[:1]


def case_page(run: StoredRun, case: CaseInfo, brief: bool = False) -> CasePage:
    """`brief` gives the variants fewer figures and tables, to keep a report of many cases small."""
    slug, models = safe_name(case.name), case_results(run, case)
    parts = []
    left_out = [f"{counted(count, 'row')}. {reason}" for count, reason in case.left_out]
    # The analysis also says which rows they are.
    left_out = [exhibit.reading for exhibit in run.case_exhibits(case.name) if exhibit.key == "left-out"] or left_out
    for model in models:
        headline = model is models[0]
        blocks = {} if case.unavailable else _method_blocks(model, headline, in_full=headline or not brief)
        for exhibit in run.case_exhibits(case.name):
            about_case = exhibit.model not in case.models or exhibit.section == "choice"
            if headline if about_case else exhibit.model == model.info.name:
                block = exhibit_block(exhibit, run.methods)
                block.equations += formula_key(case) * (exhibit.key == "aic")
                blocks.setdefault(exhibit.section, []).append(block)
        if headline and (by_model := coefficients_by_model(models)):
            blocks.setdefault("choice", []).append(by_model)
        anchor = slug if headline else f"{slug}.{safe_name(model.info.name)}"
        facts = [] if case.unavailable else model_facts(model, left_out if headline else [])
        parts.append(ModelPart(anchor, model, answer(model), formula_lines(model.info), facts, _sections(blocks)))
    return CasePage(case, slug, parts)


def _method_blocks(model: ModelResults, headline: bool, in_full: bool) -> dict[str, list[Block]]:
    """A variant that one method fitted has nothing to compare, and gets tables alone."""
    blocks = {
        "estimates": [reference_table(model.reference)] if model.reference else [],
        "verdicts": [
            verdict_table(model, with_limits=headline),
            declined_table(model, folded=not headline and bool(model.answered)),
        ],
        "posterior": chain_blocks(model, in_full),
    }
    several = len(model.answered) > 1
    if several or (model.answered and headline):
        blocks["estimates"].insert(0, coefficient_plot(model))
        blocks["speed"] = (
            [timing_plot(model), error_plot(model), timing_table(model)] if in_full and model.by_speed() else []
        )
    doubted = any(not result.right for result in model.answered)
    if (several and (in_full or doubted)) or (model.answered and not model.reference):
        blocks["estimates"].append(estimates_table(model, folded=not headline or len(model.parameters) > 18))
    return blocks


def _sections(blocks: dict[str, list[Block]]) -> list[Section]:
    """Empty blocks and sections are dropped, and keys made distinct and safe as ids and file names."""
    sections, taken = [], set[str]()
    for name, title in _SECTIONS.items():
        kept = []
        for block in sorted(
            blocks.get(name, []), key=lambda block: (not block.leading, block.folded and name == "posterior")
        ):
            if block.reading or block.panels or block.grids or block.equations or block.paragraph:
                key = safe_name(block.key)
                key = f"{key}-{len(taken)}" if key in taken else key
                taken.add(key)
                kept.append(replace(block, key=key))
        if kept:
            sections.append(Section(name, title, kept))
    return sections
