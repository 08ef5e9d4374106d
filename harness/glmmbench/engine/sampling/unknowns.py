"""Where a sampler keeps things in one vector: the parameters first, and then the random effects."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from glmmbench.model.model import Model


def effect_ranges(model: Model) -> list[slice]:
    """Each block's effects, column by column. The longest come first, which keeps their Hessian's factor sparse."""
    terms = [block.term for block in model.layout.blocks]
    slots, start = {}, len(model.parameters)
    for index in sorted(range(len(terms)), key=lambda index: -len(terms[index].levels)):
        slots[index] = slice(start, start := start + len(terms[index].levels) * len(terms[index].columns))
    return [slots[index] for index in range(len(terms))]


def unknown_count(model: Model) -> int:
    """The parameters and the random effects."""
    return len(model.parameters) + model.layout.effect_count


def row_work(model: Model) -> int:
    """A measure of what one pass over the data costs, in units of roughly a nanosecond on any machine.

    Lengths of runs are planned from this and not from a clock, so that a seed repeats.
    """
    columns = sum(len(block.term.columns) for block in model.layout.blocks)
    per_row = (
        4 + model.layout.zi.stop // 3 + 2 * columns + 8 * (model.zi is not None) + 12 * bool(model.family.dispersion)
    )
    return 300 + model.nobs * per_row + model.layout.effect_count * (10 + len(model.parameters) // 2)


def sweep_work(model: Model) -> int:
    """The same measure for updating every unknown once, each from the rows that depend on it."""
    entries = sum(int((part.matrix != 0).sum()) + model.nobs * len(part.random) for part in model.predictors.values())
    per_entry = 40 if model.family.dispersion else 10
    return per_entry * (entries + model.nobs * bool(model.family.dispersion)) + 500 * unknown_count(model)
