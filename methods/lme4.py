"""lme4 in R: glmer, glmer.nb and lmer by maximum likelihood."""

from __future__ import annotations

from typing import TYPE_CHECKING

from glmmbench.contract import Fit, Settings
from glmmbench.methods._shared.r.method import RMethod
from glmmbench.methods._shared.scope import out_of_scope

if TYPE_CHECKING:
    from glmmbench.model.model import Model

FAMILIES = ("poisson", "binomial", "geometric", "nbinom2", "gaussian")


class Lme4(RMethod):
    aim = "laplace"
    script = "lme4"
    r_package = "lme4"

    def supports(self, model: Model) -> str | None:
        if not model.layout.blocks:
            return "lme4 needs at least one random effect."
        return out_of_scope(model, "lme4", FAMILIES, random=True)

    def fit(self, model: Model, settings: Settings) -> Fit:
        return self.optimise(model, settings)
