"""Our fast sampler: Hamiltonian chains that start from the Laplace fit and refit its geometry as they warm up."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Draws, Fit
from glmmbench.engine.sampling.chains.ensemble import Ensemble, PositionedChain
from glmmbench.engine.sampling.chains.runner import MixingPoorly
from glmmbench.engine.sampling.hamiltonian import transitions
from glmmbench.engine.sampling.posterior.density import Geometry, Target
from glmmbench.engine.sampling.unknowns import row_work

_DURATION = 1.7  # a little over a quarter turn, which takes a standard normal to an independent point
_LONG, _LONG_SHARE = 4.0, 0.15
_SETTLING, _WINDOWS, _FINAL_TUNING = 10, (25, 75, 150, 300, 600), 25
_NEARLY_NORMAL_STEP = 0.85
_RETUNINGS, _PATIENCE = 2, 12.0
_QUICK_WORK = 15_000_000  # a chain that can be this long at once has its fixed costs repaid
_MOST_DRAWS_PER_ESS = 100


class _HamiltonianChain(PositionedChain):
    def __init__(self, rng: np.random.Generator, target: Target, geometry: Geometry) -> None:
        super().__init__(rng, target, geometry)
        self.step, self.duration, self.long_share, self.gain = 0.6, _DURATION, 0.0, 0.0

    def advance(self, draws: int) -> Floats:
        size = self.points.shape[2]
        trace = np.empty((draws, 3, size))
        momenta, dice = self.rng.standard_normal((draws, size)), self.rng.random((draws, 3))
        dice[:, 0] = self.duration * (0.7 + 0.6 * dice[:, 0])
        if self.long_share:
            dice[self.rng.random(draws) < self.long_share, 0] *= _LONG
        state = self.target, self.geometry, self.work, self.points, self.density
        self.density, self.step, moves, divergences, gradients = transitions(
            *state, momenta, dice, self.step, self.gain, trace
        )
        self.tally.update(moves=moves, divergences=divergences, gradients=gradients)
        return self.record(trace)


class HamiltonianEnsemble(Ensemble[_HamiltonianChain]):
    """Chains that share one geometry, one length of trajectory and one step size."""

    member = _HamiltonianChain
    warm_up_draws = 0

    @property
    def work(self) -> float:
        chain = self.chains[0]
        gradient = row_work(self.runner.model) + 2 * len(chain.target.triangle.entries)
        return gradient * min(max(chain.duration / chain.step, 1.0), 128)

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
                chain.long_share = 0.0 if nearly_normal else _LONG_SHARE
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
        total = draws.parameters[..., 0].size
        details = {
            "warmup": self.warm_up_draws,
            "step_size": self.chains[0].step,
            "acceptance_rate": tally["moves"] / total,
            "gradients_per_draw": tally["gradients"] / total,
        }
        draws = replace(draws, divergences=tally["divergences"])
        return Fit(self.runner.model, draws=draws, notes=self.runner.notes, details=details)
