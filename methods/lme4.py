"""lme4 in R: glmer, glmer.nb and lmer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from glmmbench.contract import Fit, Settings
from glmmbench.methods._shared.peer import USUAL_LINKS
from glmmbench.methods._shared.r.method import RMethod
from glmmbench.model.features import RANDOM_EFFECTS, families

if TYPE_CHECKING:
    from glmmbench.model.model import Model


class Lme4(RMethod):
    aim = "laplace"
    handles = (
        families("poisson", "binomial", "geometric", "nbinom2", "gaussian")
        | USUAL_LINKS
        | RANDOM_EFFECTS
        | {"offset", "weights", "reml"}
    )
    script = "lme4"
    r_package = "lme4"

    def supports(self, model: Model) -> str | None:
        if model.family.name == "nbinom2" and model.family.chosen_link:
            return "lme4's glmer.nb has only the log link."
        if model.family.name == "gaussian" and model.family.chosen_link:
            return (
                "glmer does not maximise the likelihood over a Gaussian's sigma, so lme4 has only lmer's identity link."
            )
        if model.weights is not None and model.family.name in ("nbinom2", "geometric"):
            return "lme4's weighted negative binomial is not the fit to that many copies of each row."
        return None if model.layout.blocks else "lme4 needs at least one random effect."

    def fit(self, model: Model, settings: Settings) -> Fit:
        return self.optimise(model, settings)
