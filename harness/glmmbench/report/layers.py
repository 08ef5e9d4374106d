"""Each kind of layer as matplotlib artists: few of them, since every artist costs time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from glmmbench.judge.exhibit import Layer, Panel, Values
from glmmbench.report.legend import DASHES, GUIDES, Encoding, marker
from glmmbench.report.marks import Series
from glmmbench.report.palette import Style
from glmmbench.report.scales import Frame, bar_width, floats

_DRAWING_ORDER = ("band", "bars", *GUIDES, "points", "line", "intervals")


def panel_artists(panel: Panel, frame: Frame, encoding: Encoding) -> Iterator[Artist]:
    """From the back to the front, in data coordinates."""
    for layer in sorted(panel.layers, key=lambda layer: (not layer.muted, _DRAWING_ORDER.index(layer.kind))):
        yield from getattr(_Painter(layer, panel, frame, encoding), layer.kind)()


class _Painter:
    """Has a method for each kind of layer."""

    def __init__(self, layer: Layer, panel: Panel, frame: Frame, encoding: Encoding) -> None:
        self.layer, self.panel, self.frame, self.encoding = layer, panel, frame, encoding
        self.style = encoding.style(layer)
        self.count = max(map(len, (layer.x, layer.y, layer.lower, layer.upper)))
        self.x = self._column(layer.x, frame.x.log)
        self.y = self._column(layer.y, frame.y.log)
        self.hollow = isinstance(layer, Series) and layer.hollow
        dashed = layer.kind in GUIDES or (isinstance(layer, Series) and layer.dashed)
        self.stroke = {"color": self.style.colour, "linestyle": (0, DASHES) if dashed else "-"}

    def points(self) -> Iterator[Artist]:
        count = self.count
        diameters = np.full(count, 7 if count <= 15 else 5 if count <= 120 else 3.5 if count <= 400 else 2.5)
        if self.layer.size:
            diameters = self.encoding.diameters(self.layer, self._column(self.layer.size))
        colours = self.encoding.colours(self.layer, self._column(self.layer.shade))
        shape = self.style.marker if count <= 120 else "o"
        for diameter, colour in sorted(set(zip(diameters.tolist(), colours.tolist(), strict=True)), reverse=True):
            chosen = (diameters == diameter) & (colours == colour)
            opacity = 1.0 if count <= 30 else 0.75
            yield from self._markers(self.x[chosen], self.y[chosen], Style(colour, shape), diameter, opacity)

    def line(self) -> Iterator[Artist]:
        yield self._line(self.x, self.y, **self.stroke, linewidth=1.7 if self.count < 90 else 0.8)
        if self.encoding.marks_line(self.layer) and not np.isnan(self.y).all():
            marked = np.arange(self.count) if self.count <= 15 else np.array([np.nanargmax(self.y)])
            yield from self._markers(self.x[marked], self.y[marked], self.style, 6)

    def band(self) -> Iterator[Artist]:
        lower, upper = self._held(self.layer.lower), self._held(self.layer.upper)
        known = ~np.isnan(self.x + lower + upper)
        x = self.x[known]
        if len(x):
            yield self._area([(np.r_[x, x[::-1]], np.r_[lower[known], upper[known][::-1]])], 0.22)

    def bars(self) -> Iterator[Artist]:
        all_x = [x for layer in self.panel.layers if layer.kind == "bars" for x in layer.x]
        reach = bar_width(floats(all_x)) / 2
        bases = self._held(self.layer.lower or [0.0] * self.count)
        tops = self._held(self.layer.upper or self.layer.y)
        boxes = [
            (x + reach * np.array([-1, 1, 1, -1]), np.array([base, base, top, top]))
            for x, base, top in zip(self.x, bases, tops, strict=True)
            if not np.isnan(x + base + top)
        ]
        if boxes:
            yield self._area(boxes, 0.8)

    def intervals(self) -> Iterator[Artist]:
        lower, upper = self._held(self.layer.lower), self._held(self.layer.upper)
        many = self.count > 40
        ends = np.column_stack([lower, upper, np.full(len(lower), np.nan)])
        yield self._line(np.repeat(self.x, 3), ends.ravel(), **self.stroke, linewidth=1 if many else 1.7)
        yield from self._arrows(self.x, self._column(self.layer.lower))
        yield from self._arrows(self.x, self._column(self.layer.upper))
        if self.layer.y:
            yield from self._markers(self.x, self.y, self.style, 4 if many else 7)

    def hline(self) -> Iterator[Artist]:
        scale = self.frame.x
        for y in self.y[(self.y >= self.frame.y.low) & (self.y <= self.frame.y.high)]:
            yield self._line([scale.low, scale.high], [y, y], **self.stroke, linewidth=1)

    def vline(self) -> Iterator[Artist]:
        for x in self.x:
            yield self._line([x, x], [self.frame.y.low, self.frame.y.high], **self.stroke, linewidth=1)

    def diagonal(self) -> Iterator[Artist]:
        low, high = max(self.frame.x.low, self.frame.y.low), min(self.frame.x.high, self.frame.y.high)
        if low < high:
            along = np.linspace(low, high, 2 if self.frame.x.log == self.frame.y.log else 50)
            yield self._line(along, along, **self.stroke, linewidth=1)

    def _column(self, values: Values, log: bool = False) -> np.ndarray:
        """One number for each element of the layer, NaN where it has none."""
        return floats(values + [None] * (self.count - len(values)), log)[: self.count]

    def _held(self, values: Values) -> np.ndarray:
        """Ends of intervals, kept inside the axes."""
        return np.clip(self._column(values), self.frame.y.low, self.frame.y.high)

    def _markers(
        self, x: np.ndarray, y: np.ndarray, style: Style, diameter: float, opacity: float = 1.0
    ) -> Iterator[Artist]:
        inside = (y >= self.frame.y.low) & (y <= self.frame.y.high)
        yield self._line(x[inside], y[inside], linestyle="none", alpha=opacity, **marker(style, diameter, self.hollow))
        yield from self._arrows(x, y)

    def _arrows(self, x: np.ndarray, y: np.ndarray) -> Iterator[Artist]:
        """At the edge, for each value beyond it."""
        scale = self.frame.y
        shapes = "<>" if self.frame.flip else "v^"
        for beyond, edge, shape in ((y < scale.low, scale.low, shapes[0]), (y > scale.high, scale.high, shapes[1])):
            if beyond.any():
                arrow = marker(Style(self.style.colour, shape), 5)
                yield self._line(x[beyond], np.full(beyond.sum(), edge), linestyle="none", **arrow)

    def _line(self, x: Any, y: Any, **properties: Any) -> Line2D:
        across, up = (y, x) if self.frame.flip else (x, y)
        return Line2D(across, up, solid_capstyle="round", dash_capstyle="round", clip_on=False, **properties)

    def _area(self, outlines: list[tuple[np.ndarray, np.ndarray]], opacity: float) -> PathPatch:
        corners = (np.column_stack((y, x) if self.frame.flip else (x, y)) for x, y in outlines)
        path = Path.make_compound_path(*(Path(np.vstack([ring, ring[:1]]), closed=True) for ring in corners))
        return PathPatch(path, facecolor=self.style.colour, linewidth=0, alpha=opacity, clip_on=False)
