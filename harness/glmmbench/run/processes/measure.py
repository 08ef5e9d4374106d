"""Inside a worker: set a method up, fit, repeat, and time each step."""

import builtins
import gc
import os
import pickle
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import psutil
from threadpoolctl import threadpool_limits

from glmmbench.contract import Fit, Method, Settings
from glmmbench.run.answers import checked, declined, failed_to_load
from glmmbench.run.discovery import MethodSpec, load_method
from glmmbench.run.machine import rare_collections
from glmmbench.run.processes.child import MEGABYTE

_MAX_WARNINGS = 5
# After such a set-up, the one before it has probably left enough garbage to be worth a full collection.
_LONG_SET_UP_SECONDS = 2.0
_PROGRAMMER_WARNINGS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ImportWarning, ResourceWarning)


class SetUp(NamedTuple):
    spans: list[tuple[float, float]]
    """When it ran, by `time.monotonic`, with the imports that earlier set-ups did for it."""
    resident_mb: float


class Timed(NamedTuple):
    seconds: float
    cpu: float | None
    peak_mb: float
    fit: Fit | None
    """The first fit alone is sent back, without its model."""


class _Kept:
    """What a worker keeps between its parent's requests."""

    import_spans: ClassVar[list[tuple[float, float]]] = []
    method: Method
    pickled_model: bytes


def set_up(spec: MethodSpec, pickled_model: bytes, threads: int) -> Iterator[SetUp | Fit | None]:
    """Yields None once the worker has started, and then the cost of setting up, or a Fit that declines."""
    with rare_collections():
        model = pickle.loads(pickled_model)
    _Kept.pickled_model = pickled_model
    yield None
    had_helper = bool(psutil.Process().children())
    earlier_imports, started = list(_Kept.import_spans), time.monotonic()
    with rare_collections(), _timing_imports():
        method = _Kept.method = load_method(spec)
        if refusal := declined(method, model) or failed_to_load(method, model):
            yield replace(refusal, model=None)  # type: ignore[arg-type]
            return
    spans = [*earlier_imports, (started, time.monotonic())]
    if not had_helper and psutil.Process().children():  # starting R, say, is paid once like an import
        _Kept.import_spans = spans.copy()
    threadpool_limits(threads)
    # Frozen objects are not walked again, so no fit pays for a collection over the libraries' own.
    if time.monotonic() - started > _LONG_SET_UP_SECONDS:
        gc.unfreeze()
    gc.collect()
    gc.freeze()
    _reset_peak()
    yield SetUp(spans, psutil.Process().memory_info().rss / MEGABYTE)


def fit_once(settings: Settings, is_first: bool) -> Iterator[Timed]:
    # A new copy each time, so that nothing cached on the model, or written into it, reaches the next fit.
    model = pickle.loads(_Kept.pickled_model)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        cpu_started, started = _cpu_seconds(), time.perf_counter()
        fit = _Kept.method.fit(model, settings)
        seconds, cpu = time.perf_counter() - started, _cpu_seconds() - cpu_started
    peak_mb = _peak_mb()
    fit = checked(fit, model)
    messages = (f"{item.category.__name__}: {item.message}" for item in caught if _concerns_the_fit(item))
    notes = tuple(dict.fromkeys(" ".join(message.split())[:500] for message in messages))[:_MAX_WARNINGS]
    answer = replace(fit, model=None, notes=fit.notes + notes) if is_first else None  # type: ignore[arg-type]
    if fit.seconds is None:
        yield Timed(seconds, cpu, peak_mb, answer)
    else:
        yield Timed(fit.seconds, fit.cpu_seconds, peak_mb, answer)


def _concerns_the_fit(warning: warnings.WarningMessage) -> bool:
    return not issubclass(warning.category, _PROGRAMMER_WARNINGS)


@contextmanager
def _timing_imports() -> Iterator[None]:
    """Note the time spent importing, which a worker pays once and each of its later records would have paid too."""
    plain_import, depth = builtins.__import__, 0

    def timed_import(*arguments: Any, **keywords: Any) -> Any:
        nonlocal depth
        depth += 1
        started, modules = time.monotonic(), len(sys.modules)
        try:
            return plain_import(*arguments, **keywords)
        finally:
            depth -= 1
            if depth == 0 and len(sys.modules) > modules:
                _Kept.import_spans.append((started, time.monotonic()))

    builtins.__import__ = timed_import
    try:
        yield
    finally:
        builtins.__import__ = plain_import


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


# Linux keeps an exact high-water mark. Elsewhere the parent's samples have to do.
def _reset_peak() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _peak_mb() -> float:
    with suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0]) / 1024
    return float(psutil.Process().memory_info().rss / MEGABYTE)
