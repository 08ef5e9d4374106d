"""Chains that stand at a point of a Target, and refit its geometry to where they have been."""

from collections.abc import Sequence

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.sampling.chains.adaptation import refit, refit_bends
from glmmbench.engine.sampling.chains.runner import Chain
from glmmbench.engine.sampling.posterior.density import POSITION, VALUES, Geometry, Target, evaluate, scratch_for

_MOST_HISTORY_VALUES = 1_000_000  # for each chain
_FEWEST_TO_REFIT = 10


class PlacedChain(Chain):
    """It starts further out than the geometry expects, so that R-hat means something."""

    def __init__(self, rng: np.random.Generator, target: Target, geometry: Geometry) -> None:
        super().__init__(rng)
        self.target, self.scratch = target, scratch_for(target)
        self.points = np.zeros((3, 4, len(geometry.centre)))
        self.made = 0
        self.history: list[Floats] = []
        """Positions and their gradients since the last refit; only the latest, where they would take too much room."""
        self._nested = np.flatnonzero(target.effects.parents)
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

    def record(self, trace: Floats) -> Floats:
        """Remember some points, and give their parameters and effects."""
        self.made += len(trace)
        self.history.append(trace[:, POSITION:])
        while len(self.history) > 10 and sum(part.size for part in self.history) > _MOST_HISTORY_VALUES:
            del self.history[0]
        values = trace[:, VALUES]
        values[:, self._nested] -= values[:, self.target.effects.parents[self._nested]]
        return values


def refit_to_history(chains: Sequence[PlacedChain], with_bends: bool) -> tuple[float, bool]:
    """Give the chains a better geometry.

    Returns the parameters' largest SD in it, and whether they lay about where, and as widely as, the old one expected.
    """
    history = np.concatenate([part for chain in chains for part in chain.history])
    for chain in chains:
        chain.history.clear()
    if len(history) < _FEWEST_TO_REFIT or not np.isfinite(history).all():
        return 1.0, True
    geometry, positions, gradients = chains[0].geometry, history[:, 0], history[:, 1]
    before = positions[:, : len(geometry.axes)]
    if with_bends:
        geometry, positions, gradients = refit_bends(geometry, positions, gradients)
    geometry, positions = refit(geometry, positions, gradients)
    for chain, own in zip(chains, np.split(positions, len(chains)), strict=True):
        chain.place(geometry, own[-1])
    widest, spread = float(positions[:, : len(geometry.axes)].std(axis=0).max()), before.std(axis=0)
    in_place = np.abs(before.mean(axis=0)).max() < widest
    return widest, bool(in_place and spread.min() > 0.6 and spread.max() < 1.5 * widest)
