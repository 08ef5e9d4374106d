"""Where a model's numbers came from: the table and the formulas, and what it takes to code new rows the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.data.rows import as_frame, name_rows
from glmmbench.data.table import read_table
from glmmbench.data.values import level_labels
from glmmbench.errors import InputError
from glmmbench.formula.expressions import Evaluator
from glmmbench.formula.terms import Terms
from glmmbench.model.design import Design
from glmmbench.model.new_rows import NewRows, far_outside, spelt_as_fitted, unseen_groups
from glmmbench.model.parts import Parts


class Variables(NamedTuple):
    """The table's columns by their role."""

    response: tuple[str, ...]
    covariates: Mapping[str, tuple[str, ...]]
    """Those of each predictor's fixed effects and random slopes."""
    offset: tuple[str, ...]
    groups: tuple[str, ...]
    weights: tuple[str, ...]

    @property
    def explanatory(self) -> tuple[str, ...]:
        """The covariates of all the predictors."""
        return tuple(dict.fromkeys(name for names in self.covariates.values() for name in names))

    @property
    def all(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.response, *self.explanatory, *self.offset, *self.groups, *self.weights]))


@dataclass(frozen=True, eq=False)
class Recipe:
    formulas: Mapping[str, str]
    """As they were given, by predictor."""
    weights: str | None
    terms: Mapping[str, Terms]
    variables: Variables
    factors: Mapping[str, tuple[str, ...]]
    """The levels of each factor among the covariates, baseline first, by its label in the formula."""
    learnt: dict[Any, Any]
    """What functions such as `scale` found in the whole column."""
    table: pd.DataFrame
    labels: pd.Index
    """What the caller calls each row of `table`."""
    positions: NDArray[np.intp] | None
    """Of the fitted rows in `table`; None if all are fitted."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Those of `Model` that make the same model of `table`. Read them through `Model.arguments`."""

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.table if self.positions is None else self.table.take(self.positions)

    def predictors_for(self, fitted: Parts, new_frame: Any) -> Parts:
        evaluator = self._evaluator_for(self.new_table(fitted, new_frame))
        for name, missing in self._gaps(evaluator).items():
            raise InputError(f"The new rows have no {name} in {name_rows(evaluator.rows[missing])}.")
        design = Design(evaluator, None, dict(self.factors))
        return {name: design.like(part, self.terms[name]) for name, part in fitted.items()}

    def new_rows(self, fitted: Parts, new_frame: Any, with_groups: bool) -> NewRows:
        table = self.new_table(fitted, new_frame)
        evaluator, labels = self._evaluator_for(table), labels_of(new_frame, table)
        groups = [node for name, part in fitted.items() if part.random for node in self.terms[name].groups]
        for name in Evaluator(self.table, {}, {}).columns_used(groups) if with_groups else ():
            if name not in table.columns:
                raise InputError(
                    f"The new rows need the column '{name}', which names their groups. "
                    "For a typical group, predict with random_effects=False, and for the mean over groups with "
                    "'average'. On the command line, give --groups typical or --groups average."
                )
        positions = np.flatnonzero(~np.any([np.zeros(len(table), bool), *self._gaps(evaluator).values()], axis=0))
        if not len(positions):
            return NewRows(labels, positions, fitted, [], table)
        design = Design(evaluator, positions, dict(self.factors))
        design.with_groups = with_groups
        parts = {name: design.like(part, self.terms[name]) for name, part in fitted.items()}
        cautions = far_outside(evaluator, self.frame, self.variables.explanatory)
        cautions += unseen_groups(parts.values()) if with_groups else []
        old = Design(self._evaluator_for(self.frame), None, dict(self.factors))
        known = np.all([design.estimable(part, self.terms[name], old) for name, part in fitted.items()], axis=0)
        if not known.all():
            cautions.append(
                f"The fitted data hold no such combination of the predictors as in {name_rows(design.rows[~known])}. "
                "The prediction is not estimable there, and is NaN."
            )
        chosen = np.flatnonzero(known)
        return NewRows(
            labels, positions[chosen], {name: part.take(chosen) for name, part in parts.items()}, cautions, table
        )

    def new_table(self, fitted: Parts, new_frame: Any, **reading: Any) -> pd.DataFrame:
        """A fitted level such as NA is a level in a file of new rows too."""
        groups = {term.group: term.levels for part in fitted.values() for term in part.random}
        return table_of(new_frame, levels={**groups, **self.factors}, **reading)

    def _evaluator_for(self, table: pd.DataFrame) -> Evaluator:
        if not len(table):
            raise InputError("The table has no rows.")
        if table is not self.frame:
            roles = self.variables
            table = spelt_as_fitted(table, self.frame, (*roles.explanatory, *roles.offset, *roles.groups))
        return Evaluator(table, {}, dict(self.learnt))

    def _gaps(self, evaluator: Evaluator) -> dict[str, NDArray[np.bool_]]:
        """For each covariate that has missing values, where."""
        gaps = {}
        for name in (*self.variables.explanatory, *self.variables.offset):
            if name not in evaluator.frame.columns:
                raise InputError(f"The new rows need the column '{name}'.")
            if (missing := evaluator.missing(name)) is not None and missing.any():
                gaps[name] = missing
        return gaps


def kept_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """Of a call of `Model`: all but the table and the choice of its rows, which the recipe's table has settled."""
    kept = {name: value for name, value in given.items() if name not in ("self", "frame", "drop_rows", "keep_rows")}
    if kept.get("levels"):
        kept["levels"] = {name: level_labels(order) for name, order in kept["levels"].items()}
    for name in kept.keys() & {"priors", "sampling_priors"}:
        kept[name] = dict(kept[name]) if isinstance(kept[name], Mapping) else None  # bound ones stay with the model
    return kept


def labels_of(given: Any, table: pd.DataFrame) -> pd.Index:
    return given.index if isinstance(given, pd.DataFrame) else pd.RangeIndex(len(table))


def table_of(given: Any, **reading: Any) -> pd.DataFrame:
    return read_table(given, **reading) if isinstance(given, str | Path) else as_frame(given)
