"""What a figure's colours, markers and sizes stand for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glmmbench.report.plot.marks import LINE_WIDTH, Pen, Stamp
from glmmbench.report.plot.palette import GUIDE, MUTED, PLAIN, SHADES, Palette, Style
from glmmbench.report.plot.parts import Series
from glmmbench.report.plot.scales import floats
from glmmbench.report.text import shorten, table_number, tick
from glmmbench.results.exhibit import Layer, Panel

GUIDES = ("hline", "vline", "diagonal")
KEY_HEIGHT = 18
OPACITY = {"band": 0.22, "bars": 0.8}
_DIAMETERS = np.arange(2.5, 13.5, 1.5)


class Key(NamedTuple):
    """One entry of a legend."""

    label: str
    stamp: Stamp | None = None
    pen: Pen | None = None

    @property
    def indent(self) -> int:
        """The room that its sample takes."""
        return 28 if self.pen else 18 if self.stamp else 0


class Encoding:
    """The styles, colour classes and sizes that all the panels of one figure share."""

    def __init__(self, panels: list[Panel], palette: Palette) -> None:
        self._layers = [layer for panel in panels for layer in panel.layers]
        self._styles = palette.styles(
            layer.label for layer in self._layers if layer.label and not layer.muted and layer.kind not in GUIDES
        )
        self._methods = palette.methods
        self._on_axis = set.intersection(*(set(panel.categories) for panel in panels))

    def style(self, layer: Layer) -> Style:
        if layer.kind in GUIDES:
            return self._styles.get(layer.label, Style(GUIDE))
        return MUTED if layer.muted else self._styles.get(layer.label, PLAIN)

    def shade_edges(self, layer: Layer) -> np.ndarray:
        """The limits of the colour classes, which hold about equally many points."""
        values = self._pooled("shade", layer.shade_label)
        return np.unique(np.quantile(values, np.linspace(0, 1, len(SHADES) + 1)))

    def colours(self, layer: Layer, values: np.ndarray) -> np.ndarray:
        """Each point's colour, from its value of `shade`."""
        if not layer.shade:
            return np.full(len(values), self.style(layer).colour)
        edges = self.shade_edges(layer)
        classes = np.searchsorted(edges[1:-1], values, side="right")
        return np.where(np.isnan(values), MUTED.colour, _spread_shades(edges)[classes])

    def diameters(self, layer: Layer, values: np.ndarray) -> np.ndarray:
        """Area follows the value, in a few steps so that points of one step are drawn together."""
        largest = self._pooled("size", layer.size_label).max()
        exact = _DIAMETERS[-1] * np.sqrt(np.nan_to_num(values).clip(min=0) / (largest if largest > 0 else 1))
        return _DIAMETERS[np.abs(exact[:, None] - _DIAMETERS).argmin(axis=1)]

    def legend(self) -> list[list[Key]]:
        """A row for the series that no axis names, and one for each scale of colour or size."""
        keys: dict[str, Key] = {}
        scales: dict[tuple[str, str], list[Key]] = {}
        for layer in self._layers:
            if layer.label and layer.label not in self._on_axis and (not isinstance(layer, Series) or layer.in_legend):
                # Layers that share a label share a key: a line in its band, say.
                old, new = keys.get(layer.label, Key("")), self._key(layer)
                stamp = old.stamp or new.stamp if layer.kind == "band" else new.stamp or old.stamp
                keys[layer.label] = Key(layer.label, stamp, new.pen or old.pen)
            if layer.shade:
                scales["Colour", layer.shade_label] = [*self._shade_keys(layer)]
            if layer.size:
                scales["Size", layer.size_label] = [*self._size_keys(layer)]
        rows = [[*keys.values()], *([Key(f"{label or kind}:"), *row] for (kind, label), row in scales.items())]
        return [[key._replace(label=shorten(key.label, 300)) for key in row] for row in rows if row]

    def pen(self, layer: Layer, width: float) -> Pen:
        dashed = layer.kind in GUIDES or (isinstance(layer, Series) and layer.dashed)
        return Pen(self.style(layer).colour, width, dashed)

    def _key(self, layer: Layer) -> Key:
        style = self.style(layer)
        if layer.kind in OPACITY:
            return Key(layer.label, Stamp(Style(style.colour, "s"), 13, opacity=OPACITY[layer.kind]))
        marked = layer.kind == "points" or (layer.kind == "intervals" and layer.y) or self.marks_line(layer)
        stamp = Stamp(style, 7, isinstance(layer, Series) and layer.hollow and layer.muted) if marked else None
        return Key(layer.label, stamp, None if layer.kind == "points" else self.pen(layer, LINE_WIDTH))

    def marks_line(self, layer: Layer) -> bool:
        """A method's line carries its marker, so that colour is never the only clue."""
        return layer.kind == "line" and layer.label in self._methods and not layer.muted

    def _shade_keys(self, layer: Layer) -> Iterator[Key]:
        edges = self.shade_edges(layer)
        digits = next((n for n in range(2, 9) if len({table_number(edge, n) for edge in edges}) == len(edges)), 9)
        for index, colour in enumerate(_spread_shades(edges)):
            span = " to ".join(table_number(float(edge), digits) for edge in edges[index : index + 2])
            yield Key(span, Stamp(Style(colour), 8))

    def _size_keys(self, layer: Layer) -> Iterator[Key]:
        largest = self._pooled("size", layer.size_label).max()
        values = np.unique([float(f"{share * largest:.1g}") for share in (0.1, 0.4, 0.85)])
        for value, diameter in zip(values, self.diameters(layer, values), strict=True):
            yield Key(tick(value), Stamp(MUTED, float(diameter)))

    def _pooled(self, field: str, label: str) -> np.ndarray:
        alike = (layer for layer in self._layers if getattr(layer, f"{field}_label") == label)
        values = floats([value for layer in alike for value in getattr(layer, field)])
        return np.zeros(1) if np.isnan(values).all() else values[~np.isnan(values)]


def _spread_shades(edges: np.ndarray) -> np.ndarray:
    classes = max(len(edges) - 1, 1)
    return np.array(SHADES)[np.linspace(0, len(SHADES) - 1, classes).round().astype(int)]
