"""Links: one file each, found by listing this folder, each defining `LINK`."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import ClassVar

from glmmbench.arrays import Floats


class Link(str):
    """A link is its name, with what it does. Code asks it for what it needs, and never which one it is."""

    ratio: ClassVar[str] = ""
    """What the exponential of a coefficient is called, if that has a meaning."""
    takes_effort: ClassVar[bool] = False
    """The log of an effort, as an offset, makes the predictor that of a rate."""

    def forward(self, mean: Floats) -> Floats:
        raise NotImplementedError

    def inverse(self, eta: Floats) -> Floats:
        raise NotImplementedError

    def slope(self, eta: Floats) -> Floats:
        """Of the mean in the predictor."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Callable[[str], "Link"], tuple[str]]:
        return get_link, (str(self),)


@cache
def get_link(name: str) -> Link:
    link: Link = import_module(f"{__name__}.{name}").LINK
    return link
