"""What a panel is drawn with, in data coordinates: by `svg.py` on a page, and by `figure.py` on matplotlib axes."""

from typing import NamedTuple, TypeAlias

import numpy as np

from glmmbench.report.plot.palette import GRID, MUTED, Style

DASH = 4
"""The length of a dash and of a gap. Like all lengths here, in pixels."""
LINE_WIDTH, HOLLOW_EDGE = 1.7, 1.2


class Pen(NamedTuple):
    colour: str
    width: float
    dashed: bool = False


AXIS_PEN, GRID_PEN = Pen(MUTED.colour, 1), Pen(GRID, 1)


class Stamp(NamedTuple):
    style: Style
    diameter: float
    hollow: bool = False
    opacity: float = 1.0

    @property
    def size(self) -> float:
        """Shapes are scaled to look as heavy as a disc of the diameter."""
        return self.diameter * {"o": 1.0, "s": 0.88, "D": 0.8}.get(self.style.marker, 1.15)


class Stroke(NamedTuple):
    """A line, broken at each NaN."""

    across: np.ndarray
    up: np.ndarray
    pen: Pen


class Markers(NamedTuple):
    across: np.ndarray
    up: np.ndarray
    stamp: Stamp


class Area(NamedTuple):
    outlines: list[tuple[np.ndarray, np.ndarray]]
    colour: str
    opacity: float


class Label(NamedTuple):
    """A name whose middle lies `right` and `down` of its point."""

    across: float
    up: float
    text: str
    right: float
    down: float
    leader: tuple[float, float] | None
    """Where it had to stand apart: the far end of a line from the point."""


Mark: TypeAlias = Stroke | Markers | Area | Label
