"""Chains that jump between modes, and so weigh them exactly.

Each mode has its own coordinates, in which it is about a standard normal. A jump keeps the position and changes the
coordinates, and is accepted by the ratio of the two densities there. Every set of coordinates covers the whole
posterior, so the draws are right whichever one they were taken in.
"""

from collections.abc import Sequence

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Draws
from glmmbench.engine.sampling.chains.ensemble import PlacedChain
from glmmbench.engine.sampling.chains.multimodality import Mode, describe_rivals
from glmmbench.engine.sampling.chains.runner import Chain, Runner
from glmmbench.engine.sampling.posterior.constraints import with_correlations
from glmmbench.engine.sampling.posterior.density import POSITION

_SETTLING_JUMPS = 10
_AIMED_VISITS = 400  # to the lightest mode
_MOST_FIRST_DRAWS = 16_000  # more would be thinned


def sample_across(
    runner: Runner, by_mode: Sequence[Sequence[PlacedChain]], modes: list[Mode], work: float, most: int
) -> Draws:
    """Draws as reported, from chains that have been warmed up at each of these modes, the heaviest first."""
    chains = [_JumpingChain(own) for own in zip(*by_mode, strict=True)]
    runner.notes = ()
    draws = runner.sample(
        chains, work, int(min(_AIMED_VISITS / modes[-1].share, _MOST_FIRST_DRAWS) / len(chains)), most
    )
    runner.notes += (describe_rivals(modes[1:], modes[0]),)
    with_correlations(runner.model, draws.parameters)
    return draws


class _JumpingChain(Chain):
    def __init__(self, chains: Sequence[PlacedChain]) -> None:
        """`chains` are warmed up, one at each mode. One of them moves at a time."""
        super().__init__(chains[0].rng)
        self.chains, self.active = chains, 0
        self._volumes = [_log_volume(chain) for chain in chains]
        for _ in range(_SETTLING_JUMPS):
            self._jump()

    def advance(self, draws: int) -> Floats:
        trace = []
        for _ in range(draws):
            self._jump()
            trace.append(self.chains[self.active].advance(1))
            self.chains[self.active].history.clear()  # nothing is refitted from here on
        return np.concatenate(trace)

    def _jump(self) -> None:
        # It may stay, or two modes of equal mass would alternate for ever.
        chosen = int(self.rng.integers(len(self.chains)))
        if chosen != self.active:
            here, there = self.chains[self.active], self.chains[chosen]
            there.place(there.geometry, here.points[0, POSITION])
            loss = here.density + self._volumes[self.active] - there.density - self._volumes[chosen]
            if loss < self.rng.standard_exponential():
                self.active = chosen


def _log_volume(chain: PlacedChain) -> float:
    """The log Jacobian of the linear maps, which a chain's density leaves out."""
    geometry, count = chain.geometry, len(chain.geometry.axes)
    linear = np.linalg.slogdet(geometry.axes[:, :count])[1] + np.linalg.slogdet(chain.target.mixing[:, :count])[1]
    return float(linear + np.log(geometry.scales[count:]).sum())
