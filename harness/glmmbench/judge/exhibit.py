"""What an analysis hands to the report: plain numbers and sentences, which are stored with the run and drawn later."""

from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

Section: TypeAlias = Literal["data", "choice", "checks", "interpretation", "intervals", "posterior", "study"]
Values: TypeAlias = list[float | None]


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Layer(_Stored):
    """One series. `band` and `intervals` span lower..upper along y; `hline`, `vline` and `diagonal` are guides."""

    kind: Literal["points", "line", "band", "bars", "intervals", "hline", "vline", "diagonal"]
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
