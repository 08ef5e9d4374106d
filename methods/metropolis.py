"""Random-walk Metropolis, with a proposal shaped by the posterior's curvature."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from glmmbench.contract import Fit, Settings
from glmmbench.engine.sampling.sampler import Sampler, too_slow
from glmmbench.engine.sampling.unknowns import row_work, unknown_count
from glmmbench.model.features import BASIC, WIDER

if TYPE_CHECKING:
    from glmmbench.model.model import Model

MOST_WORK = 500_000
"""Unknowns times `row_work`: an independent draw takes a few proposals for each unknown."""


@dataclass
class Metropolis(Sampler):
    handles = BASIC | WIDER

    def supports(self, model: Model) -> str | None:
        if unknown_count(model) * row_work(model) > MOST_WORK and not self.draws:
            return too_slow("A random walk", model, "metropolis")
        return super().supports(model)

    def fit(self, model: Model, settings: Settings) -> Fit:
        from glmmbench.engine.sampling.chains.jumps import sample_posterior
        from glmmbench.engine.sampling.random_walk import WalkingEnsemble

        return sample_posterior(WalkingEnsemble, model, self, settings)
