"""PyMC: NUTS by nutpie, on orthogonal columns."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from glmmbench.contract import Fit, Settings
from glmmbench.methods._shared.nuts import Chain, Nuts, Order

if TYPE_CHECKING:
    from glmmbench.model.model import Model

WARMUP = 400


@dataclass
class PyMC(Nuts):
    packages = ("pymc", "nutpie", "pytensor")

    low_rank: bool | None = None
    """nutpie's metric that follows the posterior's strongest correlations. By default, where a term is centred, unless
    that is on a parent, which removes them at less cost."""
    _compiled: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def prepare(self, model: Model) -> None:
        super().prepare(model)
        import nutpie
        import pytensor

        from glmmbench.methods._shared.pymc_model import build

        if model.fingerprint not in self._compiled:
            centred = self.centred_terms(model)
            # nutpie compiles with numba. PyTensor would also call a C++ compiler, with flags that Apple's rejects.
            with pytensor.config.change_flags(cxx=""):
                compiled = nutpie.compile_pymc_model(build(model, centred), var_names=_kept(model))
            self._compiled = {model.fingerprint: (compiled, centred)}

    def fit(self, model: Model, settings: Settings) -> Fit:
        import nutpie
        import pyarrow

        from glmmbench.methods._shared.centring import centred_on_parents

        self.prepare(model)
        compiled, centred = self._compiled[model.fingerprint]
        low_rank = self.low_rank
        if low_rank is None:
            low_rank = any(centred) and not centred_on_parents(model, centred)
        metric: dict[str, Any] = {"low_rank_modified_mass_matrix": True} if low_rank else {}

        def run_chain(order: Order) -> Chain:
            started = time.perf_counter()
            sampler = nutpie.sample(
                compiled,
                draws=order.draws,
                tune=WARMUP,
                chains=1,
                cores=1,
                seed=order.seed,
                target_accept=order.target_accept,
                progress_bar=False,
                blocking=False,
                return_raw_trace=True,
                **metric,
            )
            try:
                trace = sampler.wait(timeout=order.seconds)
            except TimeoutError:
                trace = sampler.abort()
            seconds = time.perf_counter() - started
            [draws], [statistics] = trace.get_arrow_trace()
            draws, statistics = (pyarrow.record_batch(batch).slice(WARMUP) for batch in (draws, statistics))
            parameters, *effects = (
                draws[name].flatten().to_numpy().reshape(-1, *compiled.shapes[name]) for name in _kept(model)
            )
            return Chain(parameters, effects, statistics["diverging"].to_numpy(zero_copy_only=False), seconds)

        return self.sample(model, settings, run_chain)


def _kept(model: Model) -> list[str]:
    return ["parameters", *(f"effects_{number}" for number in range(len(model.layout.blocks)))]
