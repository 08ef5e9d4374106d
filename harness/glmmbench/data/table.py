"""A user's file -> a frame whose index holds each row's number, counted from 1 below the header."""

from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from glmmbench.data.cells import CellReader
from glmmbench.data.delimited import read_delimited
from glmmbench.data.grids import Grid
from glmmbench.data.paths import user_path
from glmmbench.data.r_files import read_r_tables
from glmmbench.data.rows import ROW, as_frame
from glmmbench.data.sheets import read_sheet
from glmmbench.data.values import level_label
from glmmbench.errors import InputError

MAX_BYTES = 2 * 10**9
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_R_FILES = (".rds", ".rda", ".rdata")
_TOTALS = ("total", "totals", "grand total", "sum")


def read_table(
    path: str | Path,
    sheet: str | Sequence[str] | None = None,
    decimal: str | None = None,
    missing: Sequence[str | float] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read delimited text, a spreadsheet, Parquet, .rds or .RData.

    `sheet` names a workbook's sheet or an R object; several R objects are joined side by side. `decimal` is "." or ",",
    for a file that leaves it open. `missing` adds spellings of a missing value.
    """
    path = user_path(path)
    sheets = [sheet] if isinstance(sheet, str) else list(sheet or ())
    suffix = path.suffix.lower()
    if len(sheets) > (suffix in _SPREADSHEETS) and suffix not in _R_FILES:
        raise InputError(f"{path.name} has no sheets or objects to choose from, or allows one only.")
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    try:
        if not path.exists():
            raise InputError(f"There is no file {path}.")
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a table.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is larger than the limit of {MAX_BYTES / 1e9:g} GB.")
        if suffix in _R_FILES:
            return as_frame(read_r_tables(path, sheets))
        if suffix in (".parquet", ".pq"):
            return as_frame(pd.read_parquet(path))
        grid = read_sheet(path, next(iter(sheets), None)) if suffix in _SPREADSHEETS else read_delimited(path, encoding)
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(f"Cannot read {path}: {str(error) or type(error).__name__}") from error
    codes = list(map(level_label, [missing] if isinstance(missing, str) else missing))
    return _frame(grid, CellReader(decimal, codes, grid.delimiter))


def _frame(grid: Grid, reader: CellReader) -> pd.DataFrame:
    names = [" ".join(normalize("NFC", name).split()) for name in grid.names]
    places = [place for place, name in enumerate(names) if name or _filled(grid.columns[place]).any()]
    names = [names[place] or f"column{place + 1}" for place in places]
    columns = [grid.columns[place] for place in places]
    kept, notes = np.zeros(len(grid.rows), dtype=bool), list(grid.notes)
    for cells in columns:
        if not kept.all():
            kept |= _filled(cells)
    for position in kept.nonzero()[0][:-4:-1].tolist():
        row = [cells[position].as_py().strip() for cells in columns]
        label, cells = next(((label, cells) for label, cells in zip(row, columns, strict=True) if label), ("", None))
        # "Average" could be a level, unless its row has gaps.
        summaries = _TOTALS if all(row) else (*_TOTALS, "mean", "average")
        if label.strip(" :").casefold() in summaries and pc.sum(pc.equal(cells, label), min_count=0).as_py() <= 1:
            kept[position] = False
            notes.append(f"Skipped row {grid.rows[position]}: '{label}' is a summary, not data.")
    if not kept.all():
        columns = [cells.filter(kept) for cells in columns]
    frame = pa.table(reader.typed(names, columns), names=[str(place) for place in places]).to_pandas()
    frame.columns, frame.index = names, pd.Index(grid.rows[kept], name=ROW)
    if _ends_with_sums(frame):
        notes.append(f"Skipped row {frame.index[-1]}: it holds the sums of the rows above.")
        frame = frame.iloc[:-1]
    frame.attrs = {"notes": notes} | reader.findings()
    return frame


def _filled(cells: pa.ChunkedArray) -> NDArray[np.bool_]:
    return pc.not_equal(pc.utf8_trim_whitespace(cells), "").to_numpy()


def _ends_with_sums(frame: pd.DataFrame) -> bool:
    """A row of totals, whatever its label: it has gaps, or is the sum in several columns."""
    if len(frame) < 6:
        return False
    sums = gaps = 0
    for _, series in frame.items():
        gaps += pd.isna(last := series.iloc[-1])
        if series.dtype.kind in "if" and last > 0:
            above = series.to_numpy(float)[:-1]
            sums += bool(np.count_nonzero(above > 0) >= 5 and np.isclose(np.nansum(above), last, rtol=1e-6, atol=0))
    return sums > (0 if gaps else 1)
