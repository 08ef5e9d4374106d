"""Gibbs sampling the BUGS way: latent structural zeros, and one parameter at a time on the columns as given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from glmmbench.contract import Fit, Settings
from glmmbench.engine.sampling.sampler import Sampler, too_slow
from glmmbench.engine.sampling.unknowns import sweep_work

if TYPE_CHECKING:
    from glmmbench.model.model import Model

MOST_SWEEP_WORK = 150_000
"""Past this, the budget holds too few sweeps for a mixed model to converge."""


@dataclass
class Gibbs(Sampler):
    def supports(self, model: Model) -> str | None:
        if any(len(block.term.columns) > 1 for block in model.layout.blocks):
            return "It has no update for correlated random effects. Use mcmc, or (x||g)."
        if sweep_work(model) > MOST_SWEEP_WORK and not self.draws:
            return too_slow("Updating one unknown at a time", model, "gibbs")
        return super().supports(model)

    def fit(self, model: Model, settings: Settings) -> Fit:
        from glmmbench.engine.sampling.gibbs import gibbs_posterior

        return gibbs_posterior(model, self, settings)
