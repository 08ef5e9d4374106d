"""Our fast sampler: Hamiltonian chains, for a posterior that a change of variables has made about standard normal.

The motion under the standard normal is a rotation, which is followed exactly; only what the posterior adds to it is
integrated, by half kicks on either side. Where that is small, one gradient gives an independent draw.

A trajectory whose energy wanders is run again with half the step, until it is smooth. The move stays reversible because
it is refused unless every longer step is rough from the far end too. So a funnel's neck gets short steps without
slowing the rest of the posterior, and a divergence means that even the shortest step failed.
"""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.vectors import dot, set_scaled
from glmmbench.contract import Draws, Fit
from glmmbench.engine.sampling.chains.ensemble import Ensemble, PositionedChain
from glmmbench.engine.sampling.chains.runner import MixingPoorly
from glmmbench.engine.sampling.posterior.approximation import Approximation
from glmmbench.engine.sampling.posterior.density import (
    GRADIENT,
    POSITION,
    Posterior,
    copy_point,
    log_density,
)
from glmmbench.engine.sampling.unknowns import row_work

_ROUGH_ENERGY = 5.0
_MOMENTUM = 3
_LONGEST_STEP = 2.5
_HALVINGS = 7
_MOST_STEPS = 128
_AIMED_ACCEPTANCE = 0.83
_SMOOTH, _ROUGH, _OUTSIDE = range(3)
_DURATION = 1.7  # a little over a quarter turn, which takes a standard normal to an independent point
_LONG, _LONG_SHARE = 4.0, 0.15
_SETTLING, _WINDOWS, _FINAL_TUNING = 10, (25, 75, 150, 300, 600), 25
_NEARLY_NORMAL_STEP = 0.85
_MILD_STEP = 0.6  # where steps can be this long, there is no far tail for long trajectories to reach
_RETUNINGS, _PATIENCE = 2, 12.0
_QUICK_WORK = 15_000_000  # a chain that can be this long at once has its fixed costs repaid
_MOST_DRAWS_PER_ESS = 100


@routine
def _follow(
    posterior: Posterior, point: Floats, energy: float, step: float, steps: int
) -> tuple[int, float, float, int]:
    """Move a point, whose last row is its momentum. Gives the outcome, log density, energy and steps taken."""
    position, gradient, momentum = point[POSITION], point[GRADIENT], point[_MOMENTUM]
    cosine, sine, kick = np.cos(step), np.sin(step), 0.5 * step
    lowest, highest, density = energy, energy, 0.0
    for taken in range(1, steps + 1):
        for i in range(len(position)):
            here = position[i]
            pushed = momentum[i] + kick * (gradient[i] + here)
            position[i], momentum[i] = cosine * here + sine * pushed, cosine * pushed - sine * here
        density = log_density(posterior, point)
        if density == -np.inf:
            return _OUTSIDE, density, energy, taken
        energy = -density
        for i in range(len(position)):
            momentum[i] += kick * (gradient[i] + position[i])
            energy += 0.5 * momentum[i] * momentum[i]
        if not (energy - lowest < _ROUGH_ENERGY and highest - energy < _ROUGH_ENERGY):
            return _ROUGH, density, energy, taken
        lowest, highest = min(lowest, energy), max(highest, energy)
    return _SMOOTH, density, energy, steps


@kernel
def transitions(
    posterior: Posterior,
    points: Floats,
    density: float,
    step_size: float,
    gain: float,
    momenta: Floats,
    dice: Floats,
    trace: Floats,
) -> tuple[float, float, int, int, int]:
    """Make `len(trace)` transitions from `points[0]`, whose log density is given.

    Gives the last log density, the step size, and the numbers of moves, divergences and gradients. `points` has room
    for three points with their momenta. Each row of `dice` has a trajectory's duration and two uniform numbers.
    A `gain` above 0 tunes the step size, as only a warm-up may.
    """
    current, proposal, probe = points[0], points[1], points[2]
    moves = divergences = gradients = 0
    for draw in range(len(trace)):
        set_scaled(current[_MOMENTUM], momenta[draw], 1.0)
        energy, time = 0.5 * dot(momenta[draw], momenta[draw]) - density, dice[draw, 0]
        steps = min(max(1, int(time / step_size + dice[draw, 1])), _MOST_STEPS)
        step = min(time / steps, 2.0 * step_size)
        outcome, halvings, new_density, new_energy = _ROUGH, -1, density, energy
        while outcome == _ROUGH and halvings < _HALVINGS:
            halvings += 1
            copy_point(current, proposal)
            finer = 1 << halvings
            outcome, new_density, new_energy, taken = _follow(posterior, proposal, energy, step / finer, steps * finer)
            gradients += taken
        divergences += outcome == _ROUGH
        chance = min(1.0, np.exp(energy - new_energy)) if outcome == _SMOOTH else 0.0
        accepted = dice[draw, 2] < chance
        for fewer in range(halvings):
            if accepted:
                copy_point(proposal, probe)
                finer = 1 << fewer
                back, _, _, taken = _follow(posterior, probe, new_energy, -step / finer, steps * finer)
                gradients += taken
                accepted = back == _ROUGH
        if accepted:
            copy_point(proposal, current)
            density, moves = new_density, moves + 1
        if gain > 0.0 and outcome != _OUTSIDE:
            change = gain * ((0.0 if halvings else chance) - _AIMED_ACCEPTANCE)
            step_size = min(max(step_size * np.exp(change), 1e-4), _LONGEST_STEP)
        copy_point(current, trace[draw])
    return density, step_size, moves, divergences, gradients


