"""The default: Laplace where its error is measured to be small, and quadrature where it is not."""

from __future__ import annotations

from typing import TYPE_CHECKING

from glmmbench.methods._shared.native import LaplaceEngine

if TYPE_CHECKING:
    from glmmbench.contract import Fit, Settings
    from glmmbench.model.model import Model


class Auto(LaplaceEngine):
    aim = "exact"

    def route(self, model: Model) -> None:
        """The default always runs."""

    def prepare(self, model: Model) -> None:
        from glmmbench.engine.laplace.fit import compile_laplace

        super().prepare(model)
        if model.family.is_linear and model.layout.has_ties:  # REML may need the general engine where ML did not
            compile_laplace(model)

    def fit(self, model: Model, settings: Settings) -> Fit:
        from glmmbench.engine.auto import fit_auto

        return fit_auto(model, settings.threads)
