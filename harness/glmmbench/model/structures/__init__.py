"""How a random term's effects are distributed: one file for each structure.

Effects are b = Lambda u. Lambda is lower triangular, acts within a level and holds every SD, so that a variance of 0 is
an ordinary point. The standardised effects u have the precision Q, which holds any dependence between levels.
"""

from typing import Protocol

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.model.parameters import Role, Support


class Structure(Protocol):
    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The columns of each correlation within a level, in the order that they are reported."""

    @property
    def entries(self) -> tuple[list[int], list[int]]:
        """The row and the column in Lambda of each of the first parameters: the diagonal, then one for each pair."""

    def parameters(self, columns: tuple[str, ...], group: str) -> list[tuple[str, Role, Support]]: ...

    def covariance(self, values: Floats) -> Floats:
        """Of one level's effects."""

    def values(self, covariance: Floats) -> Floats:
        """The inverse of `covariance`, for matrices on the last two axes. A correlation is 0 where an SD is."""

    def factor(self, values: Floats, basis: Floats) -> Floats:
        """The entries of Lambda, for the effects that the matrix `basis` makes of the term's own."""

    def draw(self, values: Floats, levels: int, rng: np.random.Generator) -> Floats:
        """New effects, levels by columns."""
