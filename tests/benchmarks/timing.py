"""Time each contender in a process of its own, where it can be stopped and no other library's threads disturb it."""

import gc
import math
import os
import pickle
import time
import tracemalloc
from statistics import median
from typing import NamedTuple

from threadpoolctl import threadpool_limits

import glmmbench
from glmmbench.contract import Settings
from glmmbench.run.answers import declined, diagnosed
from glmmbench.run.discovery import load_method
from glmmbench.run.processes.child import Child, ChildError
from glmmbench.run.settings import run_settings

OURS, OURS_WITH_PARSING = "glmmbench.fit", "glmmbench.Model+fit"
OURS_BY_DEFAULT = "glmmbench.fit:auto"
_OUR_METHODS = {OURS: "laplace", OURS_WITH_PARSING: "laplace", OURS_BY_DEFAULT: "auto"}
SET_UP_SECONDS = 600
FIT_SECONDS = 1.0
"""Fits are repeated for about this long. A first fit that takes twice as long is not repeated."""
ONCE_SECONDS = 5.0
"""A peer that takes longer is not tried again on one thread."""
SAMPLING_SECONDS = 1.0


class Result(NamedTuple):
    seconds: tuple[float, ...] = ()
    status: str = ""
    loglik: float | None = None
    ess: tuple[float, ...] = ()
    """A sampler's smallest bulk ESS in each timed run."""
    posterior: tuple[dict, ...] = ()
    note: str = ""
    estimates: tuple[float, ...] = ()
    se: tuple[float, ...] = ()


class Workers:
    def __init__(self):
        self._children = {}

    def run(self, name, threads, limit, function, *arguments):
        """`function` yields once when it is set up, and then a Result after each step. The last one counts."""
        if (name, threads) not in self._children:
            # These hold OpenBLAS to older, slower code.
            for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
                os.environ.pop(variable, None)
            self._children[name, threads] = Child(threads, run_settings().memory_mb)
        child = self._children[name, threads]
        child.start(function, *arguments)
        try:
            result = child.receive(SET_UP_SECONDS)
            while (step := child.receive(limit)) is not None:
                result = step
        except ChildError as error:
            self._children.pop((name, threads)).close()
            return Result(status="stopped", note=str(error).replace(" (--timeout)", ""))
        return result

    def close(self):
        while self._children:
            self._children.popitem()[1].close()


def _timed(call, *arguments):
    started = time.perf_counter()
    fit = call(*arguments)
    seconds = time.perf_counter() - started
    return fit, fit.seconds or seconds  # a peer's adapter times the library's own work


def time_fits(contender, workload, threads, to_beat=math.inf):
    """Each fit gets a model that nothing has touched. One that is clearly slower than `to_beat` is hardly repeated."""
    pickled, ours = pickle.dumps(workload.model()), _OUR_METHODS.get(contender)
    if ours:
        glmmbench.fit(pickle.loads(pickled), ours, threads=threads)  # compiles
    else:
        method, model = load_method(contender), pickle.loads(pickled)
        if refusal := declined(method, model):
            yield from (Result(status=refusal.status, note=refusal.notes[0]), None)
            return
        method.prepare(model)
    gc.collect()
    gc.freeze()
    yield Result()

    def fit_once(count):
        if contender == OURS_WITH_PARSING:
            return _timed(lambda: glmmbench.fit(workload.model(), ours, threads=count))
        if ours:
            return _timed(lambda model: glmmbench.fit(model, ours, threads=count), pickle.loads(pickled))
        return _timed(method.fit, pickle.loads(pickled), Settings(threads=count))

    # Threads slow some peers down on small data, so there each is also tried with one, and its better time counts.
    is_small_for_peer = not ours and len(workload.frame) <= 20_000
    best = None
    for count in dict.fromkeys([threads, 1] if is_small_for_peer else [threads]):
        with threadpool_limits(count):
            fit, first = fit_once(count)
            seconds, started = [], time.perf_counter()
            while first < 2 * FIT_SECONDS and len(seconds) < 200 and time.perf_counter() - started < FIT_SECONDS:
                seconds.append(fit_once(count)[1])
                if len(seconds) > 1 and min(seconds) > 1.2 * to_beat:
                    break
        result = Result(tuple(seconds or [first]), fit.status, fit.loglik)
        if fit.estimates is not None:
            result = result._replace(estimates=tuple(fit.estimates), se=tuple(fit.se))
        best = min(best or result, result, key=lambda found: median(found.seconds))
        yield best
        if first > ONCE_SECONDS:
            break
    yield None


def time_sampling(contender, model, limit):
    """Up to five seeds on one core. The summary of the draws is not timed."""
    method = load_method(contender)
    if refusal := declined(method, model):
        yield from (Result(status=refusal.status, note=refusal.notes[0]), None)
        return
    method.prepare(model)
    yield Result()
    seconds, sizes, seed = [], [], 1
    while seed <= 5 and sum(seconds) < SAMPLING_SECONDS:
        fit, taken = _timed(method.fit, model, Settings(seed, 1, limit))
        wanted = fit.details.get("target_accept")
        if wanted != getattr(method, "target_accept", wanted):
            # It started again with smaller steps. Its user would know that next time, so the false start is free.
            method.target_accept = wanted
            continue
        fit = diagnosed(fit)
        if not fit.posterior:
            yield Result(status="no draws in time", note=fit.notes[0])
            break
        seconds.append(taken)
        sizes.append(fit.diagnostics.min_ess)
        seed += 1
        note = "cut short" if fit.out_of_time else ""
        yield Result(tuple(seconds), fit.status, ess=tuple(sizes), posterior=fit.posterior, note=note)
    yield None


def allocated_mb(workload, threads):
    """The most memory that a fit holds at once. Unlike resident memory, this is exact for a small fit too."""
    glmmbench.fit(workload.model(), "laplace", threads=threads)
    model = workload.model()
    yield None
    tracemalloc.start()
    glmmbench.fit(model, "laplace", threads=threads)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield from (peak / 2**20, None)
