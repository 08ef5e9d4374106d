"""PyMC: NUTS by nutpie, on centred predictors."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from glmmbench.contract import Draws, Fit, Settings
from glmmbench.methods._shared.peer import WITH_LIKELIHOOD, PythonPeer
from glmmbench.methods._shared.sampler import SHORTEST_KEPT, OutsideSampler, Round
from glmmbench.model.features import DISPERSION_FORMULA, families, links

if TYPE_CHECKING:
    from glmmbench.model.model import Model

FIRST_WORK = 2e6
"""Rows times draws in the first round."""
TOLERATED_DIVERGENCES = 0.002
"""With a larger share, it starts again with smaller steps."""
CAREFUL = 0.95


@dataclass
class PyMC(OutsideSampler, PythonPeer):
    aim = "posterior"
    handles = (
        WITH_LIKELIHOOD
        | families("gamma", "lognormal", "beta", "truncated_nbinom1")
        | links("log", "probit", "cloglog")
        | DISPERSION_FORMULA
        | {"weights"}
    )
    packages = ("pymc", "nutpie", "pytensor")
    helpers = ("arviz_stats.base",)

    centred: bool = False
    """Sample the random effects themselves, not standard normals times their SD. Suits well-measured groups only."""
    low_rank: bool = False
    """nutpie's experimental mass matrix, which follows the posterior's strongest correlations."""
    target_accept: float = 0.8
    _compiled: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.target_accept < 1:
            raise ValueError("target_accept must lie between 0 and 1")

    def supports(self, model: Model) -> str | None:
        if model.family.response.is_share and not model.family.link.gives_logit:
            return "Under the log link a share can pass 1, and PyMC's NUTS cannot follow such an edge."
        return None

    def prepare(self, model: Model) -> None:
        super().prepare(model)
        import nutpie
        import pytensor

        from glmmbench.methods._shared.pymc_model import build

        if model.fingerprint not in self._compiled:
            kept = ["parameters", *(f"effects_{number}" for number in range(len(model.layout.blocks)))]
            # nutpie compiles with numba. PyTensor would also call a C++ compiler, with flags that Apple's rejects.
            with pytensor.config.change_flags(cxx=""):
                compiled = nutpie.compile_pymc_model(build(model, self.centred), var_names=kept)
            self._compiled = {model.fingerprint: compiled}

    def fit(self, model: Model, settings: Settings) -> Fit:
        import nutpie

        self.prepare(model)
        target_accept = self.target_accept
        metric: dict[str, Any] = {"low_rank_modified_mass_matrix": True} if self.low_rank else {}

        def run_round(request: Round) -> Fit:
            nonlocal target_accept
            started = time.perf_counter()
            sampler = nutpie.sample(
                self._compiled[model.fingerprint],
                draws=request.draws,
                chains=len(request.seeds),
                cores=settings.threads,
                seed=request.seeds[0],
                target_accept=target_accept,
                save_warmup=False,
                progress_bar=False,
                blocking=False,
                **metric,
            )
            try:
                trace = sampler.wait(timeout=max(request.seconds, 0))
            except BaseException as error:
                sampler.cancel()
                if isinstance(error, TimeoutError):
                    return Fit(model)
                raise
            diverging = trace.sample_stats["diverging"].to_numpy()
            spent = time.perf_counter() - started
            # Smaller steps take up to twice as long.
            if diverging.mean() > TOLERATED_DIVERGENCES and target_accept < CAREFUL and request.seconds > 3 * spent:
                target_accept = CAREFUL
                return run_round(request._replace(seconds=request.seconds - spent))
            effects = tuple(trace.posterior[f"effects_{k}"].to_numpy() for k in range(len(model.layout.blocks)))
            draws = Draws(trace.posterior["parameters"].to_numpy(), effects, divergences=int(diverging.sum()))
            return Fit(model, draws=draws, details={"target_accept": target_accept})

        return self.in_rounds(run_round, min(max(FIRST_WORK / model.nobs, SHORTEST_KEPT), 1000), settings)
