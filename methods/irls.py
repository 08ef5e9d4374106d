"""Iteratively reweighted least squares, for models without random effects or a zero part."""

from __future__ import annotations

from typing import TYPE_CHECKING

from glmmbench.methods._shared.likelihood import LaplaceEngine

if TYPE_CHECKING:
    from glmmbench.model.model import Model


class Irls(LaplaceEngine):
    """Without random effects, each step of the Laplace engine is one weighted least-squares solve."""

    aim = "exact"

    def supports(self, model: Model) -> str | None:
        if model.layout.blocks:
            return "IRLS does not fit random effects."
        return "IRLS has no zero part." if model.zi else None
