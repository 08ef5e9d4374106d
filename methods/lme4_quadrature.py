"""lme4's glmer with `nAGQ`: adaptive Gauss-Hermite quadrature for one random effect."""

from __future__ import annotations

from typing import TYPE_CHECKING

from glmmbench.contract import Fit, Settings
from glmmbench.methods._shared.peer import quadrature_obstacle
from glmmbench.methods._shared.r.mermod import HANDLED, obstacle
from glmmbench.methods._shared.r.method import RMethod

if TYPE_CHECKING:
    from glmmbench.model.model import Model

NODES, MOST_NODES = 25, 100
"""The most that its manual calls reasonable, and the most that it takes."""
WIDE_SD = 8.0  # past this, the fewer nodes leave an error in the standard errors


class Lme4Quadrature(RMethod):
    aim = "exact"
    implementation = "lme4"
    handles = HANDLED
    slow = True
    script = "lme4"
    r_package = "lme4"

    def supports(self, model: Model) -> str | None:
        return obstacle(model, "lme4") or quadrature_obstacle(model, "lme4", 1)

    def fit(self, model: Model, settings: Settings) -> Fit:
        fit = self.optimise(model, settings, nodes=NODES)
        if fit.estimates is not None and fit.estimates[-1] > WIDE_SD:  # only the second fit is timed
            return self.optimise(model, settings, nodes=MOST_NODES)
        return fit
