"""A verdict and one plain sentence for every fit of a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from glmmbench.judge.verdicts.record import LIMITS, Entry, Verdict

if TYPE_CHECKING:
    from glmmbench.model.model import Model

__all__ = ["LIMITS", "Entry", "Verdict", "judge_model"]


def judge_model(model: Model, entries: Sequence[Entry]) -> list[Verdict]:
    """One verdict for each entry, in order. Give every record of the model, failures included."""
    import numpy as np

    from glmmbench.judge.referee.referee import Referee
    from glmmbench.judge.verdicts.optimisers import judge_optimiser
    from glmmbench.judge.verdicts.samplers import judge_samplers

    sampled = {  # a method may also give a posterior's means and SDs without draws
        index: Entry(method, aim, replace(fit, posterior=tuple(fit.rows())))
        for index, (method, aim, fit) in enumerate(entries)
        if fit.posterior or (aim == "posterior" and fit.estimates is not None)
    }
    estimated = {
        index: entry.fit.estimates
        for index, entry in enumerate(entries)
        if index not in sampled and entry.fit.estimates is not None
    }
    referee = Referee(model, list(estimated.values()))
    with np.errstate(all="ignore"):  # a wrong method's estimates can lie anywhere
        verdicts = {index: judge_optimiser(referee, entries[index], values) for index, values in estimated.items()}
        verdicts.update(zip(sampled, judge_samplers(referee, list(sampled.values())), strict=True))
    return [
        verdicts.get(index) or Verdict(method, "unchecked", f"It gave no estimates (status {fit.status}).")
        for index, (method, _, fit) in enumerate(entries)
    ]
