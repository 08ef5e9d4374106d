"""Write files so that a crash or a full disk never leaves half of one."""

import csv
import hashlib
import io
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")


def write_whole(path: Path, content: str | bytes, durable: bool = False) -> None:
    """Replace `path` in one step: a reader sees the old file or the new one. If `durable`, even after a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: BaseModel) -> None:
    write_whole(path, content.model_dump_json(indent=1) + "\n")


def write_lines(path: Path, lines: Iterable[BaseModel], exclude_defaults: bool = False) -> None:
    write_whole(path, "".join(f"{line.model_dump_json(exclude_defaults=exclude_defaults)}\n" for line in lines))


def append_line(path: Path, line: str) -> None:
    """Add a whole line, or nothing if the disk fills part of the way through."""
    pending = f"{line}\n".encode()
    with path.open("ab", buffering=0) as file:
        length = file.tell()
        try:
            while pending:
                pending = pending[file.write(pending) :]
        except BaseException:
            file.truncate(length)
            raise


def csv_text(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe; None is empty."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_as_text, row) for row in (columns, *rows))
    text = buffer.getvalue()
    # Without a byte-order mark, Excel reads the file in the machine's own code page.
    return text if text.isascii() else f"\ufeff{text}"


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_whole(path, csv_text(columns, rows))


def safe_name(text: str) -> str:
    """A file name for any text, distinct for distinct texts even where the file system ignores case."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", text):
        return text
    readable = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:40]
    return f"{readable}-{hashlib.sha256(text.encode()).hexdigest()[:8]}".lstrip("-")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell
