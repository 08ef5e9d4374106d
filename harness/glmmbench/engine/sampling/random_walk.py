"""Random-walk Metropolis on all parameters and effects at once, with steps shaped by the curvature at the mode."""

import math

import numpy as np

from glmmbench.contract import Fit, Settings
from glmmbench.engine.sampling.density import POSITION, VALUES, Geometry, Scratch, Target, evaluate
from glmmbench.engine.sampling.layout import row_work
from glmmbench.engine.sampling.mcmc import PlacedChain
from glmmbench.engine.sampling.runner import running
from glmmbench.engine.sampling.sampler import Sampler
from glmmbench.engine.sampling.scales import with_correlations
from glmmbench.engine.sampling.target import approximate_posterior
from glmmbench.jit import kernel
from glmmbench.model.model import Model
from glmmbench.model.parts import Floats

_AIMED_ACCEPTANCE = 0.25
_WARM_UP_DRAWS = 100
_BUDGET = 15_000_000_000  # in units of `row_work`, for an ESS of 1,000
_MOST_DRAWS_PER_ESS = 25


@kernel
def _walk(
    target: Target,
    geometry: Geometry,
    scratch: Scratch,
    points: Floats,
    density: float,
    step: float,
    gain: float,
    thinning: int,
    seed: int,
    trace: Floats,
) -> tuple[float, float, int]:
    """Keep one point in `thinning`. Gives the last log density, the step size (tuned if `gain` > 0) and the moves made."""
    np.random.seed(seed)
    current, proposal, moves = points[0], points[1], 0
    for draw in range(len(trace)):
        for _ in range(thinning):
            for i in range(current.shape[1]):
                proposal[POSITION, i] = current[POSITION, i] + step * np.random.standard_normal()
            new_density = evaluate(target, geometry, scratch, proposal)
            accepted = np.log(np.random.random()) < new_density - density
            if accepted:
                density, moves = new_density, moves + 1
                for i in range(current.shape[1]):
                    current[POSITION, i], current[VALUES, i] = proposal[POSITION, i], proposal[VALUES, i]
            step *= 1.0 + gain * (accepted - _AIMED_ACCEPTANCE)
        for i in range(current.shape[1]):
            trace[draw, i] = current[VALUES, i]
    return density, step, moves


class _WalkingChain(PlacedChain):
    def __init__(self, rng: np.random.Generator, target: Target, geometry: Geometry) -> None:
        super().__init__(rng, target, geometry)
        self.thinning = 2 * len(geometry.centre)
        self.step, self.moves = 2.38 / math.sqrt(len(geometry.centre)), 0
        self.gain = 8 / (self.thinning * _WARM_UP_DRAWS)

    def advance(self, draws: int) -> Floats:
        trace = np.empty((draws, self.points.shape[2]))
        state = self.target, self.geometry, self.scratch, self.points, self.density, self.step
        self.density, self.step, moves = _walk(*state, self.gain, self.thinning, self.next_seed(), trace)
        self.moves += moves
        return trace


def walk_posterior(model: Model, plan: Sampler, settings: Settings) -> Fit:
    with running(model, plan, settings) as runner:
        target, geometry = approximate_posterior(model)
        chains = [_WalkingChain(rng, target, geometry) for rng in runner.generators]
        thinning = chains[0].thinning
        work = thinning * (row_work(model) + 15 * len(geometry.centre))
        for _ in runner.pieces(chains, _WARM_UP_DRAWS, work):
            pass
        for chain in chains:
            chain.gain, chain.moves = 0.0, 0
        most = max(plan.ess, 1000) * min(_MOST_DRAWS_PER_ESS, _BUDGET / 1000 / work / plan.chains)
        draws = runner.sample(chains, work, 500, max(int(most), 100))
    with_correlations(model, draws.parameters)
    rate = sum(chain.moves for chain in chains) / (thinning * draws.parameters[..., 0].size)
    note = f"The random walk accepted {rate:.0%} of its proposals, and kept one point in {thinning}."
    details = {"warmup": _WARM_UP_DRAWS, "thinning": thinning, "acceptance_rate": rate}
    return Fit(model, draws=draws, notes=(note, *runner.notes), details=details)
