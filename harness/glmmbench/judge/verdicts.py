"""A verdict and one plain sentence for every fit of a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from glmmbench.judge.verdicts_record import LIMITS, Entry, Verdict

if TYPE_CHECKING:
    from glmmbench.model.model import Model

__all__ = ["LIMITS", "Entry", "Verdict", "judge_model"]


def judge_model(model: Model, entries: Sequence[Entry]) -> list[Verdict]:
    """One verdict for each entry, in order. Give every record of the model, failures included."""
    return [Verdict(method, "unchecked", "Not yet scored.", claimed_loglik=fit.loglik) for method, _, fit in entries]
