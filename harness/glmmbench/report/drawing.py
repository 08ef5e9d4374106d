"""Panels on matplotlib axes: one at a time for a page, or all together as a figure to save."""

import io
import math
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, FixedLocator, NullLocator
from matplotlib.transforms import IdentityTransform

from glmmbench.judge.exhibit import Panel
from glmmbench.report.layers import panel_artists
from glmmbench.report.legend import Encoding, Key
from glmmbench.report.palette import GRID, INK, MUTED, Palette
from glmmbench.report.scales import BOLD_WIDENING, Frame, frame_panel
from glmmbench.report.svg import to_svg
from glmmbench.report.text import FONT_SIZE, LINE_HEIGHT, text_width

_DPI = 72
"""So that a point is a pixel."""
_KEY_SAMPLE, _KEY_HEIGHT = 28, 18
_STYLE: dict[Any, Any] = {
    "font.size": FONT_SIZE,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": MUTED.colour,
    "axes.linewidth": 1,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "grid.color": GRID,
    "grid.linewidth": 1,
    "svg.fonttype": "none",
    "svg.hashsalt": "glmmbench",
    "pdf.fonttype": 42,
} | {
    f"{axis}tick.{name}": value
    for axis, side in (("x", "bottom"), ("y", "left"))
    for name, value in ((side, False), ("major.size", 0), ("major.pad", 5), ("labelcolor", INK))
}


class ShownFigure(Figure):
    """Shows itself in a notebook even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format="png", dpi=100)
        return content.getvalue()


class Drawing(NamedTuple):
    """A figure on a page: pieces that flow to the reader's width."""

    keys: list[Markup]
    panels: list[Markup]


def house_style() -> AbstractContextManager[None]:
    """Ours on top of matplotlib's defaults, whatever the user has set."""
    from matplotlib import style

    return style.context(_STYLE, after_reset=True)


class PageArtist:
    """Draws panels as inline SVG. Use inside `house_style`. Axes are slow to build, so it keeps and reuses them."""

    def __init__(self, palette: Palette) -> None:
        self._palette = palette
        self._axes: dict[tuple[bool, bool], Axes] = {}

    def draw(self, panels: list[Panel], title: str) -> Drawing:
        encoding = Encoding(panels, self._palette)
        drawn = []
        for panel, frame in zip(panels, _frames(panels), strict=True):
            axes = self._cleared_axes(frame)
            figure: Any = axes.figure
            figure.set_size_inches(frame.width / _DPI, frame.height / _DPI)
            _draw_panel(axes, panel, frame, encoding, 0, 0)
            drawn.append(to_svg(figure, ": ".join(filter(None, (title, panel.title)))))
        return Drawing([key_svg(key) for key in encoding.keys()], drawn)  # noqa: SIM118 - not a dict

    def _cleared_axes(self, frame: Frame) -> Axes:
        kind = (frame.across.log, frame.up.log)
        if kind not in self._axes:
            self._axes[kind] = _new_axes(Figure(dpi=_DPI, frameon=False), frame)
        axes = self._axes[kind]
        for artist in (*axes.lines, *axes.patches, *axes.texts):
            artist.remove()
        return axes


