"""Links: one file each, found by listing this folder, each defining `LINK`."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, ClassVar

from glmmbench.arrays import Floats
from glmmbench.errors import InputError


class Link(str):
    """A link is its name, with what it does. Code asks it for what it needs, and never which one it is."""

    terms: ClassVar[Any]
    """Compiled: eta -> the mean and its three derivatives. With `gives_logit`, those of the mean's logit instead."""
    gives_logit: ClassVar[bool] = False
    """Its mean lies between 0 and 1, where only the logit keeps both tails."""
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


def link_names() -> list[str]:
    return [module.name for module in iter_modules(__path__) if not module.name.startswith("_")]


@cache
def get_link(name: str) -> Link:
    if name not in link_names():
        raise InputError(f"The link '{name}' is not supported. The links are {', '.join(link_names())}.")
    link: Link = import_module(f"{__name__}.{name}").LINK
    return link
