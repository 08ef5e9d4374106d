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
        index: entry._replace(fit=replace(fit, posterior=tuple(fit.rows())))
        for index, entry in enumerate(entries)
        if (fit := entry.fit).posterior or ("posterior" in (entry.aim, fit.objective) and fit.estimates is not None)
    }
    estimated = {
        index: entry.fit.estimates
        for index, entry in enumerate(entries)
        if index not in sampled and entry.fit.estimates is not None
    }
    integrated = [values for index, values in estimated.items() if entries[index].fit.objective == "quadrature"]
    with np.errstate(all="ignore"):  # a wrong method's estimates can lie anywhere
        referee = Referee(model, list(estimated.values()), integrated)
        verdicts = {index: judge_optimiser(referee, entries[index], values) for index, values in estimated.items()}
        verdicts.update(zip(sampled, judge_samplers(referee, list(sampled.values())), strict=True))
    return [_completed(entry, verdicts.get(index)) for index, entry in enumerate(entries)]


def _completed(entry: Entry, verdict: Verdict | None) -> Verdict:
    fit = entry.fit
    is_late = fit.status == "timeout" or (fit.out_of_time and fit.status == "not_converged")
    if is_late and (verdict is None or verdict.verdict in ("differs", "unchecked")):
        return Verdict(entry.method, "out_of_time", "Its time ran out before it had an answer.")
    if verdict is None:
        return Verdict(entry.method, "unchecked", "It gave no estimates.")
    return verdict
