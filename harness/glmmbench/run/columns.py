"""Plain text in columns, for the terminal."""

from collections.abc import Sequence

from rich.cells import cell_len


def in_columns(rows: Sequence[Sequence[str]], align: str, indent: str = "  ") -> list[str]:
    """One line for each row. `align` has "<" or ">" for each column. Nothing is ever cut short to fit."""
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        gap = " " * (width - cell_len(cell))
        return cell + gap if side == "<" else gap + cell

    return [(indent + "  ".join(map(padded, row, widths, align))).rstrip() for row in rows]
