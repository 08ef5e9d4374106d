"""The numeric parts of a Model: all that a method sees of the table and the formulas."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.formula.columns import Columns
from glmmbench.model.families import Family
from glmmbench.model.links import Link
from glmmbench.model.parameters import POSITIVE, REAL, Parameter, Role, Support
from glmmbench.model.structures import Structure
from glmmbench.model.structures.smooth import Smooth

PriorClass: TypeAlias = Literal[
    "fixef", "fixef_zi", "fixef_disp", "zi_prob", "ranef", "ranef_cor", "rho", "range", "disp", "psi", "shapes"
]
_RANDOM = {"cond": "ranef", "zi": "zi_ranef"}
Code = TypeVar("Code", bound=np.integer)


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """One block of correlated effects per level of a grouping factor. `(x||g)` makes one term per column.

    A term with one effect for each level may be spread: a row then loads on several levels, all different. `codes` and
    `matrix` are both rows by loads, and hold those levels and their weights.
    """

    group: str
    levels: Sequence[str]
    codes: NDArray[np.int32]
    """Each row's index into `levels`. Every level occurs, unless the levels depend on each other."""
    columns: tuple[str, ...]
    matrix: Floats
    """Rows by columns, column-major."""
    structure: Structure

    @property
    def parameter_names(self) -> list[str]:
        return [name for name, _, _ in self.structure.parameters(self.columns, self.group)]

    @property
    def is_spread(self) -> bool:
        return self.codes.ndim > 1

    @property
    def is_smooth(self) -> bool:
        """It is spread over all its levels, which are a curve's penalised columns. It belongs to the mean."""
        return isinstance(self.structure, Smooth)

    @property
    def loads(self) -> list[tuple[int, NDArray[np.int32], Floats]]:
        """For each effect that a row has: its place in `columns`, and the rows' levels and weights."""
        if self.is_spread:
            return [(0, codes, weights) for codes, weights in zip(self.codes.T, self.matrix.T, strict=True)]
        return [(column, self.codes, weights) for column, weights in enumerate(self.matrix.T)]

    @property
    def magnitudes(self) -> Floats:
        """Rows by `columns`: about how far effects of size 1 move each row."""
        return np.linalg.norm(self.matrix, axis=1, keepdims=True) if self.is_spread else self.matrix

    @property
    def is_by_row(self) -> bool:
        """Each row has an independent effect of its own."""
        return len(self.levels) == len(self.codes) and not self.structure.name

    def owners(self, codes: NDArray[Code]) -> NDArray[Code] | None:
        """For each level, the one of these groups of rows that it lies within; None unless every level lies in one."""
        if self.is_spread:
            return None
        owners = np.zeros(len(self.levels), codes.dtype)
        owners[self.codes] = codes
        return owners if np.array_equal(owners.take(self.codes), codes) else None


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear predictor: fixed @ coefficients + offset + random effects."""

    link: Link
    fixed: Columns
    """Of full rank. An intercept comes first."""
    offset: Floats
    """Zeros where the formula has none."""
    random: tuple[RandomTerm, ...] = ()
    """Smooths come last."""
    is_unfolded: bool = False
    """Its smooths' penalised columns are among the fixed ones, which then need not be of full rank."""

    @property
    def terms(self) -> tuple[str, ...]:
        return self.fixed.names

    @property
    def matrix(self) -> Floats:
        return self.fixed.matrix

    def at(self, coefficients: Floats, effects: Sequence[Floats] = ()) -> Floats:
        """`effects` are levels by columns, and 0 where they are not given. A code of -1 takes any one more level."""
        total = self.fixed @ coefficients + self.offset
        for term, effect in zip(self.random, effects, strict=False):
            for column, codes, weights in term.loads:
                by_level = effect[:, column]
                total += weights * (np.append(by_level, 0.0) if len(effect) == len(term.levels) else by_level)[codes]
        return total

    def take(self, positions: NDArray[np.intp]) -> "Predictor":
        """These rows, with every column and level kept: the caller sees to those that are left without a row."""
        random = tuple(
            replace(term, codes=term.codes[positions], matrix=term.matrix.T.take(positions, axis=1).T)
            for term in self.random
        )
        return replace(self, fixed=self.fixed.take(positions), offset=self.offset[positions], random=random)

    @property
    def has_one_rate_per_row(self) -> bool:
        """Each coefficient is the whole predictor of its own rows, as in `~ 1` or `~ 0 + group`."""
        return bool(((self.matrix == 0) | (self.matrix == 1)).all() and (self.matrix.sum(axis=1) == 1).all())


Parts: TypeAlias = Mapping[str, Predictor]
"""By name: "cond" for the mean, "zi" for the chance of a structural zero, and "disp" for the dispersion."""


class Block(NamedTuple):
    """A random term with its place in the model."""

    term: RandomTerm
    predictor: str
    parameters: slice


