"""A caller's table as a frame of our own, which of its rows a model uses, and their numbers in the user's file."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from glmmbench.data.cells import retyped
from glmmbench.data.values import level_label
from glmmbench.errors import InputError

ROW = "row"
"""The name of an index that holds row numbers, counted from 1 below the header."""


def as_frame(table: Any) -> pd.DataFrame:
    """A pandas frame of our own, with text for column names and row numbers for an index."""
    if isinstance(table, pd.DataFrame):
        frame = table.copy(deep=False)
    elif type(table).__module__.startswith("polars.") and hasattr(table, "collect_schema"):
        # Unlike an Enum's, a Categorical's order is that of first appearance, which nobody chose.
        unordered = [name for name, kind in table.collect_schema().items() if str(kind).startswith("Categorical")]
        frame = from_arrow(table.lazy().cast(dict.fromkeys(unordered, str)).collect().to_arrow())
    elif isinstance(table, Mapping):
        try:
            frame = pd.DataFrame(table)
        except ValueError as error:
            raise InputError(f"These columns do not make a table: {error}.") from None
    else:
        raise InputError(f"The data must be a pandas or polars frame, not {type(table).__name__}.")
    index = frame.index
    if index.name != ROW or index.dtype.kind != "i" or not index.is_unique:
        if named := [name for name in index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(named)
        frame.index = pd.RangeIndex(1, len(frame) + 1, name=ROW)
        frame.attrs.pop("summaries", None)  # which go by the old numbers
    given = frame.columns.tolist()
    if (names := [normalize("NFC", str(name)) for name in given]) != given:
        frame.columns = names
    return frame


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """pandas makes floats of integers with gaps, which would merge long identifiers."""
    frame = table.to_pandas()
    for name, cells in zip(table.column_names, table.columns, strict=True):
        has_gaps = pa.types.is_integer(cells.type) and 0 < cells.null_count < len(cells)
        if has_gaps and name in frame.columns and max(map(abs, pc.min_max(cells).as_py().values())) > 2**53:
            frame[name] = pd.array(cells.to_pylist(), "UInt64" if cells.type == pa.uint64() else "Int64")
    return frame


def row_numbers(frame: pd.DataFrame) -> NDArray[np.int64]:
    index = frame.index
    if isinstance(index, pd.RangeIndex):  # whose own array would stay cached on the frame
        return np.arange(index.start, index.stop, index.step, dtype=np.int64)
    return index.to_numpy(np.int64, copy=True)


def name_rows(rows: NDArray[np.int64], values: Sequence[object] | NDArray[Any] | None = None) -> str:
    """'rows 3 (-1), 8 (2.5) and 4 more'."""
    shown = [f"{row}" if values is None else f"{row} ({level_label(values[at])})" for at, row in enumerate(rows[:5])]
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(shown)}{more}"


def plain_series(frame: pd.DataFrame, name: str) -> pd.Series:
    """A column, with numbers and logicals that are held as Python objects given their own type."""
    series = frame[name]
    if series.ndim > 1:
        raise InputError(f"The table has {series.shape[1]} columns named '{name}'. Rename all but one.")
    if series.dtype.kind == "c":
        raise InputError(f"{name} holds complex numbers.")
    if series.dtype.kind != "O" or isinstance(series.dtype, pd.CategoricalDtype | pd.StringDtype):
        return series
    held = pd.api.types.infer_dtype(series)
    kind = {"boolean": "boolean", "integer": "Int64"}.get(held, "Float64")
    if held in ("boolean", "integer", "integer-na", "floating", "mixed-integer-float", "decimal"):
        with suppress(OverflowError, TypeError):  # identifiers too long for 64 bits stay as they are
            return series.astype(kind)
    return series


def numbers_in(series: pd.Series) -> NDArray[np.float64]:
    """With no copy where they are already floats."""
    if isinstance(series.dtype, np.dtype):
        return np.asarray(series.values, np.float64)
    return series.to_numpy(float, na_value=np.nan)


def check_row_numbers(frame: pd.DataFrame, numbers: Iterable[int], purpose: str) -> list[int]:
    """A summary that was skipped may still be named."""
    numbers, skipped = list(numbers), set(frame.attrs.get("summaries", {}).get("sure", ()))
    for number in numbers:
        if not isinstance(number, int | np.integer) or not (number in frame.index or number in skipped):
            raise InputError(f"There is no row {number!r} to {purpose}. Rows count from 1 to {frame.index.max():,}.")
    return numbers


def without_rows(frame: pd.DataFrame, numbers: Iterable[int]) -> pd.DataFrame:
    numbers = check_row_numbers(frame, numbers, "leave out")
    return retyped(frame[~frame.index.isin(numbers)]) if numbers else frame


def kept_rows(
    present: int, dropped: int, unusable: Mapping[str, NDArray[np.bool_] | None]
) -> tuple[NDArray[np.intp] | None, list[str]]:
    """The positions left by one mask over all the reasons (None for all of them), and a note on those that go.

    `dropped` rows went on purpose before the `present` ones were looked at.
    """
    masks = {reason: mask for reason, mask in unusable.items() if mask is not None and mask.any()}
    counts = {"on purpose": dropped} | {reason: np.count_nonzero(mask) for reason, mask in masks.items()}
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)
    kept = np.flatnonzero(~np.logical_or.reduce(list(masks.values()))) if masks else None
    left, total = present if kept is None else len(kept), present + dropped
    if not left:
        raise InputError(f"No row is left to fit: {reasons}." if total else "The table has no rows.")
    return kept, [f"Left out {total - left:,} of {total:,} rows: {reasons}."] * (left < total)
