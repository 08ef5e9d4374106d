"""Response families: one file each, found by listing this folder, each defining `FAMILY`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.errors import InputError
from glmmbench.model.links import Link

Moments: TypeAlias = Callable[[Floats, Floats, Any], tuple[Floats, Floats]]
Simulator: TypeAlias = Callable[[np.random.Generator, Floats, Floats, Any], Floats]

_AS_IN_R = re.compile(r"""\s*([\w.]+)\s*(?:\(\s*(?:(?:link\s*=\s*)?["']?([A-Za-z]\w*)["']?)?\s*\))?\s*""").fullmatch


class Response(NamedTuple):
    """What kind of number a family describes."""

    is_count: bool = False
    """A whole number with no upper limit."""
    has_trials: bool = False
    is_density: bool = False
    """Its likelihood is no probability, and cannot be ranked against one."""
    has_units: bool = False
    """Any real number, so that shifting and scaling it does the same to the estimates."""


COUNTS, SUCCESSES = Response(is_count=True), Response(has_trials=True)
REAL_NUMBERS = Response(is_density=True, has_units=True)


@dataclass(frozen=True)
class Family:
    """A distribution for the response, before any zero inflation.

    `eta` is the linear predictor, `trials` is all ones outside the binomial families, and `dispersion` is on the scale
    that is reported (ignored by a family that has none).
    """

    name: str
    response: Response
    link: Link
    kernel: Callable[[bool], int]
    """Compiles or loads the row loop, for a dispersion that varies by row or not, and gives its address."""
    constant: Callable[[Floats, Floats], Floats]
    """(y, trials) -> each row's part of the log density that the kernel leaves out. It is 0 where a count is 0."""
    moments: Moments
    """(eta, trials, dispersion) -> mean and variance of the response."""
    simulate: Simulator
    """(rng, eta, trials, dispersion) -> one response for each element of eta."""
    variance_formula: str
    dispersion: str | None = None
    """The name of the estimated dispersion parameter."""
    plain_limit: float | None = None
    """The dispersion (0 or infinity) at which the family's extra variance is gone."""
    truncated: bool = False
    """Zeros cannot occur; with a zero part, this is a hurdle model."""
    untruncated: "Family | None" = None
    """The family that a truncated one is cut from."""
    quasi: bool = False
    """No likelihood: the errors are scaled by the Pearson dispersion."""

    @property
    def is_linear(self) -> bool:
        """The response is its predictor plus normal noise."""
        return self.response.has_units

    @property
    def takes_zero_part(self) -> bool:
        return not (self.quasi or self.response.has_units)

    def __reduce__(self) -> tuple[Callable[[str], "Family"], tuple[str]]:
        return get_family, (self.name,)


def family_names() -> list[str]:
    return [module.name for module in iter_modules(__path__) if not module.name.startswith("_")]


@cache
def get_family(text: str) -> Family:
    """By its name, or as R calls it: `nbinom2()`, `poisson(link = "log")`."""
    name, link = call.groups() if (call := _AS_IN_R(text)) else (text, None)
    if name not in family_names():
        raise _unsupported(name)
    family: Family = import_module(f"{__name__}.{name}").FAMILY
    if link not in (None, family.link):
        raise InputError(f"The link '{link}' is not supported. The family {name} has the {family.link} link.")
    return family


def _unsupported(name: str) -> InputError:
    """Only a slip of one letter gets a suggestion: a name that is merely like ours is another distribution."""
    folded = name.casefold()
    if re.fullmatch(r"nb[12]?|nbinom|neg[a-z._ ]*[12]?", folded):
        return InputError(
            f"Unknown family '{name}'. Did you mean 'nbinom2', the usual negative binomial, or 'nbinom1'?"
        )
    numbered_alike = [known for known in family_names() if re.findall(r"\d", known) == re.findall(r"\d", name)]
    if nearest := get_close_matches(folded, numbered_alike, n=1, cutoff=0.9):
        return InputError(f"Unknown family '{name}'. Did you mean '{nearest[0]}'?")
    return InputError(f"The family '{name}' is not supported. The families are {', '.join(family_names())}.")
