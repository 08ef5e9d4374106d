"""Our fast sampler: Hamiltonian chains that start from the Laplace fit and refit its geometry as they warm up."""

import math
from dataclasses import replace

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Draws, Fit, Settings
from glmmbench.engine.sampling.chains.ensemble import PlacedChain, refit_to_history
from glmmbench.engine.sampling.chains.jumps import sample_across
from glmmbench.engine.sampling.chains.multimodality import checked_against, missed_rivals, posterior_modes
from glmmbench.engine.sampling.chains.runner import MixingPoorly, Runner, running
from glmmbench.engine.sampling.hamiltonian import ACCEPTED, DIVERGENCES, EVALUATIONS, STEP, transitions
from glmmbench.engine.sampling.posterior.approximation import approximate_posterior
from glmmbench.engine.sampling.posterior.constraints import with_correlations
from glmmbench.engine.sampling.posterior.density import Geometry, Target
from glmmbench.engine.sampling.sampler import Sampler
from glmmbench.engine.sampling.unknowns import row_work
from glmmbench.model.model import Model

_DURATION = 1.7  # a little over a quarter turn, which takes a standard normal to an independent point
_LONG, _LONG_SHARE = 4.0, 0.15
_SETTLING, _WINDOWS, _FINAL_TUNING = 10, (25, 75, 150, 300, 600), 25
_NEARLY_NORMAL_STEP = 0.85
_RETUNINGS, _PATIENCE = 2, 12.0
_QUICK_WORK = 15_000_000  # a chain that can be this long at once has its fixed costs repaid
_MOST_DRAWS_PER_ESS = 100


class _HamiltonianChain(PlacedChain):
    def __init__(self, rng: np.random.Generator, target: Target, geometry: Geometry) -> None:
        super().__init__(rng, target, geometry)
        self.tally, self.duration, self.long_share, self.gain = np.array([0.6, 0, 0, 0]), _DURATION, 0.0, 0.0

    def advance(self, draws: int) -> Floats:
        size = self.points.shape[2]
        trace = np.empty((draws, 3, size))
        momenta, dice = self.rng.standard_normal((draws, size)), self.rng.random((draws, 3))
        dice[:, 0] = self.duration * (0.7 + 0.6 * dice[:, 0])
        if self.long_share:
            dice[self.rng.random(draws) < self.long_share, 0] *= _LONG
        state = self.target, self.geometry, self.scratch, self.points, self.density
        self.density = transitions(*state, momenta, dice, self.gain, self.tally, trace)
        return self.record(trace)


class _Ensemble:
    """Chains that share one geometry, one length of trajectory and one step size."""

    def __init__(self, runner: Runner, target: Target, geometry: Geometry) -> None:
        self.runner, self.warm_up_draws = runner, 0
        self.chains = [_HamiltonianChain(rng, target, geometry) for rng in runner.generators]
        self._gradient_work = row_work(runner.model) + 2 * len(target.triangle.entries)

    @property
    def step(self) -> float:
        return float(self.chains[0].tally[STEP])

    @property
    def work(self) -> float:
        """For one draw."""
        return self._gradient_work * min(max(self.chains[0].duration / self.step, 1.0), 128)

    @property
    def most_draws(self) -> int:
        return _MOST_DRAWS_PER_ESS * max(self.runner.plan.ess, 1000) // self.runner.plan.chains

    def tune_step(self, draws: int, gain: float) -> None:
        for chain in self.chains:
            chain.gain = gain
        self.runner.discard(self.chains, draws, self.work)
        self.warm_up_draws = self.chains[0].made
        step = math.exp(sum(math.log(chain.tally[STEP]) for chain in self.chains) / len(self.chains))
        for chain in self.chains:
            chain.tally[:], chain.gain = (step, 0, 0, 0), 0.0

    def refit(self, with_bends: bool) -> bool:
        """True if the geometry has settled."""
        widest, settled = refit_to_history(self.chains, with_bends)
        for chain in self.chains:
            chain.duration = _DURATION * min(max(widest, 1.0), 8.0)
        return settled

    def warm_up(self) -> None:
        self.tune_step(_SETTLING, 0.7)
        for chain in self.chains:
            chain.history.clear()
        for window in _WINDOWS:
            self.tune_step(window, 0.3)
            nearly_normal = self.step > _NEARLY_NORMAL_STEP
            for chain in self.chains:
                chain.long_share = 0.0 if nearly_normal else _LONG_SHARE
            settled = self.refit(with_bends=not nearly_normal and window > _WINDOWS[0])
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
                    self.refit(with_bends=True)
                    self.tune_step(window, 0.1)


def sample_posterior(model: Model, plan: Sampler, settings: Settings) -> Fit:
    with running(model, plan, settings) as runner:
        modes = posterior_modes(model)
        if (guide := modes[0].fit).estimates is None:
            return guide
        ensemble = _Ensemble(runner, *approximate_posterior(guide))
        ensemble.warm_up()
        draws = ensemble.sample()
        with_correlations(model, draws.parameters)
        chains = ensemble.chains
        if (rivals := missed_rivals(modes, draws)) and not runner.out_of_time:
            others = [_Ensemble(runner, *approximate_posterior(mode.fit)) for mode in rivals]
            for other in others:
                other.warm_up()
            for chain in chains:
                chain.tally[ACCEPTED:] = 0
            by_mode = [chains, *(other.chains for other in others)]
            draws = sample_across(runner, by_mode, [modes[0], *rivals], ensemble.work, ensemble.most_draws)
            chains = [chain for own in by_mode for chain in own]
    tally, total = np.sum([chain.tally for chain in chains], axis=0), draws.parameters[..., 0].size
    details = {
        "warmup": ensemble.warm_up_draws,
        "step_size": ensemble.step,
        "acceptance_rate": float(tally[ACCEPTED] / total),
        "gradients_per_draw": float(tally[EVALUATIONS] / total),
    }
    fit = Fit(model, draws=replace(draws, divergences=int(tally[DIVERGENCES])), notes=runner.notes, details=details)
    return checked_against(modes, fit)
