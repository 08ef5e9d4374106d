"""What a fitting method declares and does."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

from glmmbench.model.features import BASIC, in_words, unhandled

if TYPE_CHECKING:
    from glmmbench.contract.fit import Fit
    from glmmbench.model.model import Model

Aim: TypeAlias = Literal["exact", "laplace", "approximation", "em", "posterior", "neighbour"]
SAMPLING_AIMS: tuple[Aim, ...] = ("posterior", "neighbour")


@dataclass(frozen=True)
class Settings:
    """What a run fixes alike for every method."""

    seed: int = 1
    threads: int = 1
    timeout: float = 300.0
    """Seconds that one fit may take. A sampler that decides its own length stops before then."""


class UnavailableError(RuntimeError):
    """For `prepare` to raise when a library is installed but cannot be loaded. The message says how to mend that."""


class Method(ABC):
    """One way to fit a model. A method's file defines one subclass, and the file's name is the method's name.

    To take options (`-m quadrature:nodes=25`), make the subclass a dataclass: its fields are the options. Import heavy
    libraries inside `prepare` and `fit`, since the file is also imported to list the methods.
    """

    aim: ClassVar[Aim]
    """The exact likelihood, its Laplace approximation, any other approximation (PQL, variational, INLA-like), EM's
    fixed point, the posterior, or a neighbouring model."""
    implementation: ClassVar[str | None] = None
    """The method whose code it shares, if any. Methods of one implementation have one vote between them."""
    handles: ClassVar[Set[str]] = BASIC
    """It is offered a model only if all of `model.features` are among these."""
    native: ClassVar[bool] = False
    """One of this project's own engines."""
    slow: ClassVar[bool] = False
    """Too slow for every model: run only where a case or the user asks for it."""
    suits_large_data: ClassVar[bool] = False
    """It takes seconds on 200,000 rows, so that `compare` runs it on large data without being asked to."""
    packages: ClassVar[tuple[str, ...]] = ()
    """The Python distributions that it calls, whose versions a run records."""
    as_it_comes: ClassVar[Mapping[str, object]] = {}
    """The options that give the library's own defaults, if those can give another answer: the entry `NAME-defaults`."""
    defaults_of: ClassVar[str | None] = None
    """Set by glmmbench on such an entry, to NAME. It is judged and shown, but neither ranked nor given a vote."""

    def unavailable(self) -> str | None:
        """What is missing on this machine, with the line that installs it; None if the method can run."""
        return None

    def versions(self) -> dict[str, str]:
        """The versions of what it calls outside Python, by name. Must be quick."""
        return {}

    def supports(self, model: Model) -> str | None:
        """Why the method cannot fit this model, though it handles its features; None if it can. Must be quick."""
        return None

    def route(self, model: Model) -> str | None:
        """Names the code that it runs on this model, if another method may run just the same. Must be quick.

        Of the methods with one route, a run that chooses its own methods takes only the first.
        """
        return None

    def prepare(self, model: Model) -> None:  # noqa: B027 - optional
        """Import and compile. Timed as set-up; keeps nothing that it learnt from the response."""

    @abstractmethod
    def fit(self, model: Model, settings: Settings) -> Fit:
        """Fit from scratch, standard errors included. Timed, and called again for each repeat."""


def why_unsupported(method: Method, model: Model) -> str | None:
    """The one gate between a model and a method. `supports` is asked only about what the method handles."""
    if lacking := unhandled(model.features, method.handles):
        return f"It does not handle {in_words(lacking[0])}."
    return method.supports(model)
