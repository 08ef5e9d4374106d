"""PyMC: NUTS by nutpie, on centred predictors."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from glmmbench.contract import Draws, Fit, Settings
from glmmbench.methods._sampler import OutsideSampler
from glmmbench.methods._scope import WITH_LIKELIHOOD, not_installed, out_of_scope

if TYPE_CHECKING:
    from glmmbench.model.model import Model

FIRST_LENGTH = 1000
TOLERATED_DIVERGENCES = 0.002
"""With a larger share, it starts again with smaller steps."""


@dataclass
class PyMC(OutsideSampler):
    aim = "posterior"
    packages = ("pymc", "nutpie", "pytensor")

    centred: bool = False
    """Sample the random effects themselves, not standard normals times their SD. Faster only for well-measured groups."""
    _compiled: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def unavailable(self) -> str | None:
        return not_installed("pymc", "nutpie")

    def supports(self, model: Model) -> str | None:
        return out_of_scope(model, "PyMC", WITH_LIKELIHOOD, random=True, zero_part=WITH_LIKELIHOOD, priors=True)

    def prepare(self, model: Model) -> None:
        import nutpie

        from glmmbench.methods._pymc_model import build

        if model.fingerprint not in self._compiled:
            kept = ["parameters", *(f"effects_{number}" for number in range(len(model.layout.blocks)))]
            self._compiled = {model.fingerprint: nutpie.compile_pymc_model(build(model, self.centred), var_names=kept)}

    def fit(self, model: Model, settings: Settings) -> Fit:
        import nutpie

        deadline = time.perf_counter() + 0.95 * settings.timeout
        self.prepare(model)
        target_accept = 0.8

        def run_round(length: int, seeds: list[int]) -> Fit:
            nonlocal target_accept
            sampler = nutpie.sample(
                self._compiled[model.fingerprint],
                draws=length,
                chains=len(seeds),
                cores=settings.threads,
                seed=seeds[0],
                target_accept=target_accept,
                save_warmup=False,
                progress_bar=False,
                blocking=False,
            )
            try:
                trace = sampler.wait(timeout=max(deadline - time.perf_counter(), 0))
            except BaseException:
                sampler.cancel()
                raise
            diverging = trace.sample_stats["diverging"].to_numpy()
            if diverging.mean() > TOLERATED_DIVERGENCES and target_accept == 0.8:
                target_accept = 0.95
                return run_round(length, seeds)
            effects = tuple(trace.posterior[f"effects_{k}"].to_numpy() for k in range(len(model.layout.blocks)))
            draws = Draws(trace.posterior["parameters"].to_numpy(), effects, divergences=int(diverging.sum()))
            return Fit(model, draws=draws, details={"target_accept": target_accept})

        try:
            return self.in_rounds(run_round, FIRST_LENGTH, settings)
        except TimeoutError:
            return Fit(model, status="timeout", notes=(f"Its chains did not finish within {settings.timeout:g} s.",))
