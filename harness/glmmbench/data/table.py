"""A user's file -> a frame whose index holds each row's number, counted from 1 below the header."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from glmmbench.data.cells import CellReader
from glmmbench.data.delimited import read_delimited
from glmmbench.data.grids import Grid
from glmmbench.data.paths import user_path
from glmmbench.data.r_files import read_r_tables
from glmmbench.data.rows import ROW, as_frame, check_row_numbers, from_arrow, name_rows
from glmmbench.data.sheets import read_sheet
from glmmbench.data.sources import read_source
from glmmbench.data.stored import STORED, read_stored
from glmmbench.data.summaries import find_summaries
from glmmbench.data.values import level_labels
from glmmbench.errors import InputError

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_R_FILES = (".rds", ".rda", ".rdata")


def read_table(
    path: str | Path,
    sheet: str | Sequence[str] | None = None,
    decimal: str | None = None,
    missing: Sequence[str | float] = (),
    encoding: str | None = None,
    keep_rows: Iterable[int] = (),
    levels: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Read text, a spreadsheet, or a Parquet, Feather, R, Stata, SPSS or SAS file. "-" is standard input.

    `sheet` names a workbook's sheet or an R object; several R objects are joined side by side. `decimal` is "." or ",",
    for a file that leaves it open. `missing` adds spellings of a missing value. `keep_rows` are data, though they look
    like totals. `levels` names, by column, levels that would pass for missing values, such as "NA".
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    named = {name: level_labels(given) for name, given in (levels or {}).items()}
    reader = CellReader(decimal, level_labels(missing), levels=named)
    content = _read(user_path(path), [sheet] if isinstance(sheet, str) else list(sheet or ()), encoding, reader.missing)
    frame = _typed(content, reader) if isinstance(content, Grid) else reader.stored(content)
    summaries = find_summaries(frame, check_row_numbers(frame, keep_rows, "keep"))
    if summaries.sure:
        # A total's label and its decimals have no say in the type of a column.
        frame = _typed(content, reader, summaries.sure) if isinstance(content, Grid) else frame.drop(summaries.sure)
        frame.attrs["notes"].append(
            f"Skipped {name_rows(np.array(summaries.sure))}: a total or other summary, not data. "
            "To keep a row, give --keep-row."
        )
    frame.attrs["summaries"] = summaries._asdict()
    return frame


def _read(path: Path, sheets: list[str], encoding: str | None, missing: Sequence[str]) -> Grid | pd.DataFrame:
    try:
        content, name = read_source(path)
        suffix = name.suffix.lower()
        if suffix in _R_FILES:
            return as_frame(read_r_tables(content, name, sheets))
        if len(sheets) > (suffix in _SPREADSHEETS):
            raise InputError(f"{name.name} has no sheets or objects to choose from, or allows one only.")
        if suffix in STORED:
            return as_frame(read_stored(content, suffix, encoding, missing))
        if suffix in _SPREADSHEETS:
            return read_sheet(content, name, next(iter(sheets), None))
        return read_delimited(content, name, encoding)
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(f"Cannot read {path}: {str(error) or type(error).__name__}") from error


def _typed(grid: Grid, reader: CellReader, skipped: Sequence[int] = ()) -> pd.DataFrame:
    reader = replace(reader, delimiter=grid.delimiter)
    names = [" ".join(normalize("NFC", name).split()) for name in grid.names]
    places = [place for place, name in enumerate(names) if name or _filled(grid.columns[place]).any()]
    names = [names[place] or f"column{place + 1}" for place in places]
    columns = [grid.columns[place] for place in places]
    kept = np.zeros(len(grid.rows), dtype=bool)
    for cells in columns:
        if not kept.all():
            kept |= _filled(cells)
    kept &= ~np.isin(grid.rows, skipped)
    if not kept.all():
        columns = [cells.filter(kept) for cells in columns]
    frame = from_arrow(pa.table(reader.typed(names, columns), names=[str(place) for place in places]))
    frame.columns, frame.index = names, pd.Index(grid.rows[kept], name=ROW)
    frame.attrs = {"notes": list(grid.notes)} | reader.findings()
    return frame


def _filled(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.not_equal(pc.utf8_trim_whitespace(cells), "").to_numpy()
