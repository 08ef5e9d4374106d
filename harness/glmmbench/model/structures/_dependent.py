"""What the structures with dependent levels share. Each has one effect for each level, and one SD."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.arrays import Floats, Integers
from glmmbench.formula.factors import Factor
from glmmbench.model.parameters import POSITIVE, Role, Support
from glmmbench.model.structures.unstructured import Unstructured


class Precision(NamedTuple):
    """Q at some values of its parameters. Slopes are in their free scales."""

    entries: Floats
    """In the order of `Dependent.pattern`."""
    slopes: Floats
    """Parameters by entries."""
    log_determinant: float
    log_determinant_slopes: Floats
    solve: Callable[[Floats], Floats] | None = None
    """Multiplies a vector by the inverse of Q. Needed only if there are parameters."""


class Dependent(Unstructured, ABC):
    """A level is a group with a point in time or space. Different groups are independent, and a level needs no rows."""

    example: ClassVar[str]
    axes: ClassVar[range]
    """How many coordinates a point may have."""
    options: ClassVar[Mapping[str, Any]] = {}
    """The keywords of the term, with their defaults."""
    rough_options: ClassVar[Mapping[str, Any]] = {}
    """Those that make it cheap."""
    own: ClassVar[tuple[tuple[str, Support], ...]] = ()
    """The parameters of Q. They follow the SD."""
    is_chain: ClassVar[bool] = False
    """Each level is tied to the next alone."""
    note = ""
    """What a reader should know of how it was built."""
    pattern: Integers
    """The row and the column of each entry of Q, in one triangle and with the whole diagonal."""

    def __init__(self, groups: Factor, points: Floats, options: Mapping[str, Any]) -> None:
        """`groups` and `points` give each level's."""
        super().__init__(1)
        self.groups, self.points, self.given = groups, points, options

    @classmethod
    def of_rows(cls, groups: Factor, points: Floats, options: Mapping[str, Any]) -> tuple[Self, NDArray[np.int32]]:
        """The structure over these rows' levels, and each row's level."""
        first, codes = _distinct(groups.codes, points)
        return cls(Factor(groups.codes[first], groups.levels), points[first], options), codes

    def extended(self, groups: Factor, points: Floats) -> tuple[Self, NDArray[np.int32]]:
        """The same for new rows, whose new levels follow the present ones. A missing group is one more new group."""
        names = (*dict.fromkeys([*self.groups.levels, *groups.levels]), "\0")
        known = len(self.points)
        members = np.append(self.groups.codes, groups.recoded(names).codes % len(names))
        points = np.vstack([self.points, points])
        first, codes = _distinct(members, points)
        order = np.argsort(first)
        larger = self.with_levels(Factor(members[first[order]], names), points[first[order]])
        return larger, np.argsort(order).astype(np.int32)[codes[known:]]

    def copied(self, codes: NDArray[np.int32], copy: Integers, as_groups: bool) -> tuple[Self, NDArray[np.int32]]:
        """As `of_rows`, for rows at these levels in numbered copies. A copy has new groups, or lies beside the last."""
        groups, points = Factor(self.groups.codes[codes], self.groups.levels), self.points[codes]
        if as_groups:
            members = pd.factorize(groups.codes + copy * len(groups.levels))[0].astype(np.int32)
            return self.of_rows(Factor(members, tuple(map(str, range(1, members.max() + 2)))), points, self.given)
        periods = [np.ptp(axis) + np.diff(np.unique(axis)).min(initial=np.ptp(axis) or 1.0) for axis in self.points.T]
        side = math.ceil((copy.max() + 1) ** (1 / len(periods)))
        tiles = np.transpose(np.unravel_index(copy, (side,) * len(periods)))
        return self.of_rows(groups, points + tiles * periods, self.given)

    def sampled_levels(self) -> NDArray[np.bool_] | None:
        """Those whose `sketched` structure is much cheaper and has about the same optimum, if any are."""
        return None

    def sketched(self, codes: NDArray[np.int32]) -> tuple[Self, NDArray[np.int32]]:
        """As `of_rows`, for rows at these levels. It may be rougher than this one."""
        groups = Factor(self.groups.codes[codes], self.groups.levels).without_unused()
        return self.of_rows(groups, self.points[codes], {**self.given, **self.rough_options})

    def with_levels(self, groups: Factor, points: Floats) -> Self:
        """Of which the present ones are the first."""
        return type(self)(groups, points, self.given)

    @property
    def extent(self) -> float:
        """The diagonal of the box around the points."""
        return float(np.linalg.norm(np.ptp(self.points, axis=0)))

    @property
    def has_lone_range(self) -> bool:
        """It is one field or one series, and its last parameter is a range."""
        return bool(self.own) and self.own[-1][1] == POSITIVE and len(self.groups.levels) == 1

    @property
    def levels(self) -> Sequence[str]:
        names = [[f"{value:.10g}" for value in axis] for axis in self.points.T.tolist()]
        if len(self.groups.levels) > 1:
            names.insert(0, [self.groups.levels[code] for code in self.groups.codes.tolist()])
        return [":".join(level) for level in zip(*names, strict=True)]

    def parameters(self, columns: tuple[str, ...], group: str) -> list[tuple[str, Role, Support]]:
        own: list[tuple[str, Role, Support]] = [(f"{name}({group})", "dependence", range_) for name, range_ in self.own]
        return [(f"sd({group})", "sd", POSITIVE), *own]

    def covariance(self, values: Floats) -> Floats:
        return super().covariance(values[:1])

    def draw(self, values: Floats, levels: int, rng: np.random.Generator) -> Floats:
        return np.reshape(values[0] * self.coloured(values[1:], rng.standard_normal(levels)), (-1, 1))

    def coloured(self, values: Floats, white: Floats) -> Floats:
        """The inverse of `whitening`, times `white`, which it may overwrite."""
        from scipy.sparse.linalg import spsolve

        return np.asarray(spsolve(self.whitening(values).tocsc(), white))

    @property
    def numbers(self) -> list[NDArray[Any]]:
        return [self.groups.codes, self.points]

    @abstractmethod
    def precision(self, values: Floats, threads: int = 1) -> Precision:
        """At these values of `own`."""

    @abstractmethod
    def whitening(self, values: Floats) -> Any:
        """A sparse B with B'B = Q, so that B u is independent and standard normal."""

    @abstractmethod
    def correlation(self, values: Floats) -> Floats:
        """The inverse of Q, dense and from its definition, for the referee and the tests."""


def _distinct(groups: NDArray[np.int32], points: Floats) -> tuple[Integers, NDArray[np.int32]]:
    """The first row of each distinct group and point, in their sorted order, and each row's place among those."""
    order = np.lexsort((*points.T[::-1], groups))
    is_new = np.append(True, (np.diff(groups[order]) != 0) | np.diff(points[order], axis=0).any(axis=1))
    codes = np.empty(len(order), np.int32)
    codes[order] = is_new.cumsum() - 1
    return order[is_new], codes
