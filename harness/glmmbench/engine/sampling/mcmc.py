"""Our fast sampler: Hamiltonian chains that start from the Laplace fit and refit its geometry as they warm up."""

from dataclasses import replace

import numpy as np

from glmmbench.contract import Fit, Settings
from glmmbench.engine.sampling.adaptation import refit
from glmmbench.engine.sampling.density import GRADIENT, POSITION, VALUES, Geometry, Target, evaluate
from glmmbench.engine.sampling.hamiltonian import ACCEPTED, DIVERGENCES, EVALUATIONS, STEP, transitions
from glmmbench.engine.sampling.layout import row_work
from glmmbench.engine.sampling.runner import Chain, Runner, running
from glmmbench.engine.sampling.sampler import Sampler
from glmmbench.engine.sampling.scales import with_correlations
from glmmbench.engine.sampling.target import approximate_posterior, scratch_for
from glmmbench.model.model import Model
from glmmbench.model.parts import Floats

_DURATION = 1.7  # a little over a quarter turn, which takes a standard normal to an independent point
_SETTLING, _WINDOWS, _FINAL_TUNING = 10, (25, 75), 25
_LONGER_WINDOWS = (150, 300, 600)
_MOST_WINDOW_VALUES = 4_000_000
_QUICK_WORK = 15_000_000  # a chain that can be this long at once has its fixed costs repaid
_MOST_DRAWS_PER_ESS = 25


class PlacedChain(Chain):
    """A chain at a point of a Target. It starts further out than the geometry expects, so that R-hat means something."""

    def __init__(self, rng: np.random.Generator, target: Target, geometry: Geometry) -> None:
        super().__init__(rng)
        self.target, self.scratch = target, scratch_for(target)
        self.points = np.zeros((3, 4, len(geometry.centre)))
        start = rng.standard_normal(len(geometry.centre))
        start[: len(geometry.axes)] *= 1.5
        self.place(geometry, 0 * start)
        lowest = self.density - 2 * start @ start - 10
        for _ in range(30):
            self.place(geometry, start)
            if self.density > lowest:
                break
            start /= 2

    def place(self, geometry: Geometry, position: Floats) -> None:
        self.geometry, self.points[0, POSITION] = geometry, position
        self.density: float = evaluate(self.target, geometry, self.scratch, self.points[0])


class _HamiltonianChain(PlacedChain):
    def __init__(self, rng: np.random.Generator, target: Target, geometry: Geometry) -> None:
        super().__init__(rng, target, geometry)
        self.tally, self.duration, self.gain = np.array([0.6, 0, 0, 0]), _DURATION, 0.0

    def advance(self, draws: int) -> Floats:
        trace = np.empty((draws, 3 if self.gain else 1, self.points.shape[2]))
        state = self.target, self.geometry, self.scratch, self.points, self.density
        self.density = transitions(*state, self.duration, self.gain, self.next_seed(), self.tally, trace)
        return trace if self.gain else trace[:, VALUES]


def sample_posterior(model: Model, plan: Sampler, settings: Settings) -> Fit:
    with running(model, plan, settings) as runner:
        target, geometry = approximate_posterior(model)
        chains = [_HamiltonianChain(rng, target, geometry) for rng in runner.generators]
        gradient_work = row_work(model) + 2 * len(target.entries)
        warm_up = _warm_up(runner, chains, gradient_work)
        work = _draw_work(chains, gradient_work)
        first = max(plan.ess / 2.5, min(plan.ess, _QUICK_WORK / work)) * 4 / plan.chains
        draws = runner.sample(chains, work, max(int(first), 50), max(_MOST_DRAWS_PER_ESS * plan.ess, 5000))
    tally, total = np.sum([chain.tally for chain in chains], axis=0), draws.parameters[..., 0].size
    with_correlations(model, draws.parameters)
    details = {
        "warmup": warm_up,
        "step_size": float(chains[0].tally[STEP]),
        "acceptance_rate": float(tally[ACCEPTED] / total),
        "gradients_per_draw": float(tally[EVALUATIONS] / total),
    }
    return Fit(model, draws=replace(draws, divergences=int(tally[DIVERGENCES])), notes=runner.notes, details=details)


def _draw_work(chains: list[_HamiltonianChain], gradient_work: int) -> float:
    return gradient_work * min(max(chains[0].duration / chains[0].tally[STEP], 1.0), 128)


def _warm_up(runner: Runner, chains: list[_HamiltonianChain], gradient_work: int) -> int:
    """Tune the geometry, the trajectories' length and the step size, alike for all chains. Gives the draws spent."""

    def tune(draws: int, gain: float) -> Floats:
        for chain in chains:
            chain.gain = gain
        every = max(1, min(draws * chains[0].points[0, 0].size * len(chains) // _MOST_WINDOW_VALUES, draws // 5))
        kept, seen = [], 0
        for piece in runner.pieces(chains, draws, _draw_work(chains, gradient_work)):
            kept.append(piece[:, -seen % every :: every].copy())
            seen += piece.shape[1]
        step = np.exp(np.mean([np.log(chain.tally[STEP]) for chain in chains]))
        for chain in chains:
            chain.tally[:], chain.gain = (step, 0, 0, 0), 0.0
        return np.concatenate(kept, axis=1).reshape(-1, *kept[0].shape[2:])

    tune(_SETTLING, 0.7)
    spent = _SETTLING + _FINAL_TUNING
    for window in (*_WINDOWS, *_LONGER_WINDOWS):
        trace, spent = tune(window, 0.3), spent + window
        if runner.out_of_time or not np.isfinite(trace).all():
            break
        before = chains[0].geometry
        geometry, carry, widest = refit(before, trace[:, POSITION], trace[:, GRADIENT])
        for chain in chains:
            chain.place(geometry, carry(chain.points[0, POSITION]))
            chain.duration = _DURATION * min(max(widest, 1.0), 8.0)
        if window >= _WINDOWS[-1] and _settled(trace[:, POSITION, : len(geometry.axes)], widest):
            break
    tune(_FINAL_TUNING, 0.2)
    return spent


def _settled(positions: Floats, widest: float) -> bool:
    """Whether the last window's parameters lay about where, and as widely as, the geometry before it expected."""
    spread = positions.std(axis=0)
    return bool(np.abs(positions.mean(axis=0)).max() < widest and spread.min() > 0.6 and spread.max() < 1.5 * widest)
