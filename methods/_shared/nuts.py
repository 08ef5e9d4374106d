"""What PyMC and Stan share: the models that they take, and chains that each get their part of the time."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from glmmbench.contract import Draws, Fit, Settings
from glmmbench.methods._shared.peer import WITH_LIKELIHOOD, PythonPeer
from glmmbench.methods._shared.sampler import OutsideSampler, Round
from glmmbench.model.features import DISPERSION_FORMULA, families, links

if TYPE_CHECKING:
    from glmmbench.arrays import Floats
    from glmmbench.model.model import Model

FIRST_LENGTH = 1000
TOLERATED_DIVERGENCES = 0.002
"""With a larger share, it starts again with smaller steps."""
CAREFUL = 0.95


class Order(NamedTuple):
    """A request for one chain, which is to be stopped after `seconds`."""

    draws: int
    seed: int
    target_accept: float
    seconds: float


class Chain(NamedTuple):
    """Each array starts with the draws after the warm-up, of which there may be none."""

    parameters: Floats
    effects: list[Floats]
    diverging: Floats
    seconds: float


@dataclass
class Nuts(OutsideSampler, PythonPeer):
    aim = "posterior"
    handles = (
        WITH_LIKELIHOOD
        | families("gamma", "lognormal", "beta", "truncated_nbinom1")
        | links("log", "probit", "cloglog")
        | DISPERSION_FORMULA
        | {"weights", "structure:ar1", "structure:ou", "structure:matern", "structure:gr", "structure:s"}
    )
    helpers = ("arviz_stats.base",)

    centred: bool | None = None
    """Sample the random effects themselves, not standard normals times their SD. By default, the well-measured ones."""
    target_accept: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.target_accept < 1:
            raise ValueError("target_accept must lie between 0 and 1")

    def supports(self, model: Model) -> str | None:
        if model.family.response.is_share and not model.family.link.gives_logit:
            return f"Under the {model.family.link} link a share can pass 1, and NUTS cannot follow such an edge."
        return None

    def centred_terms(self, model: Model) -> list[bool]:
        from glmmbench.methods._shared.centring import may_be_centred, well_measured

        if self.centred is None:
            return well_measured(model)
        return [self.centred and may_be_centred(block) for block in model.layout.blocks]

    def sample(self, model: Model, settings: Settings, run_chain: Callable[[Order], Chain]) -> Fit:
        target_accept = self.target_accept

        def run_round(asked: Round) -> Fit:
            nonlocal target_accept
            started = time.perf_counter()
            fit = _side_by_side(model, run_chain, asked, target_accept, settings.threads)
            spent = time.perf_counter() - started
            diverged = fit.draws and fit.draws.divergences > TOLERATED_DIVERGENCES * fit.draws.parameters[..., 0].size
            # Smaller steps take up to twice as long.
            if not (diverged and target_accept < CAREFUL and asked.seconds > 3 * spent):
                return fit
            target_accept = CAREFUL
            again = run_round(asked._replace(seconds=asked.seconds - spent))
            times = {name: getattr(fit, name) + getattr(again, name) for name in ("seconds", "cpu_seconds")}
            return replace(again, **times)

        return self.in_rounds(run_round, FIRST_LENGTH, settings)


def _side_by_side(
    model: Model, run_chain: Callable[[Order], Chain], asked: Round, target_accept: float, threads: int
) -> Fit:
    """Each thread runs its chains in turn. If time runs out, all are cut to the length of the shortest."""
    import numpy as np

    deadline, cpu_before = time.perf_counter() + asked.seconds, sum(os.times()[:4])

    def run_in_turn(seeds: list[int]) -> list[Chain]:
        return [
            run_chain(Order(asked.draws, seed, target_accept, max(deadline - time.perf_counter(), 0.01) / left))
            for seed, left in zip(seeds, range(len(seeds), 0, -1), strict=True)
        ]

    queues = [seeds.tolist() for seeds in np.array_split(asked.seeds, min(threads, len(asked.seeds)))]
    with ThreadPoolExecutor(len(queues)) as pool:
        by_thread = list(pool.map(run_in_turn, queues))
    chains = [chain for own in by_thread for chain in own]
    draws = None
    if length := min(len(chain.parameters) for chain in chains):
        by_term = zip(*(chain.effects for chain in chains), strict=True)
        draws = Draws(
            np.stack([chain.parameters[:length] for chain in chains]),
            tuple(np.stack([effects[:length] for effects in term]) for term in by_term),
            divergences=int(sum(chain.diverging[:length].sum() for chain in chains)),
        )
    return Fit(
        model,
        draws=draws,
        details={"target_accept": target_accept},
        seconds=max(sum(chain.seconds for chain in own) for own in by_thread),
        cpu_seconds=sum(os.times()[:4]) - cpu_before,
    )
