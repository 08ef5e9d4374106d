"""The numeric parts of a Model: all that a method sees of the table and the formulas."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats

Component: TypeAlias = Literal["cond", "zi", "ranef", "zi_ranef", "disp", "derived"]
PriorClass: TypeAlias = Literal["fixef", "fixef_zi", "zi_prob", "ranef", "ranef_cor", "disp", "shapes"]
Code = TypeVar("Code", bound=np.integer)


class Parameter(NamedTuple):
    component: Component
    term: str

    @property
    def label(self) -> str:
        """As a user types it: its term, after "zi:" in the zero part."""
        return f"zi:{self.term}" if self.component.startswith("zi") else self.term


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """One block of correlated effects per level of a grouping factor. `(x||g)` makes one term per column."""

    group: str
    levels: Sequence[str]
    codes: NDArray[np.int32]
    """Each row's index into `levels`. Every level occurs."""
    columns: tuple[str, ...]
    matrix: Floats
    """Rows by columns, column-major."""

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The columns of each correlation, in the order that they are reported."""
        width = len(self.columns)
        return [(first, second) for first in range(width) for second in range(first + 1, width)]

    @property
    def parameter_names(self) -> list[str]:
        """The SDs, then the correlations."""
        names = self.columns
        return [f"sd({name}|{self.group})" for name in names] + [
            f"cor({names[first]},{names[second]}|{self.group})" for first, second in self.pairs
        ]

    def owners(self, codes: NDArray[Code]) -> NDArray[Code] | None:
        """For each level, the one of these groups of rows that it lies within; None unless every level lies in one."""
        owners = np.zeros(len(self.levels), codes.dtype)
        owners[self.codes] = codes
        return owners if np.array_equal(owners.take(self.codes), codes) else None

    def covariance(self, values: Floats) -> Floats:
        """The covariance of one level's effects, from values in the order of `parameter_names`."""
        width = len(self.columns)
        correlation = np.eye(width)
        for (first, second), value in zip(self.pairs, values[width:], strict=True):
            correlation[first, second] = correlation[second, first] = value
        return correlation * np.outer(values[:width], values[:width])

    def values(self, covariance: Floats) -> Floats:
        """The inverse of `covariance`, for matrices on the last two axes. A correlation is 0 where an SD is."""
        sds = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
        first, second = np.triu_indices(len(self.columns), 1)
        products = sds[..., first] * sds[..., second]
        correlations = covariance[..., first, second] / np.where(products == 0, 1.0, products)
        return np.concatenate([sds, correlations.clip(-1, 1)], axis=-1)

    def draw(self, values: Floats, rng: np.random.Generator) -> Floats:
        """New effects, levels by columns."""
        variances, axes = np.linalg.eigh(self.covariance(values))  # unlike Cholesky, allows an SD of 0
        root = (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
        return rng.standard_normal((len(self.levels), len(self.columns))) @ root


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear predictor: matrix @ coefficients + offset + random effects."""

    terms: tuple[str, ...]
    matrix: Floats
    """Rows by terms, column-major, of full rank. An intercept comes first."""
    offset: Floats
    """Zeros where the formula has none."""
    random: tuple[RandomTerm, ...] = ()

    def take(self, positions: NDArray[np.intp]) -> "Predictor":
        """These rows, with every column and level kept: the caller sees to those that are left without a row."""

        def rows(matrix: Floats) -> Floats:
            return matrix.T.take(positions, axis=1).T

        random = tuple(replace(term, codes=term.codes[positions], matrix=rows(term.matrix)) for term in self.random)
        return Predictor(self.terms, rows(self.matrix), self.offset[positions], random)

    @property
    def has_one_rate_per_row(self) -> bool:
        """Each coefficient is the whole predictor of its own rows, as in `~ 1` or `~ 0 + group`."""
        return bool(((self.matrix == 0) | (self.matrix == 1)).all() and (self.matrix.sum(axis=1) == 1).all())


class Block(NamedTuple):
    """A random term with its place in the model."""

    term: RandomTerm
    in_zero_part: bool
    parameters: slice


class Layout(NamedTuple):
    """Where each kind of parameter sits in `Model.parameters`."""

    cond: slice
    zi: slice
    blocks: tuple[Block, ...]
    dispersion: int | None

    @property
    def effect_count(self) -> int:
        return sum(len(block.term.levels) * len(block.term.columns) for block in self.blocks)


@dataclass(frozen=True)
class Prior:
    """One prior density, bound to its parameters.

    Its class says which parameters it covers, and may state it on functions of them: see `priors.stated.KINDS`. A prior
    on a positive quantity is cut off at 0 and is not renormalised.
    """

    applies_to: PriorClass
    parameters: tuple[int, ...]
    """Indices into `Model.parameters`."""
    distribution: Literal["normal", "halfnormal", "t", "cauchy", "gamma", "uniform", "beta", "lkj"]
    arguments: tuple[float, ...]
    """As the user writes them: gamma(mean, shape), t(mean, sd, df)."""
    is_default: bool = False

    def __str__(self) -> str:
        exact = (f"{value:g}" if float(f"{value:g}") == value else f"{value:.15g}" for value in self.arguments)
        return f"{self.distribution}({', '.join(exact)})"
