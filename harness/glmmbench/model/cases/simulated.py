"""The table of a simulated case: seeded columns, then each response from the first model that states its truth."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmmbench.data.rows import as_frame
from glmmbench.errors import InputError, unknown_name
from glmmbench.model.cases.case_file import SimulatedColumn, Simulation
from glmmbench.model.distribution import simulate_response
from glmmbench.model.model import Model
from glmmbench.model.parameters import Parameter


def draw_columns(simulation: Simulation, rng: np.random.Generator) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name, column in simulation.columns.items():
        parent = column.per or column.distinct_in
        if parent and parent not in columns:
            raise unknown_name("earlier column", parent, columns)
        try:
            codes = pd.factorize(columns[parent], use_na_sentinel=False)[0] if parent else None
            values = _draw(name, column, simulation.rows, codes, rng)
            if column.missing:
                values = pd.Series(values).mask(rng.permutation(simulation.rows) < column.missing).array
        except ValueError as error:
            raise InputError(f"Cannot simulate the column {name}: {error}") from None
        columns[name] = values
    return as_frame(columns)


def _draw(name: str, column: SimulatedColumn, rows: int, parent: Any, rng: np.random.Generator) -> Any:
    size = parent.max() + 1 if column.per else rows
    values: Any
    if column.groups:
        labels = [f"{name}{index}" for index in range(1, column.groups + 1)]
        values = pd.Categorical.from_codes(rng.integers(column.groups, size=size), labels)
    elif column.integers:
        choices, weights = np.arange(column.integers[0], column.integers[1] + 1), column.weights or (1, 1)
        chances = np.interp(np.linspace(0, 1, len(choices)), np.linspace(0, 1, len(weights)), weights)
        chances /= chances.sum()
        values = rng.choice(choices, size, p=chances)
        for level in range(parent.max() + 1) if column.distinct_in else ():
            values[parent == level] = rng.choice(choices, np.sum(parent == level), replace=False, p=chances)
    else:
        first, second = column.normal or column.uniform or (0, 1)
        values = (rng.normal if column.normal else rng.uniform)(first, second, size)
        values = values if column.digits is None else values.round(column.digits)
    return values[parent] if column.per else values


def draw_response(model: Model, truth: Mapping[Parameter, float], rng: np.random.Generator) -> pd.Series:
    """Indexed by row number."""
    if absent := [
        f"{parameter.component}.{parameter.term}" for parameter in model.parameters if parameter not in truth
    ]:
        raise InputError(f"To simulate {model.response}, its model's truth also needs {', '.join(absent)}.")
    try:
        y = simulate_response(model, np.array([truth[parameter] for parameter in model.parameters]), rng)
    except ValueError as error:
        raise InputError(f"Cannot simulate {model.response} from its model's truth: {error}") from None
    return pd.Series(y, index=model.rows)
