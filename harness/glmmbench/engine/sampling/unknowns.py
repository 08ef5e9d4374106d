"""Where a sampler keeps things in one vector: the parameters first, and then the random effects."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from glmmbench.model.model import Model


def effect_ranges(model: Model) -> list[slice]:
    """Each block's effects, column by column. The longest come first, which keeps their Hessian's factor sparse."""
    terms = [block.term for block in model.layout.blocks]
    ranges, start = {}, len(model.parameters)
    for index in sorted(range(len(terms)), key=lambda index: -len(terms[index].levels)):
        ranges[index] = slice(start, start := start + len(terms[index].levels) * len(terms[index].columns))
    return [ranges[index] for index in range(len(terms))]


def unknown_count(model: Model) -> int:
    """The parameters and the random effects."""
    return len(model.parameters) + model.layout.effect_count


def row_work(model: Model) -> int:
    """A measure of what one pass over the data costs, in units of roughly a nanosecond on any machine.

    Lengths of runs are planned from this and not from a clock, so that a seed repeats.
    """
    layout, parts = model.layout, model.predictors.values()
    fixed, random = sum(len(part.terms) for part in parts), sum(len(block.term.columns) for block in layout.blocks)
    per_row = 4 + fixed // 3 + 2 * random + 8 * (len(parts) - 1) + 12 * len(layout.constants)
    return 300 + model.nobs * per_row + model.layout.effect_count * (10 + len(model.parameters) // 2)


def sweep_work(model: Model) -> int:
    """The same measure for updating every unknown once, each from the rows that depend on it."""
    entries = sum(int((part.matrix != 0).sum()) + model.nobs * len(part.random) for part in model.predictors.values())
    constants = len(model.layout.constants)
    return (40 if constants else 10) * (entries + model.nobs * constants) + 500 * unknown_count(model)
