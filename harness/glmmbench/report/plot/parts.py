"""What the report's own figures need beyond a stored exhibit's layers and panels."""

from glmmbench.results.exhibit import Layer, Panel


class Series(Layer):
    hollow: bool = False
    """Drawn with an open marker."""
    dashed: bool = False
    in_legend: bool = True
    """False where the axis already names it."""
    caption: str = ""
    """Stands beside its one point, or beyond the upper end of its one interval."""


class Plot(Panel):
    window: tuple[float, float] | None = None
    """The range of y to show. What lies outside ends in an arrow at the edge."""
    x_seconds: bool = False
    y_seconds: bool = False
    """The axis shows times, each tick in its own unit."""
    tall: bool = False
    """With room for names beside its points."""
