"""A model's design at a larger size, made of copies of its rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from glmmbench.model.model import Model
from glmmbench.model.parts import Predictor, RandomTerm


class Growth:
    """A size counts the levels of the finest grouping factor, or the rows if it is they that grow or there is none.

    Each copy gets new levels of that factor and of those nested with it. A crossed factor keeps its levels, as a larger
    survey has more people and the same questions. An effect for each row stays one.
    """

    def __init__(self, model: Model, rows_only: bool = False) -> None:
        self.model = model
        factors = [block.term for block in model.layout.blocks if len(block.term.levels) < model.nobs]
        self._factor = max(factors, key=lambda term: len(term.levels)) if factors and not rows_only else None
        self._units = self._factor.codes if self._factor else np.arange(model.nobs)
        self.own_size = int(self._units.max()) + 1
        self.unit = f"levels of {self._factor.group}" if self._factor else "rows"

    def rows_at(self, size: int) -> int:
        copies, rest = divmod(size, self.own_size)
        return copies * self.model.nobs + int((self._units < rest).sum())

    def at(self, size: int) -> Model:
        """For a size of at least its own. The response is copied too, and is for the caller to replace."""
        model = self.model
        copies, rest = divmod(size, self.own_size)
        positions = np.concatenate([np.tile(np.arange(model.nobs), copies), np.flatnonzero(self._units < rest)])
        copy = np.minimum(np.arange(len(positions)) // model.nobs, copies)
        predictors = {name: self._copied(part, positions, copy) for name, part in model.predictors.items()}
        return model.take(positions).replace(predictors=predictors, rows=np.arange(1, len(positions) + 1))

    def _copied(self, part: Predictor, positions: NDArray[np.intp], copy: NDArray[np.intp]) -> Predictor:
        taken, random = part.take(positions), []
        for own, term in zip(part.random, taken.random, strict=True):
            codes, levels = term.codes, term.levels
            if self._gets_new_levels(own):
                wide = codes + copy * len(levels)
                numbers = np.cumsum(np.bincount(wide) > 0)  # the last copy may lack some levels
                codes, levels = (numbers[wide] - 1).astype(np.int32), tuple(map(str, range(1, numbers[-1] + 1)))
            random.append(replace(term, codes=codes, levels=levels))
        return replace(taken, random=tuple(random))

    def _gets_new_levels(self, term: RandomTerm) -> bool:
        if len(term.levels) == self.model.nobs:
            return True
        return self._factor is not None and self._factor.owners(term.codes) is not None
