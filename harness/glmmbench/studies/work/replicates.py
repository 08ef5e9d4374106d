"""Draw a simulation's replicates and fit them, in a process that can be killed."""

import pickle
import tempfile
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, ClassVar, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from glmmbench.arrays import Floats
from glmmbench.contract import Fit, Method, Settings
from glmmbench.contract.fit import CONVERGED, plain_json
from glmmbench.model.model import Model
from glmmbench.results.records import RunSettings, reason_of
from glmmbench.run.answers import checked, declined, diagnosed, failed_to_load
from glmmbench.run.discovery import load_method
from glmmbench.run.processes.child import Child, ChildError, ChildTimeoutError, describe
from glmmbench.run.processes.scheduler import Steps, Stream
from glmmbench.studies.store import StudyLine
from glmmbench.studies.work.jobs import PortableMethod

_SETUP_SECONDS = 600.0


class Replicate(StudyLine):
    """One line of replicates.jsonl. The lists follow the model's parameters in study.json."""

    scenario: int
    replicate: int
    model: str
    estimate: Sequence[float | None] = ()
    se: Sequence[float | None] = ()
    lower: Sequence[float | None] = ()
    upper: Sequence[float | None] = ()
    at_boundary: Sequence[int] = ()
    seconds: float | None = None
    p: float | None = None
    """Of the default test of the term whose power is studied."""

    @property
    def identity(self) -> Hashable:
        return self.key, self.replicate


class Cell(NamedTuple):
    """One point of the grid, with one model and method."""

    scenario: int
    model: str
    method: str


class Batch(NamedTuple):
    cell: Cell
    replicates: Sequence[int]


class Population(NamedTuple):
    """What the replicates at one point of the grid are drawn from, and the models that are fitted to them."""

    source: Model
    values: Floats
    models: Mapping[str, Model]
    redraw: Callable[[np.random.Generator], Model] | None = None
    """Where each replicate has new covariates: the model that is both drawn from and fitted."""


@dataclass(frozen=True)
class Simulation:
    populations: list[Population]
    entrants: dict[str, PortableMethod]
    settings: RunSettings
    tested: str | None = None
    """The term whose p-value each fit gives."""

    def runner(self) -> "_Runner":
        return _Runner(self)

    def draw(self, cell: Cell, replicate: int) -> tuple[Model, Floats, int]:
        """The model to fit, the response, and the seed that a method gets. None depends on who asks, or when."""
        from glmmbench.model.distribution import simulate_response

        rng = np.random.default_rng(np.random.SeedSequence(self.settings.seed, spawn_key=(replicate,)))
        seed = int(rng.integers(2**31 - 1))
        source, values, models, redraw = self.populations[cell.scenario]
        model = models[cell.model]
        if redraw:
            source = model = redraw(rng)
        return model, simulate_response(source, values, rng), seed


class _Runner:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._settings = simulation, simulation.settings
        self._child: Child | None = None
        self._setup_errors: dict[tuple[str, str], ChildError] = {}

    def run(self, batch: Batch) -> Stream[Replicate]:
        cell, waiting = batch.cell, list(batch.replicates)
        while waiting:
            try:
                child = yield from self._start(cell, waiting)
                while waiting:
                    fields = yield from child.next_item(self._settings.timeout * (1 + self._settings.repeats))
                    yield Replicate(**cell._asdict(), replicate=waiting.pop(0), **fields)
            except ChildError as error:
                status: Any = "timeout" if isinstance(error, ChildTimeoutError) else "failed"
                if cell[1:] not in self._setup_errors:
                    self.close()
                yield Replicate(**cell._asdict(), replicate=waiting.pop(0), status=status, note=str(error))

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.close()

    def _start(self, cell: Cell, replicates: list[int]) -> Steps[Child]:
        """A set-up that fails is not tried again for each replicate."""
        if cell[1:] not in self._setup_errors:
            is_new = self._child is None
            child = self._child = self._child or Child(self._settings.threads, self._settings.memory_mb)
            child.start(_fit_batch, pickle.dumps(self._simulation) if is_new else None, Batch(cell, replicates))
            try:
                yield from child.next_item(max(self._settings.timeout, _SETUP_SECONDS))
                return child
            except ChildError as error:
                self.close()
                self._setup_errors[cell[1:]] = type(error)(f"The set-up failed. {error}")
        raise self._setup_errors[cell[1:]].with_traceback(None)


class _Kept:
    """What the process keeps between batches."""

    simulation: Simulation
    methods: ClassVar[dict[tuple[str, str], Method]] = {}


def _fit_batch(pickled_simulation: bytes | None, batch: Batch) -> Iterator[dict[str, Any] | None]:
    """Yields None once the method is set up, and then the fields of each replicate."""
    if pickled_simulation is not None:
        _Kept.simulation = pickle.loads(pickled_simulation)
    simulation, cell = _Kept.simulation, batch.cell
    model = simulation.populations[cell.scenario].models[cell.model]
    method = _Kept.methods.get(cell[1:]) or load_method(
        simulation.entrants[cell.method].spec_here(Path(tempfile.gettempdir()))
    )
    refusal = declined(method, model)
    if not refusal and cell[1:] not in _Kept.methods and not (refusal := failed_to_load(method, model)):
        threadpool_limits(simulation.settings.threads)
        warnings.simplefilter("ignore")
        _Kept.methods[cell[1:]] = method
    yield None
    for replicate in batch.replicates:
        try:
            if refusal:
                yield {"status": refusal.status, "note": refusal.notes[0]}
            else:
                yield _fit(method, *simulation.draw(cell, replicate), simulation)
        except Exception as error:
            yield {"status": "failed", "note": describe(error)}


def _fit(method: Method, design: Model, y: Floats, seed: int, simulation: Simulation) -> dict[str, Any]:
    run, times = simulation.settings, []
    for _ in range(1 + run.repeats):
        # Others' code gets a copy, so that nothing it writes into the design reaches the next replicate.
        model = design.with_response(y) if method.native else pickle.loads(pickle.dumps(design)).with_response(y)
        started = time.perf_counter()
        answer = declined(method, model) or method.fit(model, Settings(seed, run.threads, run.timeout))
        times.append(getattr(answer, "seconds", None) or time.perf_counter() - started)
    fit = diagnosed(checked(answer, model))
    rows = fit.rows()[: len(model.parameters)]
    return {
        "status": fit.status,
        "note": reason_of(fit),
        **{name: plain_json([row[name] for row in rows]) for name in ("estimate", "se", "lower", "upper")},
        "at_boundary": fit.at_boundary,
        "seconds": median(times[1:] or times),
        "p": plain_json(_p_value(fit, simulation.tested)) if simulation.tested and fit.status in CONVERGED else None,
    }


def _p_value(fit: Fit, label: str) -> float:
    from glmmbench.inference.terms.hypotheses import fixed_terms
    from glmmbench.inference.terms.wald import wald_test

    return wald_test(fit, fixed_terms(fit.model, label)[0]).p
