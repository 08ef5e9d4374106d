"""Random-walk Metropolis on all parameters and effects at once, with steps shaped by the curvature of the posterior."""

import math

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.addresses import call
from glmmbench.compiled.jit import kernel
from glmmbench.compiled.vectors import add_scaled, set_scaled
from glmmbench.contract import Fit, Settings
from glmmbench.engine.sampling.chains.ensemble import PlacedChain, refit_to_history
from glmmbench.engine.sampling.chains.jumps import sample_across
from glmmbench.engine.sampling.chains.multimodality import checked_against, missed_rivals, posterior_modes
from glmmbench.engine.sampling.chains.runner import Runner, running
from glmmbench.engine.sampling.hamiltonian import copy_lines
from glmmbench.engine.sampling.posterior.approximation import approximate_posterior
from glmmbench.engine.sampling.posterior.constraints import with_correlations
from glmmbench.engine.sampling.posterior.density import POSITION, Geometry, Scratch, Target
from glmmbench.engine.sampling.sampler import Sampler
from glmmbench.engine.sampling.unknowns import row_work
from glmmbench.model.model import Model

_AIMED_ACCEPTANCE = 0.25
_WINDOWS, _FINAL_TUNING = (75, 200), 50
_MOST_NOISE = 100_000
_BUDGET = 15_000_000_000  # in units of `row_work`, for an ESS of 1,000


@kernel
def _walk(
    target: Target,
    geometry: Geometry,
    scratch: Scratch,
    points: Floats,
    density: float,
    step: float,
    gain: float,
    noise: Floats,
    thresholds: Floats,
    trace: Floats,
) -> tuple[float, float, int]:
    """Gives the last log density, the step size (tuned if `gain` > 0) and the moves made.

    `noise` and `thresholds` have an entry for each draw and each of the proposals that lead to it.
    """
    current, proposal, moves = points[0], points[1], 0
    for draw in range(len(trace)):
        for attempt in range(noise.shape[1]):
            set_scaled(proposal[POSITION], current[POSITION], 1.0)
            add_scaled(proposal[POSITION], noise[draw, attempt], step)
            new_density = call(target.evaluate, (target, geometry, scratch, proposal))
            accepted = density - new_density < thresholds[draw, attempt]
            if accepted:
                density, moves = new_density, moves + 1
                copy_lines(proposal, current)
            step *= 1.0 + gain * (accepted - _AIMED_ACCEPTANCE)
        copy_lines(current, trace[draw])
    return density, step, moves


class _WalkingChain(PlacedChain):
    def __init__(self, rng: np.random.Generator, target: Target, geometry: Geometry) -> None:
        super().__init__(rng, target, geometry)
        self.thinning = 2 * len(geometry.centre)
        self.step, self.moves, self.tries = 2.38 / math.sqrt(len(geometry.centre)), 0, 0
        self.gain = 6 / (self.thinning * _FINAL_TUNING)

    def advance(self, draws: int) -> Floats:
        size = self.points.shape[2]
        trace, batch = np.empty((draws, 3, size)), 1 + _MOST_NOISE // (size * self.thinning)
        for part in np.split(trace, range(batch, draws, batch)):
            shape = len(part), self.thinning
            noise, thresholds = self.rng.standard_normal((*shape, size)), self.rng.standard_exponential(shape)
            state = self.target, self.geometry, self.scratch, self.points, self.density, self.step
            self.density, self.step, moves = _walk(*state, self.gain, noise, thresholds, part)
            self.moves, self.tries = self.moves + moves, self.tries + thresholds.size
        return self.record(trace)


def _warmed_up(runner: Runner, guide: Fit) -> tuple[list[_WalkingChain], float, int]:
    """Chains around this mode, the work of a draw, and the proposals that the warm-up took."""
    target, geometry = approximate_posterior(guide)
    chains = [_WalkingChain(rng, target, geometry) for rng in runner.generators]
    work = chains[0].thinning * (row_work(runner.model) + 15 * len(geometry.centre))
    for window in _WINDOWS:
        runner.discard(chains, window, work)
        refit_to_history(chains, with_bends=window == _WINDOWS[-1])
    runner.discard(chains, _FINAL_TUNING, work)
    warm_up = chains[0].tries
    for chain in chains:
        chain.gain, chain.moves, chain.tries = 0.0, 0, 0
    return chains, work, warm_up


def walk_posterior(model: Model, plan: Sampler, settings: Settings) -> Fit:
    with running(model, plan, settings) as runner:
        modes = posterior_modes(model)
        if (guide := modes[0].fit).estimates is None:
            return guide
        chains, work, warm_up = _warmed_up(runner, guide)
        most = runner.budget(work, _BUDGET)
        draws = runner.sample(chains, work, 500, most)
        with_correlations(model, draws.parameters)
        if (rivals := missed_rivals(modes, draws)) and not runner.out_of_time:
            by_mode = [chains, *(_warmed_up(runner, mode.fit)[0] for mode in rivals)]
            draws = sample_across(runner, by_mode, [modes[0], *rivals], work, most)
    rate = sum(chain.moves for chain in chains) / sum(chain.tries for chain in chains)
    thinning = chains[0].thinning * runner.thinning
    note = f"The random walk accepted {rate:.0%} of its proposals, and kept one point in {thinning}."
    details = {"warmup": warm_up, "thinning": thinning, "acceptance_rate": rate}
    fit = Fit(model, draws=draws, notes=(note, *runner.notes), details=details)
    return checked_against(modes, fit)
