"""JAGS through R: its base samplers, one node at a time, on the columns as given."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from glmmbench.contract import Draws, Fit, Settings
from glmmbench.methods._r_method import RMethod
from glmmbench.methods._sampler import OutsideSampler
from glmmbench.methods._scope import WITH_LIKELIHOOD, out_of_scope

if TYPE_CHECKING:
    from glmmbench.model.model import Model

EFFECTS_THINNING = 10
FIRST_WORK = 4e6
"""Rows times parameters times draws in the first round, which then takes a few seconds."""


@dataclass
class Jags(OutsideSampler, RMethod):
    aim = "posterior"
    script = "jags"
    r_packages = ("rjags",)

    def supports(self, model: Model) -> str | None:
        return out_of_scope(model, "JAGS", WITH_LIKELIHOOD, random=True, zero_part=WITH_LIKELIHOOD, priors=True)

    def fit(self, model: Model, settings: Settings) -> Fit:
        import numpy as np

        from glmmbench.methods._jags_model import Program

        program = Program(model)
        blocks = [f"u{number}" for number in range(1, len(model.layout.blocks) + 1)]

        def run_round(length: int, seeds: list[int]) -> Fit:
            request = {
                "program": program.text,
                "data": program.data,
                "chains": [{"seed": seed, "starts": program.starting_values(seed)} for seed in seeds],
                "draws": length,
                "warmup": max(min(length, 300), length // 10),
                "blocks": blocks,
                "thinning": EFFECTS_THINNING,
            }
            reply, fit = self.call(model, settings, request)
            chains = reply["chains"]
            effects = tuple(np.stack([chain[block] for chain in chains]) for block in blocks)
            return replace(fit, draws=Draws(np.stack([chain["par"] for chain in chains]), effects, EFFECTS_THINNING))

        return self.in_rounds(run_round, min(FIRST_WORK / (model.nobs * len(model.parameters)), 3000), settings)
