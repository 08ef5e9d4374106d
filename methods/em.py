"""EM for zero inflation, alternating a weighted count fit and a logistic fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from glmmbench.contract import Fit, Method, Settings
from glmmbench.model.features import BASIC, WIDER

if TYPE_CHECKING:
    from glmmbench.model.model import Model


class Em(Method):
    aim = "em"
    handles = BASIC | WIDER
    native = True
    packages = ("numba",)

    def supports(self, model: Model) -> str | None:
        from glmmbench.engine.obstacles import em_obstacle

        return em_obstacle(model)

    def prepare(self, model: Model) -> None:
        from glmmbench.engine.em import compile_em

        compile_em(model)

    def fit(self, model: Model, settings: Settings) -> Fit:
        from glmmbench.engine.em import fit_em

        return fit_em(model, settings.threads)
