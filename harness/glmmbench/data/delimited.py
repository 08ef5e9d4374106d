"""Delimited text -> a Grid."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from glmmbench.data.grids import HEAD_LINES, Grid, find_header
from glmmbench.data.rows import name_rows
from glmmbench.data.values import looks_numeric
from glmmbench.errors import InputError

_DELIMITERS = "\t;,| "
_QUOTED_OR_PADDING = re.compile(r'("[^"\r\n]*")|(?<![^ \r\n]) +| +(?![^\r\n])')


def read_delimited(content: bytes, path: Path, encoding: str | None) -> Grid:
    from bs4.dammit import UnicodeDammit
    from pyarrow import csv as arrow_csv

    notes = []
    if encoding:
        text = content.decode(encoding).removeprefix("\ufeff")
    else:
        decoded = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252"])
        if decoded.contains_replacement_characters:
            raise InputError(f"{path.name} is not text in a usual encoding. Give its own with --encoding.")
        text, read_as = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
        if not read_as.startswith("utf"):
            notes.append(f"Read {path.name} as {read_as}. If its letters look wrong, give --encoding.")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"In {path.name}, line {line} holds a NUL character. If the file is UTF-16 with no byte-order mark, give "
            "--encoding utf-16-le. Otherwise save it as CSV in UTF-8."
        )
    head = _head(text)
    count, delimiter, width = _delimiter(head)
    # Two spaces enclose an empty cell, unless the columns line up at least as well without them.
    if delimiter == " " and _delimiter(list(map(_unpadded, head)))[0] >= count:
        head = _head(text := _unpadded(text))
        _, delimiter, width = _delimiter(head)
    reader = csv.reader(head, delimiter=delimiter)
    records, line_counts = zip(*((record, reader.line_num) for record in reader), strict=True) if head else ((), ())
    header = find_header(records, path)
    names = records[header] + [""] * (width - len(records[header]))
    body = text[sum(map(len, head[: line_counts[header]])) :]
    irregular: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        irregular[row.number] = row.text
        return "skip"

    places = [str(place) for place in range(width)]
    table = arrow_csv.read_csv(
        pa.BufferReader((body or "\n").encode()),
        arrow_csv.ReadOptions(column_names=places, use_threads=False, block_size=1 << 24),
        arrow_csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
    )
    unnamed = table.columns[len(records[header]) :]
    has_unnamed = any(pc.any(pc.not_equal(cells, "")).as_py() for cells in unnamed)
    if has_unnamed and len(unnamed) == 1 and _are_row_names(table.column(0), head[line_counts[header] - 1], body):
        names = ["", *records[header]]
    elif any(names[width:]) or has_unnamed:
        raise InputError(
            f"The header of {path.name} has {len(records[header])} cells, but the rows have {width}. Give each column "
            "a name (from R, write with row.names = FALSE), and put quotes around a cell that holds the separator."
        )
    rows = np.delete(np.arange(1, len(table) + len(irregular) + 1), np.array(list(irregular), dtype=int) - 1)
    if '"' in body:
        _refuse_swallowed_rows(table.columns, rows, delimiter, path)
    return Grid(names[:width], table.columns, rows, notes + _remarks(irregular, delimiter, width, path), delimiter)


def _head(text: str) -> list[str]:
    return list(islice(io.StringIO(text[:2_000_000], newline=""), HEAD_LINES))


def _unpadded(text: str) -> str:
    return _QUOTED_OR_PADDING.sub(r"\1", text)


def _are_row_names(cells: pa.ChunkedArray, header: str, body: str) -> bool:
    """As R's write.table quotes them. Without the quotes, the name that is lacking could as well be the last."""
    return header.startswith('"') and body.startswith('"') and len(pc.unique(cells)) == len(cells)


def _refuse_swallowed_rows(columns: list[pa.ChunkedArray], rows: NDArray[np.int64], delimiter: str, path: Path) -> None:
    """A quotation mark left open in the last column makes one cell of the lines below it."""
    whole_line = rf"[\r\n](?:[^\r\n{delimiter}]*[{delimiter}]){{{min(len(columns) - 1, 50)}}}[^\r\n]*[\r\n]"
    for cells in columns:
        if (position := pc.index(pc.match_substring_regex(cells, whole_line), True).as_py()) >= 0:
            raise _open_quote(rows[position], path)


def _open_quote(row: int, path: Path) -> InputError:
    return InputError(f"In row {row} of {path.name}, a quotation mark is opened and not closed.")


def _delimiter(lines: list[str]) -> tuple[int, str, int]:
    """The most lines that one delimiter cuts into the same number of cells, that delimiter, and that number."""
    best = (0, ",", 1)
    for delimiter in _DELIMITERS:
        widths = Counter(len(record) for record in csv.reader(lines, delimiter=delimiter) if len(record) > 1)
        for width, count in widths.most_common(1):
            if count > best[0] and not (delimiter == " " and 2 * best[0] > count):
                best = (count, delimiter, width)
    return best


def _remarks(irregular: dict[int, str], delimiter: str, width: int, path: Path) -> list[str]:
    """A line of one cell is a remark. In any other of the wrong length, no value can be trusted to be in its column."""
    remarks = []
    for row, line in irregular.items():
        cells = next(csv.reader(io.StringIO(line[:100_000], newline=""), delimiter=delimiter), [])
        if "\n" in line.strip():
            raise _open_quote(row, path)
        if looks_numeric(line.strip()) or (any(cell.strip() for cell in cells[1:]) and not line.startswith("#")):
            raise InputError(
                f"Row {row} of {path.name} has {len(cells)} cell{'s' * (len(cells) > 1)} where the others have "
                f"{width}: {line[:80]!r}. Keep the separator for an empty cell, and quote a cell that holds one."
            )
        if line.replace(delimiter, "").strip():
            remarks.append(row)
    return [f"Skipped {name_rows(np.array(remarks))}: a remark, not data."] if remarks else []