def whole_figure(panels: list[Panel], palette: Palette, heading: str = "") -> Figure:
    """The panels in a grid under their legend."""
    with house_style():
        encoding, frames = Encoding(panels, palette), _frames(panels)
        columns = min(len(panels), 2 if len(panels) == 4 else 3)
        rows = [range(start, min(start + columns, len(panels))) for start in range(0, len(panels), columns)]
        heights = [max(frames[index].height for index in row) for row in rows]
        keys, width = encoding.keys(), columns * frames[0].width
        per_line = max(int(width // (max((text_width(key.label) for key in keys), default=0) + 50)), 1)
        legend_height = math.ceil(len(keys) / per_line) * _KEY_HEIGHT + 6
        height = sum(heights) + legend_height + _KEY_HEIGHT * bool(heading)
        figure = ShownFigure(figsize=(width / _DPI, height / _DPI), dpi=_DPI)
        for number, row in enumerate(rows):
            for column, index in enumerate(row):
                frame = frames[index]
                corner = (column * frame.width, sum(heights[number:]) - frame.height)
                _draw_panel(_new_axes(figure, frame), panels[index], frame, encoding, *corner)
        if heading:
            figure.text(4 / width, 1 - 4 / height, heading, va="top", style="italic")
        if keys:
            samples = [Line2D([], [], **dict(key.line)) for key in keys]
            place = {"loc": "lower left", "bbox_to_anchor": (0, sum(heights) / height), "borderaxespad": 0}
            spacing: dict[str, Any] = {"columnspacing": 1.2, "handletextpad": 0.4, "borderpad": 0.2, **place}
            figure.legend(samples, [key.label for key in keys], ncols=per_line, frameon=False, **spacing)
        figure.set_dpi(200)
        return figure


@cache
def key_svg(key: Key) -> Markup:
    """One entry of a legend. Without a label, its sample alone."""
    width = _KEY_SAMPLE + text_width(key.label) if key.label else 14
    figure = Figure(figsize=(width / _DPI, _KEY_HEIGHT / _DPI), dpi=_DPI, frameon=False)
    across = [2, 12, 22] if key.label else [7, 7, 7]
    figure.add_artist(Line2D(across, [9] * 3, markevery=[1], transform=IdentityTransform(), **dict(key.line)))
    figure.add_artist(Text(_KEY_SAMPLE, 5, key.label, parse_math=False, size=FONT_SIZE, transform=IdentityTransform()))
    return to_svg(figure, key.label)


def _frames(panels: list[Panel]) -> list[Frame]:
    """Titles get equal room, so that the panels of a row line up."""
    frames = [frame_panel(panel, 420 if len(panels) <= 2 else 330) for panel in panels]
    top = max((frame.top for frame in frames), default=0)
    return [replace(frame, top=top) for frame in frames]


def _new_axes(figure: Figure, frame: Frame) -> Axes:
    axes = figure.add_axes((0, 0, 1, 1))
    axes.patch.set_visible(False)
    axes.set_xscale("log" if frame.across.log else "linear")
    axes.set_yscale("log" if frame.up.log else "linear")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_locator(NullLocator())
    # With its place given, matplotlib does not measure every label to find one.
    axes.set_title("", y=1)
    return axes


def _draw_panel(axes: Axes, panel: Panel, frame: Frame, encoding: Encoding, x: float, y: float) -> None:
    """(x, y) is the panel's lower left corner in its figure."""
    width, height = axes.figure.bbox.size
    inner_width, inner_height = frame.inner_width, frame.inner_height
    axes.set_position(
        ((x + frame.left) / width, (y + frame.bottom) / height, inner_width / width, inner_height / height)
    )
    axes.set_xlim(frame.across.low, frame.across.high)
    axes.set_ylim(frame.up.low, frame.up.high)
    for axis, scale, label in ((axes.xaxis, frame.across, frame.across_label), (axes.yaxis, frame.up, frame.up_label)):
        axis.set_major_locator(FixedLocator(scale.ticks))
        axis.set_major_formatter(FixedFormatter(scale.labels))
        axis.set_label_text("\n".join(label))
        axis.grid(not scale.named)
        # Ticks are made when first needed, and that must be inside `house_style`.
        axis.get_major_ticks()
    axes.xaxis.set_label_coords(0.5, -21 / inner_height)
    axes.yaxis.set_label_coords((2 + LINE_HEIGHT * len(frame.up_label) - frame.left) / inner_width, 0.5)
    for number, line in enumerate(reversed(frame.title)):
        start = min(
            0.0, (frame.width - frame.left - BOLD_WIDENING * max(map(text_width, frame.title)) - 2) / inner_width
        )
        above = 1 + (8 + LINE_HEIGHT * number) / inner_height
        axes.text(start, above, line, transform=axes.transAxes, weight="bold")
    for artist in panel_artists(panel, frame, encoding):
        artist.set_zorder(2)
        axes.add_artist(artist)
