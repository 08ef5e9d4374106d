"""Random-walk Metropolis, with a proposal shaped by the curvature at the mode."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from glmmbench.contract import Fit, Settings
from glmmbench.engine.sampling.layout import effect_count, row_work
from glmmbench.engine.sampling.sampler import Sampler

if TYPE_CHECKING:
    from glmmbench.model.model import Model

MOST_UNKNOWNS = 200
MOST_WORK = 2_000_000
"""Unknowns times `row_work`: an independent draw takes a few proposals for each unknown."""


@dataclass
class Metropolis(Sampler):
    def supports(self, model: Model) -> str | None:
        unknowns = len(model.parameters) + effect_count(model)
        if unknowns > MOST_UNKNOWNS or unknowns * row_work(model) > MOST_WORK:
            return f"a random walk is too slow for {unknowns:,} unknowns on {model.nobs:,} rows; use 'mcmc'"
        return super().supports(model)

    def fit(self, model: Model, settings: Settings) -> Fit:
        from glmmbench.engine.sampling.random_walk import walk_posterior

        return walk_posterior(model, self, settings)
