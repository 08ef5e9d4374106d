"""What delimited text and spreadsheets are both read into: the header, and the cells below it as text."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from glmmbench.data.cells import MISSING
from glmmbench.data.values import looks_numeric
from glmmbench.errors import InputError

HEAD_LINES = 200
"""The header and the delimiter are looked for in this many lines."""


class Grid(NamedTuple):
    names: list[str]
    columns: list[pa.ChunkedArray]
    rows: NDArray[np.int64]
    """Counted from 1 below the header."""
    notes: list[str]
    delimiter: str = ""


def find_header(records: Sequence[Sequence[str]], path: Path) -> int:
    """The first line with the most words. Titles above it have fewer cells, and data below it have numbers."""

    def score(record: Sequence[str]) -> tuple[int, int]:
        filled = [cell for cell in map(str.strip, record) if cell not in MISSING]
        is_comment = len(filled) > 0 and filled[0].startswith("# ")
        return (0, 0) if is_comment else (sum(not looks_numeric(cell) for cell in filled), len(filled))

    scores = list(map(score, records))
    if not any(filled for _, filled in scores):
        raise InputError(f"{path.name} is empty.")
    widest = max(filled for _, filled in scores)
    candidates = [index for index, (_, filled) in enumerate(scores) if 2 * filled > widest]
    # A line with numbers across the table is data, so the header cannot lie much further down.
    data = [index for index in candidates if scores[index][0] < scores[index][1]]
    last = data[min(2, len(data) - 1)] if data else len(scores)
    header = max((index for index in candidates if index <= last), key=lambda index: scores[index][0])
    if not scores[header][0]:
        raise InputError(f"{path.name} has no header: its first line must name the columns.")
    return header
