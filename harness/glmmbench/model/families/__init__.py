"""Response families: one file each, found by listing this folder, each defining `FAMILY`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache, cached_property
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.errors import InputError
from glmmbench.model.links import Link, get_link
from glmmbench.model.parameters import Support

if TYPE_CHECKING:
    from glmmbench.model.families._constants import Constant

Moments: TypeAlias = Callable[..., tuple[Floats, Floats]]
Simulator: TypeAlias = Callable[..., Floats]

_NAMES_IN_R = {"Gamma": "gamma", "ziGamma": "gamma", "beta_family": "beta"}
_AS_IN_R = re.compile(r"""\s*([\w.]+)\s*(?:\(\s*(?:(?:link\s*=\s*)?["']?([A-Za-z]\w*)["']?)?\s*\))?\s*""").fullmatch


class Response(NamedTuple):
    """What kind of number a family describes."""

    is_count: bool = False
    """A whole number with no upper limit."""
    has_trials: bool = False
    is_share: bool = False
    """Its mean, for each trial, lies between 0 and 1."""
    is_density: bool = False
    """It is continuous, apart from any ends of its range."""
    has_units: bool = False
    """Any real number, so that shifting and scaling it does the same to the estimates."""
    stays_below_one: bool = False

    @property
    def is_amount(self) -> bool:
        """A measurement from 0 up, such as a biomass. Its units end up in the intercept."""
        return self.is_density and not (self.has_units or self.is_share)

    def has_probability(self, y: Floats) -> NDArray[np.bool_]:
        """Which responses have a probability, where the others have a density: an amount's 0, or a share's 0 and 1."""
        if self.has_units or not self.is_density:
            return np.full(np.shape(y), not self.is_density)
        return (y == 0) | ((y == 1) & self.is_share)


COUNTS, SUCCESSES = Response(is_count=True), Response(has_trials=True, is_share=True)
REAL_NUMBERS = Response(is_density=True, has_units=True)
AMOUNTS, SHARES = Response(is_density=True), Response(is_density=True, is_share=True)
OPEN_SHARES = SHARES._replace(stays_below_one=True)


class Shape(NamedTuple):
    """A parameter of a family that has no formula."""

    name: str
    support: Support
    at_lower: str = "the data do not bound it"
    at_upper: str = "the data do not bound it"
    """What it means if the estimate runs to that limit."""


@dataclass(frozen=True)
class Family:
    """A distribution for the response, before any zero inflation.

    `eta` is the mean on the family's own `scale`, whatever the model's link. `trials` is all ones outside the binomial
    families, apart from a linear response's precisions. `dispersion` and any shapes are as they are reported, and the
    dispersion may be an array.
    """

    name: str
    response: Response
    scale: Link
    """The link that its formulas are written in, which is also its usual one."""
    kernel: Callable[[bool], int]
    """Compiles or loads the row loop, for a dispersion that varies by row or not, and gives its address."""
    constant: "Constant"
    """(y, trials) -> each row's part of the log density that the kernel leaves out. It is 0 where a count is 0."""
    moments: Moments
    """(eta, trials, dispersion, *shapes) -> mean and variance of the response."""
    simulate: Simulator
    """(rng, eta, trials, dispersion, *shapes) -> one response for each element of eta."""
    variance_formula: str
    dispersion: str | None = None
    """The name of the estimated dispersion parameter."""
    shapes: tuple[Shape, ...] = ()
    """Up to two."""
    mean_on_scale: Callable[..., tuple[Floats, ...]] | None = None
    """(eta, *shapes) -> the mean on `scale` where that is not eta, and its slopes in eta and the free shapes."""
    memory: int = 0
    """How many lines of its output, from `_kernel.MEMORY` on, the row loop keeps for itself between calls."""
    start: Callable[[Floats], tuple[float, ...]] | None = None
    """y -> a rough dispersion and shapes, where no one start suits all data."""
    guide: Callable[[bool], int] | None = None
    """Where a random effect can have a false mode: the kernel of a concave stand-in with a mode near the true one."""
    restarts: Callable[..., list[tuple[float, ...]]] | None = None
    """(*shapes) at an optimum -> where to look for a better one: each a shift of the log dispersion, then shapes."""
    caution: Callable[..., str | None] | None = None
    """(eta, dispersion, *shapes) -> why no optimum there can be trusted, if that is so. The fit is then not `ok`."""
    plain_limit: float | None = None
    """The dispersion (0 or infinity) at which the family's extra variance is gone."""
    dispersion_limits: tuple[str, str] = ("the data do not bound it", "the data do not bound it")
    """What it otherwise means if the dispersion runs to 0, and to infinity."""
    truncated: bool = False
    """Zeros cannot occur; with a zero part, this is a hurdle model."""
    untruncated: "Family | None" = None
    """The family that a truncated one is cut from."""
    quasi: bool = False
    """No likelihood: the errors are scaled by the Pearson dispersion."""
    chosen_link: Link | None = None

    @cached_property
    def link(self) -> Link:
        return self.chosen_link or self.scale

    @cached_property
    def is_linear(self) -> bool:
        """The response is its predictor plus normal noise."""
        return self.response.has_units and not self.chosen_link

    @property
    def takes_zero_part(self) -> bool:
        return not (self.quasi or self.response.has_units)

    def on_scale(self, eta: Floats) -> Floats:
        """A model's linear predictor as the `eta` of these formulas; NaN where the family has no such mean."""
        if not self.chosen_link:
            return eta
        with np.errstate(all="ignore"):
            return self.scale.forward(self.link.inverse(eta))

    def __reduce__(self) -> tuple[Callable[..., "Family"], tuple[str, str]]:
        return get_family, (self.name, str(self.link))


def family_names() -> list[str]:
    return [module.name for module in iter_modules(__path__) if not module.name.startswith("_")]


@cache
def get_family(text: str, link: str | None = None) -> Family:
    """By its name, or as R calls it: `nbinom2()`, `poisson(link = "sqrt")`."""
    name, named = call.groups() if (call := _AS_IN_R(text)) else (text, None)
    if link and named and link != named:
        raise InputError(f"The family has the link '{named}', and the model the link '{link}'. Give only one.")
    if name == "Gamma" and not (link or named):
        raise InputError(
            "In R, Gamma alone has the inverse link. Write gamma for the log link, which is the usual choice, or "
            "Gamma(link='inverse') for R's."
        )
    name = _NAMES_IN_R.get(name, name)
    if name not in family_names():
        raise _unsupported(name)
    family: Family = import_module(f"{__name__}.{name}").FAMILY
    chosen = get_link(link or named or family.scale)
    if chosen.gives_logit and not family.response.is_share:
        raise InputError(f"The {chosen} link is for a mean between 0 and 1, which the family {name} does not have.")
    if family.mean_on_scale and chosen is not family.scale:
        raise InputError(f"The family {name} takes only the {family.scale} link, on whose scale it is defined.")
    return family if chosen is family.scale else replace(family, chosen_link=chosen)


def names_link(text: str) -> bool:
    call = _AS_IN_R(text)
    return bool(call and call[2])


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
