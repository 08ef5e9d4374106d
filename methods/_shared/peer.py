"""What the adapters of other people's libraries share. Light enough to import for `glmmbench list`."""

from __future__ import annotations

import io
import sys
import time
import warnings
from abc import abstractmethod
from collections.abc import Collection, Mapping
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar

from glmmbench.contract import Fit, Method, Settings, UnavailableError
from glmmbench.model.features import BASIC, families, links
from glmmbench.wording import counted

if TYPE_CHECKING:
    from glmmbench.methods._shared.optimum import Answer
    from glmmbench.model.model import Model
    from glmmbench.model.parts import RandomTerm

WITH_LIKELIHOOD = BASIC - families("quasipoisson")
USUAL_LINKS = links("log", "identity", "sqrt", "inverse", "probit", "cloglog")
"""Named one by one, so that no library is offered a link that came later."""
FEW_ROWS = 3000
"""Below this, most libraries' threads cost them more than they save, unless each row is costly."""
DEPENDENT_ROW = 10
"""How many usual rows one of a series or a field costs."""


@dataclass
class Tunable(Method):
    """A library whose own defaults can give another answer than its best settings."""

    as_it_comes: ClassVar[Mapping[str, object]] = {"tuned": False}

    tuned: bool = True


class PythonPeer(Method):
    """Its `packages` are all that it requires."""

    helpers: ClassVar[tuple[str, ...]] = ()
    """Further modules that `fit` imports, which are set-up too."""

    def unavailable(self) -> str | None:
        return not_installed(*self.packages)

    def prepare(self, model: Model) -> None:
        """A library that is installed and cannot be loaded is this machine's fault, not its method's."""
        for module in (*self.packages, *self.helpers):
            try:
                import_module(module)
            except Exception as error:  # ImportError, OSError from ctypes, or whatever a clash of versions raises
                library, cause = module if module in self.packages else self.packages[0], " ".join(str(error).split())
                advice = "On macOS, run: brew install libomp" if "libomp" in cause else "Reinstall it."
                message = f"{library} is installed, but cannot be loaded. {advice} ({type(error).__name__}: {cause})"
                raise UnavailableError(message) from error


class PythonOptimiser(PythonPeer):
    """A peer is charged for its own work in `run`, and not for the conversions around it."""

    helpers: ClassVar[tuple[str, ...]] = ("glmmbench.methods._shared.optimum",)
    few_rows: ClassVar[int] = FEW_ROWS

    @abstractmethod
    def inputs(self, model: Model, settings: Settings) -> Any:
        """The model in the library's terms."""

    @abstractmethod
    def run(self, inputs: Any) -> Any:
        """The timed call, standard errors included. What it prints or warns of becomes notes."""

    @abstractmethod
    def read(self, model: Model, result: Any) -> Answer:
        """What `run` gave, in glmmbench's conventions."""

    def fit(self, model: Model, settings: Settings) -> Fit:
        narrower = better_threads(model, settings, self.few_rows)
        inputs = self.inputs(model, narrower)
        with (
            nullcontext() if narrower == settings else _thread_pools(len(sys.modules)).limit(limits=narrower.threads),
            warnings.catch_warnings(record=True) as caught,
            redirect_stdout(io.StringIO()) as printed,
        ):
            warnings.simplefilter("always")
            for about_code in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
                warnings.simplefilter("ignore", about_code)
            cpu_started, started = time.process_time(), time.perf_counter()
            result = self.run(inputs)
            seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
        said = [*(str(warning.message) for warning in caught), *filter(str.strip, printed.getvalue().splitlines())]
        return self.read(model, result).complete(call_report(model, said, seconds, cpu_seconds))


@lru_cache(maxsize=1)
def _thread_pools(_modules_imported: int) -> Any:
    """Found again only after an import. The search empties the processor's caches, which slows a small fit by half."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def better_threads(model: Model, settings: Settings, few_rows: int = FEW_ROWS) -> Settings:
    rows = model.nobs * (DEPENDENT_ROW if model.layout.is_dependent else 1)
    return settings if rows >= few_rows or model.family.name in ("compois", "tweedie") else replace(settings, threads=1)


def call_report(model: Model, said: list[str], seconds: float, cpu_seconds: float, **fields: Any) -> Fit:
    """A Fit that so far holds only what a library said, and how long it took."""
    notes = tuple(dict.fromkeys(" ".join(message.split()) for message in said))
    return Fit(model, notes=notes, seconds=seconds, cpu_seconds=cpu_seconds, **fields)


@cache
def not_installed(*modules: str) -> str | None:
    missing = " ".join(module for module in modules if find_spec(module) is None)
    return f"Not installed. Run: pip install {missing}" if missing else None


def zero_part_obstacle(model: Model, library: str, inflatable: Collection[str]) -> str | None:
    """For a library that gives only some of its families a zero part."""
    if model.zi is not None and model.family.name not in inflatable:
        return f"{library} has no zero inflation for the {model.family.name} family."
    return None


def quadrature_obstacle(model: Model, library: str, most_effects: int) -> str | None:
    """For a library's second entry, which integrates over so many effects in each group."""
    blocks = model.layout.blocks
    if model.family.is_linear or not blocks:
        return f"The entry {library} is already exact here."
    if len(blocks) > 1 or len(blocks[0].term.columns) > most_effects:
        return f"{library}'s quadrature is for one random term, with at most {counted(most_effects, 'column')}."
    return None


def outermost(terms: Collection[RandomTerm]) -> RandomTerm | None:
    """The widest term within whose levels those of all the others lie, if there is one."""
    holding = [outer for outer in terms if all(term.owners(outer.codes) is not None for term in terms)]
    return max(holding, key=lambda term: len(term.columns), default=None)