class Layout(NamedTuple):
    """Where each kind of parameter sits in `Model.parameters`."""

    fixed: Mapping[str, slice]
    """Each predictor's coefficients."""
    blocks: tuple[Block, ...]
    constants: Mapping[str, int]
    """The family's own parameters that have no formula, by the predictor that each stands for."""
    cond: slice
    zi: slice
    dispersion: int | None
    smooths: tuple[Block, ...]
    groups: tuple[Block, ...]
    """The blocks that are no smooths."""
    has_ties: bool
    """Some term's levels depend on each other."""

    @classmethod
    def of(cls, fixed: Mapping[str, slice], blocks: Sequence[Block], constants: Mapping[str, int]) -> "Layout":
        cond, groups = fixed["cond"], tuple(block for block in blocks if not block.term.is_smooth)
        zi, smooths = (
            fixed.get("zi", slice(cond.stop, cond.stop)),
            tuple(each for each in blocks if each.term.is_smooth),
        )
        has_ties = any(block.term.structure.name for block in groups)
        return cls(fixed, tuple(blocks), constants, cond, zi, constants.get("disp"), smooths, groups, has_ties)

    @property
    def is_dependent(self) -> bool:
        """Some term's levels are no independent groups: they depend on each other, or make up a smooth."""
        return self.has_ties or bool(self.smooths)

    @property
    def lacks_separate_groups(self) -> bool:
        """No independent groups can be integrated one by one: levels are tied, or there are only smooths."""
        return not self.groups or self.has_ties

    @property
    def effect_count(self) -> int:
        return sum(len(block.term.levels) * len(block.term.columns) for block in self.blocks)


@dataclass(frozen=True, eq=False, repr=False)
class Numbers:
    """All of a model but its priors and its recipe."""

    response: str
    y: Floats
    trials: Floats
    """Ones outside the binomial families."""
    weights: Floats | None
    """Precisions where the response has units, and otherwise multipliers of the rows' log densities."""
    family: Family
    predictors: Parts
    rows: NDArray[np.int64]
    """Each row's number in the user's table."""
    notes: tuple[str, ...]

    @property
    def nobs(self) -> int:
        return len(self.y)

    @property
    def cond(self) -> Predictor:
        return self.predictors["cond"]

    @property
    def zi(self) -> Predictor | None:
        return self.predictors.get("zi")

    @property
    def sizes(self) -> Floats:
        """What the family's formulas take as `trials`."""
        return self.weights if self.weights is not None and self.family.response.has_units else self.trials

    @property
    def multipliers(self) -> Floats | None:
        """Of each row's log density."""
        return None if self.family.response.has_units else self.weights

    def log_constant(self) -> float:
        """The part of the log-likelihood that no parameter enters."""
        return self.family.constant.total(self.y, self.sizes, self.multipliers)

    @property
    def is_binary(self) -> bool:
        """Each row is a single trial."""
        return self.family.response.has_trials and bool((self.trials == 1).all() and not (self.y % 1).any())

    def unpenalised(self, block: Block) -> list[int]:
        """The places of a smooth's fixed coefficients. Any that other columns made redundant are missing."""
        assert isinstance(block.term.structure, Smooth)
        names, start = (
            block.term.structure.curves.unpenalised_names(block.term.group),
            self.layout.fixed[block.predictor].start,
        )
        return [index for index, name in enumerate(self.predictors[block.predictor].terms, start) if name in names]

    @cached_property
    def layout(self) -> Layout:
        return self._arranged[0]

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return self._arranged[1]

    @property
    def is_coefficient(self) -> NDArray[np.bool_]:
        """For each parameter. Those of a dispersion formula come after the random terms' parameters."""
        return np.array([parameter.role == "coefficient" for parameter in self.parameters], bool)

    @cached_property
    def _arranged(self) -> tuple[Layout, tuple[Parameter, ...]]:
        """The coefficients, then each random term's parameters, and last those of the dispersion and the shapes."""
        found: list[Parameter] = []

        def add(component: Any, predictor: str, named: Iterable[tuple[str, Role, Support]]) -> slice:
            start = len(found)
            found.extend([Parameter(component, term, predictor, role, support) for term, role, support in named])
            return slice(start, len(found))

        def coefficients(*names: str) -> dict[str, slice]:
            parts = {name: self.predictors[name] for name in names if name in self.predictors}
            return {
                name: add(name, name, [(t, "coefficient", REAL) for t in part.terms]) for name, part in parts.items()
            }

        fixed = coefficients("cond", "zi")
        blocks = [
            Block(term, name, add(_RANDOM[name], name, term.structure.parameters(term.columns, term.group)))
            for name, part in self.predictors.items()
            for term in part.random
        ]
        fixed |= coefficients("disp")
        constants = {}
        if self.family.dispersion and "disp" not in fixed:
            constants["disp"] = add("disp", "disp", [(self.family.dispersion, "dispersion", POSITIVE)]).start
        for number, (name, support, *_) in enumerate(self.family.shapes, 1):
            constants[f"shape{number}"] = add("disp", f"shape{number}", [(name, "shape", support)]).start
        return Layout.of(fixed, blocks, constants), tuple(found)


@dataclass(frozen=True)
class Prior:
    """One prior density, bound to its parameters.

    Its class says which parameters it covers, and may state it on functions of them: see `priors.stated.KINDS`. A prior
    on a positive quantity is cut off at 0 and is not renormalised.
    """

    applies_to: PriorClass
    parameters: tuple[int, ...]
    """Indices into `Model.parameters`."""
    distribution: Literal["normal", "halfnormal", "t", "cauchy", "gamma", "lognormal", "uniform", "beta", "lkj"]
    arguments: tuple[float, ...]
    """As the user writes them: gamma(mean, shape), t(mean, sd, df)."""
    is_default: bool = False

    def __str__(self) -> str:
        exact = (f"{value:g}" if float(f"{value:g}") == value else f"{value:.15g}" for value in self.arguments)
        return f"{self.distribution}({', '.join(exact)})"
