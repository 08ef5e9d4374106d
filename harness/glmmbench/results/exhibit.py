"""Findings as plain numbers and sentences, small enough to be stored with a run and drawn without its rows."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Section: TypeAlias = Literal["data", "choice", "checks", "interpretation", "intervals", "posterior", "study"]
Values: TypeAlias = list[float | None]
Kind: TypeAlias = Literal["points", "line", "band", "bars", "intervals", "hline", "vline", "diagonal"]

DIGITS = 4


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Layer(_Stored):
    """One series. `band` and `intervals` span lower..upper along y; `hline`, `vline` and `diagonal` are guides."""

    kind: Kind
    x: Values = []
    y: Values = []
    lower: Values = []
    upper: Values = []
    size: Values = []
    """For points: the value that sets each one's area."""
    shade: Values = []
    """For points: the value that sets each one's colour."""
    size_label: str = ""
    shade_label: str = ""
    label: str = ""
    """Its name in the legend. Layers with one label share a colour, and a method's name gets that method's colour."""
    muted: bool = False
    """Background, drawn in grey."""


class Panel(_Stored):
    layers: list[Layer]
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    x_log: bool = False
    y_log: bool = False
    categories: list[str] = []
    """Names for x = 0, 1, 2, ..."""
    flip: bool = False
    """Draw x down the side and y along the bottom, as in a forest plot."""


class Table(_Stored):
    columns: list[str]
    rows: list[list[str | int | float | None]]


class Exhibit(_Stored):
    """A titled finding, with any of: a figure made of panels, a table, equations and a paragraph."""

    key: str
    """Unique within its case and model, and safe as a file name."""
    section: Section
    title: str
    model: str = ""
    """The model that it is about; empty if it is about the whole case."""
    reading: str = ""
    """One line that says what it shows."""
    passed: bool | None = None
    """For a check: whether the model passed."""
    advice: str = ""
    panels: list[Panel] = []
    table: Table | None = None
    equations: list[str] = []
    """Plain Unicode text, one line each."""
    paragraph: str = ""
    folded: bool = False
    """Of use to few readers: shown collapsed."""
    leading: bool = False
    """A main finding of its case: its reading stands on the first screen, and it opens its section."""


def rounded(values: "ArrayLike", digits: int = DIGITS) -> Values:
    """So many significant digits, and more where the values differ only further down, as years or latitudes do."""
    import numpy as np  # `glmmbench list` loads this module

    numbers = np.atleast_1d(np.asarray(values, dtype=float))
    finite = numbers[np.isfinite(numbers)]
    if finite.size and np.ptp(finite) > 0:
        digits += max(0, int(math.log10(np.abs(finite).max() / np.ptp(finite))))
    return [float(f"{number:.{digits}g}") if math.isfinite(number) else None for number in numbers.tolist()]


def layer(kind: Kind, digits: int = DIGITS, **fields: Any) -> Layer:
    """A Layer from arrays or single numbers. A line keeps one more digit of x, or a steep one would be jagged."""
    stored: dict[str, Any] = {
        name: value if isinstance(value, str | bool) else rounded(value, digits + (kind == "line" and name == "x"))
        for name, value in fields.items()
    }
    return Layer(kind=kind, **stored)


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    """A column without any value is left out."""
    cells = [[_cell(value) for value in row] for row in rows]
    used = [index for index in range(len(columns)) if any(row[index] not in (None, "") for row in cells)]
    return Table(columns=[columns[index] for index in used], rows=[[row[index] for index in used] for row in cells])


def _cell(value: Any) -> str | int | float | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if not math.isfinite(value):
        return None if math.isnan(value) else "∞" if value > 0 else "−∞"
    # Log-likelihoods and AICs are read by their differences, so large numbers keep two decimals.
    return round(float(value), 2) if 100 <= abs(value) < 1e12 else rounded(value)[0]
