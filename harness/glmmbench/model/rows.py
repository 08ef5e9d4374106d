"""Which rows of a table a model uses, and their numbers in the user's file."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.errors import InputError

ROW = "row"
"""The name of an index that holds row numbers, counted from 1 below the header."""


def as_frame(table: Any) -> pd.DataFrame:
    """A pandas frame of our own, with text for column names and row numbers for an index."""
    if hasattr(table, "collect") and not isinstance(table, pd.DataFrame):
        table = table.collect()
    if isinstance(table, pd.DataFrame):
        frame = table.copy(deep=False)
    elif hasattr(table, "to_pandas"):
        frame = table.to_pandas()
    elif isinstance(table, Mapping):
        try:
            frame = pd.DataFrame(table)
        except ValueError as error:
            raise InputError(f"These columns do not make a table: {error}.") from None
    else:
        raise InputError(f"The data must be a pandas or polars frame, not {type(table).__name__}.")
    if frame.columns.inferred_type != "string":
        frame.columns = [str(name) for name in frame.columns]
    if frame.index.name != ROW or frame.index.dtype.kind != "i":
        frame.index = pd.RangeIndex(1, len(frame) + 1, name=ROW)
    return frame


def without_rows(frame: pd.DataFrame, numbers: Iterable[int]) -> pd.DataFrame:
    numbers = list(numbers)
    for number in numbers:
        if number not in frame.index:
            raise InputError(f"There is no row {number!r} to leave out. Rows count from 1 to {frame.index.max():,}.")
    return frame[~frame.index.isin(numbers)] if numbers else frame


def kept_rows(
    total: int, present: int, unusable: Mapping[str, NDArray[np.bool_]]
) -> tuple[NDArray[np.intp] | None, list[str]]:
    """The positions left by one mask over all the reasons (None for all of them), and a note on those that go."""
    counts = {reason: int(np.count_nonzero(mask)) for reason, mask in unusable.items()}
    reasons = ", ".join(
        f"{count:,} {reason}" for reason, count in ({"as asked": total - present} | counts).items() if count
    )
    kept = np.flatnonzero(~np.logical_or.reduce(list(unusable.values()))) if any(counts.values()) else None
    left = present if kept is None else len(kept)
    if not left:
        raise InputError(f"No row is left to fit: {reasons}." if total else "The table has no rows.")
    return kept, [f"Left out {total - left:,} of {total:,} rows: {reasons}."] * (left < total)
