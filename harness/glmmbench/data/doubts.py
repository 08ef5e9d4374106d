"""What a table leaves open about its rows and levels, which the user must settle before a model rests on it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmmbench.data.rows import check_row_numbers, name_rows, row_numbers
from glmmbench.data.summaries import SURE, find_summaries
from glmmbench.data.values import level_labels
from glmmbench.errors import InputError


def refuse_summaries(whole: pd.DataFrame, table: pd.DataFrame, keep_rows: Iterable[int]) -> None:
    """`table` is `whole` without the rows dropped on purpose. It remembers that its rows were found to be data."""
    keep = check_row_numbers(whole, keep_rows, "keep")
    if not (found := whole.attrs.get("summaries")):
        # Nothing is skipped in a frame of the user's own, and chance alone must not stop a loop over simulated ones.
        sure, doubtful = find_summaries(whole, keep, least=SURE)
        found = {"sure": [], "doubtful": sorted(sure + doubtful)}
    if skipped := sorted(set(keep) & set(found["sure"])):
        raise InputError(f"Give keep_rows to read_table, which has already skipped {name_rows(np.array(skipped))}.")
    if rows := [row for row in found["doubtful"] if row in table.index and row not in keep]:
        cells = ", ".join(level_labels(table.loc[rows[0]].dropna().iloc[:6]))
        numbers = ",".join(map(str, rows[:50]))
        raise InputError(
            f"There seems to be a total or other summary in {name_rows(np.array(rows))}: '{cells[:80]}'. Leave it out "
            f"with --drop-row {numbers}, or give --keep-row {numbers} if it is data. In Python, give drop_rows or "
            "keep_rows."
        )
    table.attrs["summaries"] = found | {"doubtful": []}


def refuse_open_levels(table: pd.DataFrame, used: Iterable[str], levels: Mapping[str, Any]) -> None:
    for name in used:
        named = level_labels(levels.get(name, ()))
        for level in table.attrs.get("read_as_missing", {}).get(name, ()):
            if level in named:
                raise InputError(f"'{level}' in {name} was read as missing. To keep it, give levels to read_table too.")
        for level in table.attrs.get("open_levels", {}).get(name, ()):
            if level not in named and len(rows := _rows_with(table, name, [level])):
                raise InputError(
                    f"{name} has '{level}' in {name_rows(rows)}, which could be a level or a missing value. If it is "
                    f"missing, give --missing='{level}'. If it is a level, name it in --levels {name}=..., baseline "
                    "first."
                )
        if (dash := table.attrs.get("dashes", {}).get(name)) and len(rows := _rows_with(table, name, [np.nan])):
            raise InputError(
                f"{name} has no number in {name_rows(rows)}, and never a 0, so its '{dash}' could be a zero or a "
                f"missing value. If it is a zero, write 0. If it is missing, give --missing={dash}."
            )
        if name in table.attrs.get("written_once", ()) and name not in levels and table[name].hasnans:
            raise InputError(
                f"{name} seems to be written only in the first row of each group, so most rows would be left out. "
                f"Fill it down. If the empty cells are missing values, name its baseline with --baseline {name}=..."
            )


def refuse_rounded_labels(table: pd.DataFrame, groups: Sequence[str]) -> None:
    """Identifiers that were once held as floats may have merged, and nothing can part them again."""
    for name in groups:
        if table[name].dtype.kind == "f":
            numbers = table[name].dropna().to_numpy()
            if (np.isfinite(numbers) & (np.abs(numbers) > 2.0 ** (np.finfo(numbers.dtype).nmant + 1))).any():
                raise InputError(
                    f"{name} holds numbers too long to have been stored exactly, so different groups may have become "
                    "one. Take them from their source again, as text."
                )


def _rows_with(table: pd.DataFrame, name: str, levels: Collection[object]) -> np.ndarray:
    return row_numbers(table)[table[[name]].isin(levels).any(axis=1).to_numpy()]