class _HamiltonianChain(PositionedChain):
    def __init__(self, rng: np.random.Generator, found: Approximation) -> None:
        super().__init__(rng, found)
        self.step, self.duration, self.long_share, self.gain = 0.6, _DURATION, 0.0, 0.0

    def fill(self, trace: Floats) -> None:
        draws, _, size = trace.shape
        momenta, dice = self.rng.standard_normal((draws, size)), self.rng.random((draws, 3))
        dice[:, 0] = self.duration * (0.7 + 0.6 * dice[:, 0])
        if self.long_share:
            dice[self.rng.random(draws) < self.long_share, 0] *= _LONG
        state = self.posterior, self.points, self.density, self.step, self.gain
        self.density, self.step, moves, divergences, gradients = transitions(*state, momenta, dice, trace)
        self.tally.update(moves=moves, divergences=divergences, gradients=gradients)


class HamiltonianEnsemble(Ensemble[_HamiltonianChain]):
    """Chains that share one geometry, one length of trajectory and one step size."""

    member = _HamiltonianChain
    warm_up_draws = 0

    @property
    def work(self) -> float:
        chain = self.chains[0]
        gradient = row_work(self.runner.model) + 2 * len(chain.target.triangle.entries)
        gradient += chain.joint.work if chain.joint else 0
        return gradient * min(max(chain.duration / chain.step, 1.0), _MOST_STEPS)

    @property
    def most_draws(self) -> int:
        return _MOST_DRAWS_PER_ESS * max(self.runner.plan.ess, 1000) // self.runner.plan.chains

    def tune_step(self, draws: int, gain: float) -> None:
        for chain in self.chains:
            chain.gain = gain
        self.runner.discard(self.chains, draws, self.work)
        self.warm_up_draws = self.chains[0].made
        step = math.exp(sum(math.log(chain.step) for chain in self.chains) / len(self.chains))
        for chain in self.chains:
            chain.step, chain.gain, chain.tally = step, 0.0, Counter()

    def tune_geometry(self, with_warps: bool) -> bool:
        """True if the geometry has settled."""
        widest, settled = self.refit(with_warps)
        for chain in self.chains:
            chain.duration = _DURATION * min(max(widest, 1.0), 8.0)
        return settled

    def warm_up(self) -> None:
        self.tune_step(_SETTLING, 0.7)
        for chain in self.chains:
            chain.history.clear()
        for window in _WINDOWS:
            self.tune_step(window, 0.3)
            nearly_normal = self.chains[0].step > _NEARLY_NORMAL_STEP
            for chain in self.chains:
                chain.long_share = 0.0 if chain.step > _MILD_STEP else _LONG_SHARE
            settled = self.tune_geometry(with_warps=not nearly_normal and window > _WINDOWS[0])
            if self.runner.out_of_time or (settled and window >= _WINDOWS[1 if nearly_normal else 2]):
                break
        self.tune_step(_FINAL_TUNING, 0.2)

    def sample(self) -> Draws:
        """Draws that mix poorly are not kept: they show the posterior better than the warm-up did, and so retune it."""
        plan, retunings, most = self.runner.plan, 0, self.most_draws
        while True:
            first = max(int(max(plan.ess / 2.5, min(plan.ess, _QUICK_WORK / self.work)) * 4 / plan.chains), 50)
            try:
                patience = _PATIENCE * 2**retunings if retunings < _RETUNINGS else math.inf
                return self.runner.sample(self.chains, self.work, first, most, patience)
            except MixingPoorly:
                retunings += 1
                for chain in self.chains:
                    chain.long_share = _LONG_SHARE * retunings
                for window in (200 * retunings, 200 * retunings):
                    self.tune_geometry(with_warps=True)
                    self.tune_step(window, 0.1)

    def to_fit(self, draws: Draws, tally: Counter[str]) -> Fit:
        total = draws.parameters[..., 0].size * self.runner.thinning
        details = {
            "warmup": self.warm_up_draws,
            "step_size": self.chains[0].step,
            "acceptance_rate": tally["moves"] / total,
            "gradients_per_draw": tally["gradients"] / total,
        }
        draws = replace(draws, divergences=tally["divergences"])
        return Fit(self.runner.model, draws=draws, notes=self.runner.notes, details=details)
