"""A table, formulas, a family and priors, turned once into the numbers that every method gets."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from glmmbench.arrays import Floats
from glmmbench.data.doubts import refuse_open_levels, refuse_rounded_labels, refuse_summaries
from glmmbench.data.rows import as_frame, kept_rows, name_rows, without_rows
from glmmbench.data.table import read_table
from glmmbench.errors import InputError, unknown_name
from glmmbench.formula.expressions import Evaluator
from glmmbench.formula.matrices import check_workload
from glmmbench.formula.terms import Terms, parse_formula, parse_zero_formula
from glmmbench.model.design import Design, on_rows
from glmmbench.model.families import Family, get_family
from glmmbench.model.features import features_of
from glmmbench.model.identification import check_identified, grouping_notes
from glmmbench.model.new_rows import NewRows, far_outside, spelt_as_fitted, unseen_groups
from glmmbench.model.parts import Block, Layout, Parameter, Predictor, Prior
from glmmbench.model.priors.defaults import default_priors
from glmmbench.model.priors.stated import bind_priors, carried_over, describe, without_overlap
from glmmbench.model.response import read_response, refuse_zeros, without_trials

Priors: TypeAlias = Mapping[str, str] | Iterable[Prior] | None


class Variables(NamedTuple):
    """The table's columns by their role. `cond` and `zi` cover fixed effects and random slopes."""

    response: tuple[str, ...]
    cond: tuple[str, ...]
    zi: tuple[str, ...]
    offset: tuple[str, ...]
    groups: tuple[str, ...]

    @property
    def all(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for role in self for name in role))


