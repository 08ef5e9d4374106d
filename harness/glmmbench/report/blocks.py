"""What a page is made of: sections of titled blocks, each with any of a figure, a table and prose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from glmmbench.judge.exhibit import Exhibit, Panel, Table
from glmmbench.report.text import duration, number, stored_number

Value: TypeAlias = str | int | float | None


class Cell(NamedTuple):
    text: str
    value: Value = None
    """What the CSV holds."""
    style: str = ""
    """A class of the style sheet: "n" for a number, "method" for a method's name, or a status or verdict."""
    aside: str = ""
    """Smaller, under the text."""
    link: str = ""


class Row(NamedTuple):
    cells: Sequence[Cell]
    note: str = ""
    """A sentence under the cells."""


class Grid(NamedTuple):
    """A table as it is shown."""

    columns: Sequence[str]
    rows: Sequence[Row]
    style: str = ""

    def without_blank_columns(self) -> "Grid":
        filled = sorted({index for row in self.rows for index, cell in enumerate(row.cells) if cell.text})
        rows = [Row([row.cells[index] for index in filled if index < len(row.cells)], row.note) for row in self.rows]
        return Grid([self.columns[index] for index in filled], rows, self.style)

    def numeric(self, column: int) -> bool:
        return any(row.cells[column].style == "n" for row in self.rows if column < len(row.cells))


@dataclass
class Block:
    key: str
    title: str
    reading: str = ""
    passed: bool | None = None
    advice: str = ""
    panels: list[Panel] = field(default_factory=list)
    grids: list[Grid] = field(default_factory=list)
    data: Table | None = None
    """What the CSV holds, where that is not the first grid's own values."""
    equations: list[str] = field(default_factory=list)
    paragraph: str = ""
    footnote: str = ""
    folded: bool = False

    def table(self) -> Table | None:
        """At full precision, for export."""
        if self.data or not self.grids:
            return self.data
        columns, rows, _ = self.grids[0]
        noted = any(row.note for row in rows)
        return Table(
            columns=[*columns, *["Note"] * noted],
            rows=[
                [*(cell.value for cell in row.cells), *[None] * (len(columns) - len(row.cells)), *[row.note] * noted]
                for row in rows
            ],
        )


class Section(NamedTuple):
    key: str
    title: str
    blocks: list[Block]


def text_cell(text: str, style: str = "") -> Cell:
    return Cell(text, text, style)


def method_cell(method: str, aside: str = "") -> Cell:
    return Cell(method, method, "method", aside)


def label_cell(name: str) -> Cell:
    """A status or a verdict."""
    return Cell(name.replace("_", " "), name, f"label {name}" if name else "")


def number_cell(value: float | None, digits: int = 4) -> Cell:
    return Cell(number(value, digits), value, "n")


def decimal_cell(value: float | None, decimals: int) -> Cell:
    """For what is read by its differences, such as a log-likelihood."""
    if value is None or abs(value) >= 1e12:
        return number_cell(value)
    return Cell(f"{round(value, decimals) + 0:,.{decimals}f}".replace("-", "−"), value, "n")


def probability_cell(value: float | None) -> Cell:
    return Cell("< 0.001", value, "n") if value is not None and value < 0.001 else decimal_cell(value, 3)


def time_cell(seconds: float | None) -> Cell:
    return Cell(duration(seconds), seconds, "n")


def exhibit_block(exhibit: Exhibit, methods: Iterable[str] = ()) -> Block:
    names, table = set(methods), exhibit.table
    grids = []
    if table:
        rows = [Row([_stored_cell(value, names) for value in row]) for row in table.rows]
        grids.append(Grid(table.columns, rows))
    words = {"key", "title", "reading", "passed", "advice", "equations", "paragraph", "folded"}
    shared = exhibit.model_dump(include=words)
    return Block(**shared, panels=exhibit.panels, grids=grids, data=table)


def _stored_cell(value: Value, methods: set[str]) -> Cell:
    if isinstance(value, str):
        return method_cell(value) if value in methods else text_cell(value)
    return Cell("") if value is None else Cell(stored_number(value), value, "n")
