"""A cheaper likeness of a model with a series or a field, on which the first steps of its search are taken."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from glmmbench.model.model import Model
from glmmbench.model.structures._dependent import Dependent

_ROWS, _LEAST_SAVING = 25_000, 8


def thinned(model: Model) -> Model | None:
    """None unless it has one dependent term, and the likeness is much cheaper and keeps every parameter."""
    terms = [block.term for block in model.layout.blocks if block.term.structure.name]
    structure = terms[0].structure
    if len(terms) > 1 or terms[0] not in model.cond.random or not isinstance(structure, Dependent):
        return None
    is_taken = _few_series(structure, model.nobs) if structure.is_chain else structure.sampled_levels()
    if is_taken is None:
        return None
    sample = model.subset(is_taken[terms[0].codes])
    random, place = list(sample.cond.random), model.cond.random.index(terms[0])
    fewer, codes = structure.sketched(random[place].codes)
    random[place] = replace(random[place], levels=fewer.levels, codes=codes, structure=fewer)
    return (
        sample.replace(cond=replace(sample.cond, random=tuple(random)))
        if sample.parameters == model.parameters
        else None
    )


def _few_series(structure: Dependent, rows: int) -> NDArray[np.bool_] | None:
    """The levels of every so many groups."""
    if (step := rows // _ROWS) < _LEAST_SAVING:
        return None
    is_taken = structure.groups.codes % step == 0
    return is_taken if 1 < np.bincount(structure.groups.codes[is_taken]).max() < _ROWS / 20 else None