class _Recipe(NamedTuple):
    """What it takes to code new rows as the fitted ones were."""

    cond: Terms
    zi: Terms | None
    learnt: dict[Any, Any]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Model:
    """A regression model on fixed data.

    `frame` is a pandas or polars frame, or the path of a file. `priors` hold for every method, and `sampling_priors`
    fill in the rest for samplers; both map a class such as "fixef" or "fixef[x]" to text such as "normal(0, 3)".
    `levels` gives a column's baseline or the order of its levels. `drop_rows` count from 1. A row that lacks a value in
    a column named by `complete` is left out too, so that several models can share their rows. `keep_rows` are data,
    though they look like totals.
    """

    formula: str
    zi_formula: str | None
    response: str
    y: Floats
    trials: Floats
    """Ones outside the binomial families."""
    family: Family
    cond: Predictor
    zi: Predictor | None
    priors: tuple[Prior, ...]
    rows: NDArray[np.int64]
    """Each row's number in the user's table."""
    notes: tuple[str, ...]
    variables: Variables
    factors: Mapping[str, tuple[str, ...]]
    """The levels of each factor among the predictors, baseline first, by its label in the formula."""
    _stated_sampling_priors: tuple[Prior, ...]
    _table: pd.DataFrame
    _labels: pd.Index
    """What the caller calls each row of `_table`."""
    _positions: NDArray[np.intp] | None
    _recipe: _Recipe

    def __init__(
        self,
        formula: str,
        frame: Any,
        family: str | Family = "poisson",
        zi: str | None = None,
        priors: Priors = None,
        sampling_priors: Priors = None,
        levels: Mapping[str, Any] | None = None,
        drop_rows: Iterable[int] = (),
        complete: Sequence[str] = (),
        keep_rows: Iterable[int] = (),
    ) -> None:
        family = _family(family)
        keep_rows = list(keep_rows)
        whole = _frame(frame, keep_rows=keep_rows, levels=levels)
        labels = _labels(frame, whole)
        table = without_rows(whole, drop_rows)
        refuse_summaries(whole, table, keep_rows)
        columns = table.columns.tolist()
        response, cond_terms = parse_formula(formula, columns)
        zi_terms = None if zi is None else parse_zero_formula(zi, response, cond_terms)
        for name in (*(levels or ()), *complete):
            if name not in columns:
                raise unknown_name("column", name, columns)
        orders = {name: [order] if np.isscalar(order) else list(order) for name, order in (levels or {}).items()}
        evaluator = Evaluator(table, orders, {})
        sides = [terms for terms in (cond_terms, zi_terms) if terms]
        expressions = [response, *(node for terms in sides for node in terms.expressions)]
        evaluator.check_names(expressions)
        evaluator.check_measured(
            [node for terms in sides for node in terms.covariates],
            [response, *(node for terms in sides for node in terms.offsets)],
        )
        check_workload(expressions, len(table))
        variables = Variables(
            evaluator.columns_used([response]),
            evaluator.columns_used(cond_terms.covariates),
            evaluator.columns_used(zi_terms.covariates if zi_terms else []),
            evaluator.columns_used([node for terms in sides for node in terms.offsets]),
            evaluator.columns_used([node for terms in sides for node in terms.groups]),
        )
        if not variables.response:
            raise response.error("The response must use a column of the table.")
        unusable = {f"with no {name}": evaluator.missing(name) for name in (*variables.all, *complete)}
        refuse_open_levels(table, (*variables.all, *complete), orders)
        refuse_rounded_labels(table, variables.groups)
        unusable["with no trials"] = without_trials(response, evaluator)
        positions, row_notes = kept_rows(len(table), len(whole) - len(table), unusable)
        evaluator.refuse_needless_gaps(expressions)
        design = Design(evaluator, positions, {})
        y, trials = read_response(response, design, family)
        if family.link == "log":
            design.check_offsets(cond_terms)
        cond = design.fitted(cond_terms, "the formula")
        zero_part = design.fitted(zi_terms, "the zero-inflation formula") if zi_terms else None
        group_notes = grouping_notes([*cond.random, *(zero_part.random if zero_part else ())])
        vars(self).update(
            formula=formula,
            zi_formula=zi if zi_terms else None,
            response=response.value if response.kind == "name" else response.label,
            y=y,
            trials=trials,
            family=family,
            cond=cond,
            zi=zero_part,
            rows=design.rows,
            notes=tuple(dict.fromkeys([*table.attrs.get("notes", ()), *row_notes, *design.notes, *group_notes])),
            variables=variables,
            factors=design.factors,
            _table=table,
            _labels=labels if table is whole else labels[whole.index.isin(table.index)],
            _positions=positions,
            _recipe=_Recipe(cond_terms, zi_terms, evaluator.learnt),
        )
        self._check_family()
        self._check_identified()
        vars(self).update(priors=self._bound(priors), _stated_sampling_priors=self._bound(sampling_priors))

    def _check_family(self) -> None:
        family = self.family
        if self.zi and (family.quasi or family.link == "identity"):
            raise InputError(f"The family {family.name} cannot have zero inflation. Try poisson, nbinom1 or nbinom2.")
        if family.truncated and not self.zi:
            refuse_zeros(self.response, self.y, self.rows, family)
        if family.dispersion and self.is_binary:
            raise InputError(f"With one trial in each row, {family.name} has no dispersion to estimate. Use binomial.")

    def _check_identified(self) -> None:
        family, everywhere = self.family, np.ones(self.nobs, bool)
        if (family.link == "identity" or family.quasi) and len(self.cond.terms) == self.nobs:
            raise InputError("The dispersion is not identified: there are as many coefficients as rows. Drop a term.")
        if family.link == "identity":
            check_identified(self.cond, everywhere, "a row's own effect cannot be told from the residual SD")
        else:
            single = (self.trials == 1) & (family.link == "logit")
            check_identified(self.cond, single, "a single success or failure cannot show extra variance")
        if self.zi:
            check_identified(self.zi, everywhere, "whether a single row is a zero cannot show extra variance")

    def _bound(self, priors: Priors) -> tuple[Prior, ...]:
        if isinstance(priors, Mapping):
            return bind_priors(priors, self)
        bound = tuple(priors or ())
        if not all(isinstance(prior, Prior) for prior in bound):
            raise InputError("Priors are given by class, as in {'fixef': 'normal(0, 3)'}.")
        return bound

    def __repr__(self) -> str:
        zero_part = f", zi={self.zi_formula!r}" if self.zi else ""
        return f"Model({self.formula!r}, <{self.nobs:,} rows>, family={self.family.name!r}{zero_part})"

    @property
    def nobs(self) -> int:
        return len(self.y)

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        """The count part, and the zero part if there is one."""
        return (self.cond,) if self.zi is None else (self.cond, self.zi)

    @property
    def is_binary(self) -> bool:
        """Each row is a single trial."""
        return self.family.link == "logit" and bool((self.trials == 1).all())

    @cached_property
    def features(self) -> frozenset[str]:
        """What a method must handle to be offered this model."""
        return features_of(self.family, dict(zip(("cond", "zi"), self.predictors, strict=False)), bool(self.priors))

    @cached_property
    def layout(self) -> Layout:
        cond = slice(0, len(self.cond.terms))
        zi = slice(cond.stop, cond.stop + (len(self.zi.terms) if self.zi else 0))
        blocks, start = [], zi.stop
        for in_zero_part, terms in ((False, self.cond.random), (True, self.zi.random if self.zi else ())):
            for term in terms:
                blocks.append(Block(term, in_zero_part, slice(start, start := start + len(term.parameter_names))))
        return Layout(cond, zi, tuple(blocks), start if self.family.dispersion and not self.family.quasi else None)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        found = [Parameter("cond", term) for term in self.cond.terms]
        found += [Parameter("zi", term) for term in (self.zi.terms if self.zi else ())]
        for term, in_zero_part, _ in self.layout.blocks:
            found += [Parameter("zi_ranef" if in_zero_part else "ranef", name) for name in term.parameter_names]
        if self.layout.dispersion is not None:
            found.append(Parameter("disp", str(self.family.dispersion)))
        return tuple(found)

    @cached_property
    def sampling_priors(self) -> tuple[Prior, ...]:
        """A prior for every parameter: the model's own, then those stated for samplers, then the defaults."""
        return without_overlap([*self.priors, *self._stated_sampling_priors, *default_priors(self)])

    def describe_priors(self, sampling: bool = False) -> list[str]:
        """One line for each prior in force for an optimiser, or for a sampler."""
        return [describe(prior, self.parameters) for prior in (self.sampling_priors if sampling else self.priors)]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The rows of the table that the model uses, with every column, indexed by row number."""
        return self._table if self._positions is None else self._table.take(self._positions)

    @property
    def index(self) -> pd.Index:
        """The fitted rows' labels in the caller's pandas frame. In any other table, their positions from 0."""
        return self._labels if self._positions is None else self._labels.take(self._positions)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that a fit depends on."""
        arrays: list[NDArray[Any]] = [self.y, self.trials]
        for predictor in self.predictors:
            arrays += [predictor.matrix.T, predictor.offset]
            arrays += [array for term in predictor.random for array in (term.codes, term.matrix.T)]
        described = (self.family.name, self.parameters, self.priors, self._stated_sampling_priors)
        digest = hashlib.sha256(repr(described).encode())
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]

    def replace(self, **parts: Any) -> Model:
        """A copy with other parts, unchecked. Priors follow their parameters by name, unless new ones are given."""
        current = {field.name: getattr(self, field.name) for field in fields(self)}
        if "sampling_priors" in parts:
            parts["_stated_sampling_priors"] = parts.pop("sampling_priors")
        if unknown := parts.keys() - current.keys():
            raise TypeError(f"A Model has no part named {', '.join(sorted(unknown))}.")
        other = object.__new__(Model)
        vars(other).update(current | parts, family=_family(parts.get("family", self.family)))
        if other.zi is None:
            vars(other).update(zi_formula=None)
        for name in ("priors", "_stated_sampling_priors"):
            if name in parts:
                vars(other)[name] = other._bound(parts[name])
            elif current[name] and parts.keys() & {"cond", "zi", "family"}:
                vars(other)[name] = carried_over(current[name], self.parameters, other.parameters)
        return other

    def with_response(self, y: ArrayLike) -> Model:
        """The same design with another response, such as a simulated one. `frame` keeps the original."""
        response = np.array(y, dtype=np.float64)
        if response.shape != self.y.shape:
            raise InputError(f"The response must have {self.nobs:,} values, not the shape {response.shape}.")
        return self.replace(y=response)

    def without_unused_columns(self) -> Model:
        """The same model, lighter to send to another process: `frame` has only the columns of its formulas."""
        return self.replace(_table=self._table.loc[:, self._table.columns.isin(self.variables.all)])

    def subset(self, row_indices: ArrayLike) -> Model:
        """The model on these of its rows (from 0, or a mask). Groups and columns that they leave redundant go."""
        chosen = np.arange(self.nobs)[np.asarray(row_indices)]
        return self.replace(
            y=self.y[chosen],
            trials=self.trials[chosen],
            cond=on_rows(self.cond, chosen),
            zi=self.zi and on_rows(self.zi, chosen),
            rows=self.rows[chosen],
            _positions=chosen if self._positions is None else self._positions[chosen],
        )

    def predictors_for(self, new_frame: Any) -> tuple[Predictor, Predictor | None]:
        """`cond` and `zi` for new rows, with the fitted centring and levels.

        A group that is new, missing, or whose column is absent has the code -1.
        """
        evaluator = self._evaluator_for(self._new_table(new_frame))
        for name, missing in self._gaps(evaluator).items():
            raise InputError(f"The new rows have no {name} in {name_rows(evaluator.rows[missing])}.")
        return self._coded(Design(evaluator, None, dict(self.factors)))

    def new_rows(self, new_frame: Any, with_groups: bool) -> NewRows:
        """A user's rows, coded for prediction. Those that lack a predictor or are not estimable are set aside."""
        table, roles = self._new_table(new_frame), self.variables
        evaluator = self._evaluator_for(table)
        groups = [node for part, terms in self._sides if part.random for node in terms.groups]
        for name in Evaluator(self._table, {}, {}).columns_used(groups) if with_groups else ():
            if name not in table.columns:
                raise InputError(
                    f"The new rows need the column '{name}', which names their groups. "
                    "For a typical group, predict with random_effects=False."
                )
        complete = np.ones(len(table), bool)
        for missing in self._gaps(evaluator).values():
            complete &= ~missing
        positions = np.flatnonzero(complete)
        if not len(positions):
            return NewRows(_labels(new_frame, table), positions, (self.cond, self.zi), [])
        design = Design(evaluator, positions, dict(self.factors))
        cond, zi = self._coded(design)
        cautions = far_outside(evaluator, self.frame, (*roles.cond, *(roles.zi if self.zi else ())))
        cautions += unseen_groups(filter(None, (cond, zi))) if with_groups else []
        fitted = Design(self._evaluator_for(self.frame), None, dict(self.factors))
        known = np.logical_and.reduce([design.estimable(part, terms, fitted) for part, terms in self._sides])
        if not known.all():
            cautions.append(
                f"The fitted data hold no such combination of the predictors as in {name_rows(design.rows[~known])}. "
                "The prediction is not estimable there, and is NaN."
            )
        chosen = np.flatnonzero(known)
        parts = cond.take(chosen), zi and zi.take(chosen)
        return NewRows(_labels(new_frame, table), positions[chosen], parts, cautions)

    @property
    def _sides(self) -> list[tuple[Predictor, Terms]]:
        pairs = (self.cond, self._recipe.cond), (self.zi, self._recipe.zi)
        return [(part, terms) for part, terms in pairs if part and terms]

    def _new_table(self, new_frame: Any) -> pd.DataFrame:
        """A fitted level such as NA is a level in a file of new rows too."""
        groups = {term.group: term.levels for part in self.predictors for term in part.random}
        return _frame(new_frame, levels={**groups, **self.factors})

    def _evaluator_for(self, table: pd.DataFrame) -> Evaluator:
        if not len(table):
            raise InputError("The table has no rows.")
        if table is not self.frame:
            names = [name for role in self.variables[1:] for name in role]
            table = spelt_as_fitted(table, self.frame, names)
        return Evaluator(table, {}, dict(self._recipe.learnt))

    def _gaps(self, evaluator: Evaluator) -> dict[str, NDArray[np.bool_]]:
        """For each predictor that has missing values, where."""
        roles, gaps = self.variables, {}
        for name in (*roles.cond, *(roles.zi if self.zi else ()), *roles.offset):
            if name not in evaluator.frame.columns:
                raise InputError(f"The new rows need the column '{name}'.")
            if (missing := evaluator.missing(name)) is not None and missing.any():
                gaps[name] = missing
        return gaps

    def _coded(self, design: Design) -> tuple[Predictor, Predictor | None]:
        cond, *zi = (design.like(part, terms) for part, terms in self._sides)
        return cond, next(iter(zi), None)


def _labels(given: Any, table: pd.DataFrame) -> pd.Index:
    return given.index if isinstance(given, pd.DataFrame) else pd.RangeIndex(len(table))


def _frame(table: Any, **reading: Any) -> pd.DataFrame:
    return read_table(table, **reading) if isinstance(table, str | Path) else as_frame(table)


def _family(family: str | Family) -> Family:
    return family if isinstance(family, Family) else get_family(str(family))
