"""A workbook's sheet -> a Grid."""

import io
import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from glmmbench.data.grids import HEAD_LINES, Grid, find_header
from glmmbench.data.values import level_label
from glmmbench.errors import InputError, unknown_name
from glmmbench.wording import listed

MAX_SHEET_CELLS = 50_000_000


def read_sheet(content: bytes, path: Path, sheet: str | None) -> Grid:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown_name("sheet", sheet, book.sheet_names)
        shown = [
            found.name
            for found in book.sheets_metadata
            if found.typ == SheetTypeEnum.WorkSheet and found.visible == SheetVisibleEnum.Visible
        ]
        merges = path.suffix.lower() != ".ods"  # the library refuses to load an .ods file's
        candidates = shown if sheet is None else [sheet]
        pages = {name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in candidates}
        # Notes and lists of variables are smaller than the data that they describe.
        name = max(pages, key=lambda name: pages[name].height * pages[name].width)
        page = pages[name]
        if (page.total_height + 1) * (page.total_width + 1) > MAX_SHEET_CELLS:
            raise InputError(
                f"The sheet '{name}' spans more than the limit of {MAX_SHEET_CELLS:,} cells. Clear any stray cell far "
                "from the table, or save it as CSV."
            )
        records = [list(map(_cell_text, record)) for record in page.to_python(skip_empty_area=False)]
        merged = page.merged_cell_ranges or []
        header = find_header(records[:HEAD_LINES], path)
        names = set(records[header]) - {""}
        # Sheets with the same columns are years, sites or versions, and size does not say which is meant.
        alike = [
            title
            for title, other in pages.items()
            if any(
                2 * len(names.intersection(map(_cell_text, row))) > max(len(names), 2)
                for row in other.to_python(nrows=HEAD_LINES)
            )
        ]
    if len(alike) > 1:
        raise InputError(f"The sheets {listed(alike, 8)} of {path.name} share their columns. Choose one with --sheet.")
    for (top, left), (bottom, _) in merged:
        for record in records[top + 1 : bottom + 1] if top > header else ():
            record[left] = records[top][left]
    body = records[header + 1 :]
    columns = [pa.chunked_array([[row[place] for row in body]], pa.string()) for place in range(len(records[header]))]
    notes = [f"Read '{name}', the largest of the sheets {listed(shown, 8)}. Choose another with --sheet."] * (
        len(pages) > 1
    )
    return Grid(records[header], columns, np.arange(1, len(body) + 1), notes)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float) and not cell.is_integer():
        # A true number must not look like 1.250, which could be read as thousands.
        return re.sub(r"\.\d{3}$", r"\g<0>0", repr(cell))
    if isinstance(cell, float) and abs(cell) > 2**53:
        return repr(cell)  # it has lost digits, and must not pass for an exact identifier
    return level_label(cell)
