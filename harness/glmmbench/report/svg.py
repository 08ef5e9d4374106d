"""A matplotlib renderer that writes the compact SVG of the pages.

A report holds over a thousand panels. Matplotlib's own SVG spends about a hundred bytes on each point and several
hundred on each tick; this one spends about seven and thirty. It leaves the font, round line ends and "no fill" to the
style sheet, and does not clip, since `scales` keeps everything inside the axes.
"""

from html import escape
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Transform

from glmmbench.report.text import FONT_SIZE, text_width

_UNITS = 2
"""Coordinates are whole numbers of half pixels."""
_COMMANDS = {Path.MOVETO: "m", Path.LINETO: "l", Path.CURVE3: "q", Path.CURVE4: "c"}
_ANCHORS = {"left": (0.0, ""), "center": (0.5, ' class="m"'), "right": (1.0, ' class="e"')}


def to_svg(figure: Figure, description: str = "") -> Markup:
    """The figure, at 72 dots per inch, as an element for a page."""
    width, height = (round(length) for length in figure.bbox.size)
    renderer = _Renderer(width, height)
    figure.draw(renderer)
    role = f'role="img" aria-label="{escape(description)}"' if description else 'aria-hidden="true"'
    box = f'width="{width}" height="{height}" viewBox="0 0 {width * _UNITS} {height * _UNITS}"'
    return Markup(f"<svg {box} {role}>{renderer.body()}</svg>")


class _Renderer(RendererBase):
    def __init__(self, width: int, height: int) -> None:
        super().__init__()
        self._size = (width, height)
        self._paths: list[tuple[str, str]] = []
        self._texts: list[tuple[str, str]] = []

    def body(self) -> str:
        """Neighbours that share their attributes are merged into one element."""
        shapes = ((self._paths, '<path{} d="{}"/>'), (sorted(self._texts, key=itemgetter(0)), "<g{}>{}</g>"))
        return "".join(
            element.format(attributes, "".join(content for _, content in run))
            for items, element in shapes
            for attributes, run in groupby(items, key=itemgetter(0))
        )

    def get_canvas_width_height(self) -> tuple[float, float]:
        return self._size

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> tuple[float, float, float]:
        size = prop.get_size_in_points()
        return text_width(s) * size / FONT_SIZE, 0.96 * size, 0.2 * size

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Text | None = None,
    ) -> None:
        # The reader's font has other widths than ours, so text is anchored where it is aligned.
        share, anchor = _ANCHORS[mtext.get_horizontalalignment() if mtext and not angle else "center"]
        reach = share * self.get_text_width_height_descent(s, prop, ismath)[0]
        if angle:
            place = f'transform="rotate(-90)" x="{round((reach - y) * _UNITS)}" y="{round(x * _UNITS)}"'
        else:
            place = f'x="{round((x + reach) * _UNITS)}" y="{round(y * _UNITS)}"'
        weight = ' font-weight="bold"' if prop.get_weight() == "bold" else ""
        self._texts.append((anchor + weight, f"<text {place}>{escape(s, quote=False)}</text>"))

    def draw_path(self, gc: GraphicsContextBase, path: Path, transform: Transform, rgbFace: Any = None) -> None:
        outline = _outline(self._to_units(transform.transform(path.vertices)), path.codes)
        if outline:
            self._paths.append((_paint(gc, rgbFace), "M" + outline[1:]))

    def draw_markers(
        self,
        gc: GraphicsContextBase,
        marker_path: Path,
        marker_trans: Transform,
        path: Path,
        trans: Transform,
        rgbFace: Any = None,
    ) -> None:
        places = self._to_units(trans.transform(path.vertices))
        places = np.unique(places[np.isfinite(places).all(axis=1)], axis=0).astype(int)
        if not len(places):
            return
        shape = np.rint(marker_trans.transform(marker_path.vertices) * (_UNITS, -_UNITS))
        if marker_path is Path.unit_circle() and not gc.get_linewidth():
            # A stroke of no length with round ends is the shortest way to write a disc.
            paint = f' stroke="{to_hex(rgbFace[:3])}" stroke-width="{np.ptp(shape[:, 0]):g}"{_opacity(gc)}'
            stamp = "h0"
        else:
            # A closed outline leaves the pen where it began.
            paint, places = _paint(gc, rgbFace), places + shape[0].astype(int)
            stamp = _outline(shape - shape[0], marker_path.codes).removeprefix("m0 0")
        moves = "".join(f"m{dx} {dy}{stamp}" for dx, dy in np.diff(places, axis=0, prepend=0).tolist())
        self._paths.append((paint, "M" + moves[1:].replace(" -", "-")))

    def _to_units(self, points: np.ndarray) -> np.ndarray:
        return np.rint((points * (1, -1) + (0, self._size[1])) * _UNITS)


def _outline(points: np.ndarray, codes: Any) -> str:
    """Relative path commands. A point that is not finite breaks the line."""
    steps = [Path.LINETO] * len(points) if codes is None else codes.tolist()
    commands: list[str] = []
    pending: list[str] = []
    pen = start = (0.0, 0.0)
    broken = True
    for (x, y), code, finite in zip(points.tolist(), steps, np.isfinite(points).all(axis=1).tolist(), strict=True):
        if code == Path.CLOSEPOLY:
            commands.append("z")
            pen = start
            continue
        if not finite:
            broken = True
            continue
        command, broken = "m" if broken else _COMMANDS[code], False
        dx, dy = int(x - pen[0]), int(y - pen[1])
        pending.append(f"{dx} {dy}")
        if len(pending) < {"q": 2, "c": 3}.get(command, 1):
            continue
        if command == "l" and not (dx and dy):
            commands.append(f"v{dy}" if dy else f"h{dx}")
        else:
            commands.append(command + " ".join(pending))
        pending, pen = [], (x, y)
        if command == "m":
            start = pen
    return "".join(commands).replace(" -", "-")


def _paint(gc: GraphicsContextBase, face: Any) -> str:
    paint = "" if face is None else f' fill="{to_hex(face[:3])}"'
    if gc.get_linewidth():
        paint += f' stroke="{to_hex(gc.get_rgb()[:3])}" stroke-width="{gc.get_linewidth() * _UNITS:.2g}"'
        dashes = gc.get_dashes()[1]
        if dashes:
            paint += f' stroke-dasharray="{" ".join(f"{length * _UNITS:.0f}" for length in dashes)}"'
    return paint + _opacity(gc)


def _opacity(gc: GraphicsContextBase) -> str:
    # A stroke that crosses itself is no darker there, so overlapping points of one layer read as one shape.
    return f' opacity="{gc.get_alpha():.2g}"' if gc.get_alpha() < 1 else ""
