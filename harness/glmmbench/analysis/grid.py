"""New rows at chosen values of the covariates, with the others held at typical ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmmbench.analysis.columns import Column, Columns
from glmmbench.analysis.estimate import Estimate
from glmmbench.arrays import Floats
from glmmbench.inference.predict import predict
from glmmbench.model.parts import Parts


@dataclass(frozen=True, eq=False)
class Grid:
    """Values are those of a `Column`: numbers, or indices of levels."""

    columns: Columns

    @cached_property
    def covariates(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns.inside}

    @cached_property
    def typical(self) -> dict[str, float]:
        """A factor's commonest level; a number's mean, or its median if only its own values are allowed."""
        return {name: self._typical(column) for name, column in self.covariates.items()}

    def _typical(self, column: Column) -> float:
        if column.levels is not None:
            # Held at a level with only zeros, or only successes, every other covariate's curve would be flat.
            model, codes = self.columns.model, column.values.astype(np.intp)
            varied = np.bincount(codes, model.y != 0) > 0
            if model.family.response.has_trials:
                varied &= np.bincount(codes, model.y < model.trials) > 0
            return float((np.bincount(codes) + len(codes) * varied).argmax())
        if column.name in self.discrete:
            return float(np.quantile(column.values, 0.5, method="lower"))
        mean = float(column.values.mean())
        return mean if abs(mean) > 1e-6 * np.ptp(column.values) else 0.0  # a centred column's mean is only rounding

    @cached_property
    def discrete(self) -> set[str]:
        """The covariates for which the formula may refuse a value that the data lack."""
        model = self.columns.model
        return {
            name
            for name, column in self.covariates.items()
            if column.levels is not None
            or model.frame[name].dtype.kind not in "iuf"
            or any(f"({name}" in label or f"{name})" in label for label in model.factors)
        }

    def describe(self, name: str, value: float) -> str:
        levels = self.covariates[name].levels
        return f"{name} = {f'{value:.4g}' if levels is None else levels[int(value)]}"

    def predictors(self, chosen: Mapping[str, ArrayLike]) -> Parts:
        """Their offsets and groups mean nothing."""
        model = self.columns.model
        count = max((np.size(values) for values in chosen.values()), default=1)
        offsets = [name for name in model.variables.offset if name in model.frame.columns]
        table: dict[str, Any] = {name: model.frame[name].array.take(np.zeros(count, int)) for name in offsets}
        for name in self.covariates:
            table[name] = np.broadcast_to(np.asarray(chosen.get(name, self.typical[name]), dtype=float), count)
            if name in self.discrete:  # copied from rows that have them, so that they keep the table's own type
                known, rows = self._first_rows[name]
                table[name] = model.frame[name].array.take(rows[np.searchsorted(known, table[name])])
        return model.predictors_for(pd.DataFrame(table or {"": np.zeros(count)}))

    @cached_property
    def _first_rows(self) -> dict[str, tuple[Floats, np.ndarray]]:
        firsts = {
            name: pd.Series(self.covariates[name].values).drop_duplicates().sort_values() for name in self.discrete
        }
        return {name: (values.to_numpy(), values.index.to_numpy()) for name, values in firsts.items()}

    @cached_property
    def partners(self) -> dict[str, list[str]]:
        """For each covariate that moves the count part's fixed effects, those that it interacts with there."""
        names = list(self.covariates)
        moved = [(), *((name,) for name in names), *combinations(names, 2)]
        chosen = {}
        for name, column in self.covariates.items():
            low, high, typical = column.values.min(), column.values.max(), self.typical[name]
            other = high if high - typical > typical - low else low
            chosen[name] = [other if name in changed else typical for changed in moved]
        rows = dict(zip(moved, self.predictors(chosen)["cond"].matrix, strict=True))
        partners: dict[str, list[str]] = {name: [] for name in names if np.any(rows[name,] != rows[()])}
        for first, second in combinations(names, 2):
            if not np.allclose(rows[first, second] - rows[first,], rows[second,] - rows[()], rtol=1e-9, atol=1e-12):
                partners.setdefault(first, []).append(second)
                partners.setdefault(second, []).append(first)
        return partners


def mean_response(estimate: Estimate, parts: Parts) -> Floats:
    """(mean, lower, upper) per trial or unit of exposure, at random effects of 0 and each offset's mean.

    A truncated mean is not proportional to its exposure, so it is worked out at a usual one and then divided.
    """
    model = estimate.model
    offsets = {name: part.offset.mean() for name, part in model.predictors.items()}
    parts = {name: replace(part, offset=np.full(len(part.offset), offsets[name])) for name, part in parts.items()}
    mean, _, lower, upper = predict(estimate.fit, parts, effects=False)
    return np.array([mean, lower, upper]) / (np.exp(offsets["cond"]) if model.family.link.takes_effort else 1)
