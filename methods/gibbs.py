"""Gibbs sampling the BUGS way: latent structural zeros, and one parameter at a time on the columns as given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from glmmbench.contract import Fit, Settings
from glmmbench.engine.sampling.sampler import Sampler

if TYPE_CHECKING:
    from glmmbench.model.model import Model

MOST_CELLS = 50_000
"""Rows times parameters, which a sweep visits several times over."""


@dataclass
class Gibbs(Sampler):
    def supports(self, model: Model) -> str | None:
        if any(len(block.term.columns) > 1 for block in model.layout.blocks):
            return "it has no update for correlated random effects; use 'mcmc', or (x||g)"
        if model.nobs * len(model.parameters) > MOST_CELLS:
            return (
                f"one at a time is too slow for {len(model.parameters)} parameters on {model.nobs:,} rows; use 'mcmc'"
            )
        return super().supports(model)

    def fit(self, model: Model, settings: Settings) -> Fit:
        from glmmbench.engine.sampling.gibbs import gibbs_posterior

        return gibbs_posterior(model, self, settings)
