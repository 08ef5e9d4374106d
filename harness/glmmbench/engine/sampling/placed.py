"""A chain that stands at a point of a Target."""

import numpy as np

from glmmbench.engine.sampling.density import POSITION, Geometry, Target, evaluate, scratch_for
from glmmbench.engine.sampling.runner import Chain
from glmmbench.model.parts import Floats


class PlacedChain(Chain):
    """It starts further out than the geometry expects, so that R-hat means something."""

    def __init__(self, rng: np.random.Generator, target: Target, geometry: Geometry) -> None:
        super().__init__(rng)
        self.target, self.scratch = target, scratch_for(target)
        self.points = np.zeros((3, 4, len(geometry.centre)))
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

    def own_effects(self, values: Floats) -> Floats:
        """Take the parents' effects out of the nested ones, in place, in each line of `values`."""
        if self._nested.size:
            values[:, self._nested] -= values[:, self.target.effects.parents[self._nested]]
        return values
