"""Names beside points, each in the nearest place that covers no other point or name."""

from collections.abc import Iterator

import numpy as np

from glmmbench.report.plot.marks import Label
from glmmbench.report.plot.parts import Series
from glmmbench.report.plot.scales import Frame, floats
from glmmbench.report.text import LINE_HEIGHT, shorten, text_width
from glmmbench.results.exhibit import Panel

_CROWDED = 16
_CLEARANCE = 6
"""From the middle of a marker to the edge of a name."""


def point_labels(panel: Panel, frame: Frame) -> Iterator[Label]:
    series = [layer for layer in panel.layers if isinstance(layer, Series)]
    if not any(layer.caption for layer in series):
        return
    x, y = floats([layer.x[0] for layer in series]), floats([(layer.upper or layer.y)[0] for layer in series])
    across, up = (y, x) if frame.flip else (x, y)
    points = frame.pixels(across, up)
    # A box is its middle and half its size.
    middles, halves = list(points), [np.full(2, _CLEARANCE - 1.0)] * len(points)
    named = np.flatnonzero([bool(layer.caption) for layer in series])
    low, high = np.array([frame.left, frame.top - 6]), np.array([frame.width, frame.top + frame.inner_height])
    for cluster in _clusters(points, named, 0 if frame.flip else _CROWDED):
        index = cluster[len(cluster) // 2]
        text = _caption([series[member].caption for member in cluster], 0.45 * frame.width)
        half = np.array([text_width(text) / 2 + 1, LINE_HEIGHT / 2 - 0.5])
        offsets = _offsets(half)
        places = points[index] + offsets
        overlap = (half + np.array(halves) - np.abs(places[:, None] - np.array(middles))).clip(min=0)
        outside = ((places - half < low) | (places + half > high)).any(axis=1)
        offset = offsets[np.argmin(overlap.prod(axis=2).sum(axis=1) + 1e6 * outside)]
        middles.append(points[index] + offset)
        halves.append(half)
        edge = np.zeros(2).clip(offset - half, offset + half)
        leader = None
        if np.hypot(*edge) > _CLEARANCE + 3:
            leader = (edge[0], edge[1])
            middles.append(points[index] + edge / 2)
            halves.append(np.abs(edge) / 2 + 1)
        yield Label(across[index], up[index], text, offset[0], offset[1], leader)


def _clusters(points: np.ndarray, named: np.ndarray, reach: float) -> list[list[int]]:
    """Points too close together to be named one by one, from left to right."""
    clusters: list[list[int]] = []
    for index in named[np.argsort(points[named, 0])].tolist():
        near = next((each for each in clusters if np.hypot(*(points[each[-1]] - points[index])) < reach), None)
        if near:
            near.append(index)
        else:
            clusters.append([index])
    return clusters


def _caption(names: list[str], width: float) -> str:
    if len(names) == 1 or text_width(", ".join(names)) <= width:
        return shorten(", ".join(names), width)
    return f"{shorten(min(names, key=len), width - 60)} and {len(names) - 1} more"


def _offsets(half: np.ndarray) -> np.ndarray:
    """From a point to the middle of its name, best first: beside it, then ever further above and below."""
    aside, above = half + _CLEARANCE
    offsets = [(aside, 0.0), (-aside, 0.0)]
    for step in range(20):
        for down in (-above - step * LINE_HEIGHT, above + step * LINE_HEIGHT):
            offsets += [(0.0, down), (half[0] - 2, down), (2 - half[0], down)]
    return np.array(offsets)
