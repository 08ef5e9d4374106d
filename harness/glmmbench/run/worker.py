"""One method's worker: a process that can be killed, and that fits one model after another."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Self

import cloudpickle

from glmmbench.contract import Fit, Settings
from glmmbench.run.answers import declined, diagnosed, with_note
from glmmbench.run.child import Child, ChildError, ChildTimeoutError, describe
from glmmbench.run.discovery import MethodSpec, absolute_spec, is_builtin, load_method
from glmmbench.run.measure import Timed, fit_once, set_up
from glmmbench.run.records import ANSWERED, RunSettings, Timings

if TYPE_CHECKING:
    from glmmbench.model.model import Model

_START_SECONDS = 120.0
# Set-up may take this long even under a shorter --timeout. The built-in methods are known to compile.
_BUILTIN_SETUP_SECONDS, _OTHER_SETUP_SECONDS = 600.0, 20.0
# An optimiser's first fit may hide imports or compilation, so it is repeated once even beyond the budget.
_ALWAYS_REPEAT_SECONDS = 20.0
# A worker that has kept this much of earlier fits is replaced, so that they don't count in later peaks.
_MAX_LEFTOVER_SHARE = 0.5


class Outcome(NamedTuple):
    fit: Fit
    """A sampler's fit comes diagnosed. A crash or a timeout is a status, with its reason as the first note."""
    timings: Timings


class Worker:
    """Use as a context manager. The process starts when first needed, and again after a crash."""

    def __init__(self, spec: MethodSpec, settings: RunSettings) -> None:
        self._spec = absolute_spec(spec)
        self._settings = settings
        self._is_builtin = is_builtin(spec)
        self._child: Child | None = None
        self._fresh_mb: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        child, self._child, self._fresh_mb = self._child, None, None
        if child is not None:
            child.close()

    def measure(self, model: "Model", on_stage: Callable[[str], None] = lambda stage: None) -> Outcome:
        # Only our own adapters are trusted to answer in this process, which saves starting a worker to hear "no".
        with suppress(Exception):  # it will be raised again in the worker, where it becomes a record
            if self._is_builtin and (refusal := declined(load_method(self._spec), model)):
                return Outcome(refusal, Timings())
        timings = Timings()
        try:
            fit = replace(self._fit(model, timings, on_stage), model=model)
        except ChildError as error:
            self.close()
            stage = "The set-up" if timings.setup is None else "The fit"
            timed_out = isinstance(error, ChildTimeoutError)
            note = f"{stage} {'was stopped' if timed_out else 'failed'}. {error}"
            return Outcome(Fit(model, status="timeout" if timed_out else "failed", notes=(note,)), timings)
        if fit.draws is not None:
            on_stage("diagnosing")
            fit = _diagnose(fit, timings)
        return Outcome(fit, timings)

    def _fit(self, model: "Model", timings: Timings, on_stage: Callable[[str], None]) -> Fit:
        run = self._settings
        on_stage("setting up")
        child = self._child = self._child or Child(run.threads, run.memory_mb)
        child.start(set_up, self._spec, cloudpickle.dumps(model), run.threads)
        child.receive(_START_SECONDS)
        ready = child.receive(max(run.timeout, _BUILTIN_SETUP_SECONDS if self._is_builtin else _OTHER_SETUP_SECONDS))
        if isinstance(ready, Fit):
            return ready
        timings.setup = ready.seconds
        before_mb = child.peak_mb = child.resident_mb()
        self._fresh_mb = self._fresh_mb or before_mb

        on_stage("fitting")
        started = time.perf_counter()
        first = self._timed_fit(child, is_first=True)
        assert first.fit is not None
        fit = first.fit
        if fit.status not in ANSWERED:
            return fit
        timings.first, timings.cpu = first.seconds, first.cpu
        timings.peak_memory_mb = max(child.peak_mb, first.peak_mb + before_mb - ready.resident_mb)
        timings.added_memory_mb = max(timings.peak_memory_mb - before_mb, 0.0)
        try:
            self._repeat(child, timings, time.perf_counter() - started, is_sampler=fit.draws is not None)
        except ChildError as error:
            self.close()
            return with_note(fit, f"The first fit finished, but a repeat of it did not. {error}")
        if child.resident_mb() > (1 + _MAX_LEFTOVER_SHARE) * self._fresh_mb:
            self.close()
        return fit

    def _timed_fit(self, child: Child, is_first: bool) -> Timed:
        run = self._settings
        child.start(fit_once, Settings(run.seed, run.threads, run.timeout), is_first)
        timed: Timed = child.receive(run.timeout)
        return timed

    def _repeat(self, child: Child, timings: Timings, expected: float, is_sampler: bool) -> None:
        budget, started = self._settings.repeat_budget, time.perf_counter()
        cpu_times = []
        for done in range(self._settings.repeats):
            spent = time.perf_counter() - started
            expected = spent / done if done else expected
            owed_one = done == 0 and not is_sampler and expected < _ALWAYS_REPEAT_SECONDS
            if budget is not None and spent + expected > budget and not owed_one:
                break
            timed = self._timed_fit(child, is_first=False)
            timings.warm.append(timed.seconds)
            if timed.cpu is not None:
                cpu_times.append(timed.cpu)
                timings.cpu = sum(cpu_times) / len(cpu_times)


def _diagnose(fit: Fit, timings: Timings) -> Fit:
    try:
        fit = diagnosed(fit)
    except Exception as error:
        return replace(
            fit, status="failed", notes=(f"The draws could not be summarised. {describe(error)}", *fit.notes)
        )
    sizes = [row["ess"] for row in fit.posterior[: len(fit.model.parameters)] if (row.get("ess") or 0) > 0]
    if sizes and timings.seconds:
        timings.ess_per_second = min(sizes) / timings.seconds
    return fit
