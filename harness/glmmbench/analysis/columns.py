"""The columns of a model's table as numbers or factors, by their part in the analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.formula.columns import INTERCEPT
from glmmbench.formula.factors import as_factor
from glmmbench.model.cases.case import Case
from glmmbench.model.model import Model


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: Floats
    """Numbers, or indices into `levels`. NaN where missing."""
    levels: Sequence[str] | None = None

    def at(self, rows: NDArray[np.intp]) -> "Column":
        return replace(self, values=self.values[rows])


@dataclass(frozen=True, eq=False)
class Columns:
    model: Model
    time_name: str | None = None
    site_name: str | None = None
    coordinate_names: Sequence[str] | None = None
    effort_name: str | None = None
    variance_group_names: Sequence[str] = ()
    other_responses: Sequence[str] = ()

    @classmethod
    def of(cls, model: Model, case: Case) -> "Columns":
        return cls(
            model, case.time, case.site, case.coordinates, case.effort, case.variance_groups, case.file.responses
        )

    @cached_property
    def inside(self) -> list[Column]:
        """The covariates of the fixed effects and slopes."""
        variables, found = self.model.variables, []
        for name in dict.fromkeys((*variables.covariates["cond"], *variables.covariates.get("zi", ()))):
            if name not in self.model.frame.columns:
                continue
            label = self.factor_label(name)
            if label is None and not any(name in other for other in self.model.factors):
                numbers = _numbers(self.model.frame[name])
                found.append(self._column(name) if numbers is None else Column(name, numbers))
            else:
                found.append(self._factor(name, self.model.factors[label]) if label else self._column(name))
        return found

    @cached_property
    def outside(self) -> list[Column]:
        """What the model leaves out, or has only as an offset. Row labels and other responses are passed over."""
        variables = self.model.variables
        taken = {
            *variables.response,
            *variables.weights,
            *variables.covariates["cond"],
            *variables.covariates.get("zi", ()),
            self.site_name,
            self.time_name,
        }
        # A grouping that has only slopes, or is only in the zero part, leaves its groups' levels to be checked.
        intercepts = [term for term in self.model.cond.random if term.columns[0] == INTERCEPT]
        for name in set(variables.groups) & set(self.model.frame.columns):
            if any(term.owners(pd.factorize(self.model.frame[name])[0]) is not None for term in intercepts):
                taken.add(name)
        taken.update(self.other_responses)
        names = [name for name in self.model.frame.columns.drop_duplicates(keep=False) if name not in taken]
        found = [self._factor(name) if name in variables.groups else self._column(name) for name in names]
        return [
            column
            for column in found
            if np.nanmin(column.values, initial=np.inf) < np.nanmax(column.values, initial=-np.inf)
            and not self._names_sites(column)
            and not _restates(column, self.model.y)
            and (column.levels is None or len(column.levels) <= self.model.nobs / 2)
        ]

    @cached_property
    def time(self) -> Column | None:
        return None if self.time_name is None else self._column(self.time_name)

    @cached_property
    def site(self) -> Column | None:
        """If only coordinates are named, each pair of them is a site."""
        if self.site_name is not None:
            return self._factor(self.site_name)
        if self.coordinates is None:
            return None
        x, y = (axis.values for axis in self.coordinates)
        codes, places = pd.factorize(x + 1j * y)
        return Column("place", np.where(codes < 0, np.nan, codes), [""] * len(places))

    @cached_property
    def coordinates(self) -> tuple[Column, ...] | None:
        return tuple(self._column(name) for name in self.coordinate_names) if self.coordinate_names else None

    @cached_property
    def effort(self) -> Column | None:
        column = None if self.effort_name is None else self._column(self.effort_name)
        return column if column and column.levels is None else None

    @cached_property
    def variance_groups(self) -> list[Column]:
        return [self._factor(name) for name in self.variance_group_names]

    def _names_sites(self, column: Column) -> bool:
        """Whether a column is the sites' serial numbers or their other names."""
        if self.site is None or (column.levels is None and np.any(column.values % 1 != 0)):
            return False
        counts = {
            len(pd.unique(each)) for each in (self.site.values, column.values, self.site.values + 1j * column.values)
        }
        return len(counts) == 1 and (column.levels is not None or bool(np.ptp(column.values) < 1.2 * counts.pop()))

    def factor_label(self, name: str) -> str | None:
        """How the formula writes this column, if it takes it as a factor."""
        spellings = [f"{call}({text})" for call in ("factor", "as.factor") for text in (name, f"`{name}`")]
        return next((label for label in (name, f"`{name}`", *spellings) if label in self.model.factors), None)

    def _column(self, name: str) -> Column:
        series = self.model.frame[name]
        numbers = _numbers(series) if series.dtype.kind in "iufM" else _dates(series)
        return self._factor(name) if numbers is None else Column(name, numbers)

    def _factor(self, name: str, levels: Sequence[str] | None = None) -> Column:
        series = self.model.frame[name]
        factor = as_factor(series.array)
        if levels is not None:
            factor = factor.recoded(levels)
        return Column(name, np.where(factor.codes < 0, np.nan, factor.codes), factor.levels)


def _restates(column: Column, y: Floats) -> bool:
    """Whether a column was made from the response, as a count per hour or a present-or-absent is."""
    values, zeros = column.values, y == 0
    if min(zeros.sum(), (~zeros).sum()) >= 10:
        at_zero = values[zeros]
        return bool(np.all(at_zero == at_zero[0]) and np.all(values[~zeros] != at_zero[0]))
    return column.levels is None and len(y) >= 20 and bool(np.all(np.diff(values[np.lexsort([values, y])]) >= 0))


def _numbers(series: pd.Series) -> Floats | None:
    """None unless every value is a number. A date becomes a year with its fraction."""
    if series.dtype.kind == "M":
        days = (series - pd.Timestamp("1970-01-01", tz=series.dt.tz)) / pd.Timedelta(days=1)
        series = 1970 + days / 365.2425
    try:
        numbers = series.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError):
        return None
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _dates(series: pd.Series) -> Floats | None:
    """Text such as 2024-05-17, as years."""
    known = series.dropna()
    if known.empty or not known.head(20).astype(str).str.match(r"\d{4}-\d\d-\d\d").all():
        return None
    return _numbers(pd.to_datetime(series.astype(object), format="ISO8601", errors="coerce", utc=True))
