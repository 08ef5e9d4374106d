"""Whatever a method does, it ends as a record, and leaves no process behind."""

import time
from io import StringIO

import numpy as np
import pandas as pd
import psutil
import pytest

from glmmbench import Model
from glmmbench.contract import Draws, Fit
from glmmbench.results.records import RunSettings, Timings
from glmmbench.run.discovery import load_method
from glmmbench.run.processes.child import Child
from glmmbench.run.processes.worker import Outcome, Worker, with_diagnosis

from commands import COUNTS, all_ended, logged, probe

FRAME = pd.read_csv(StringIO(COUNTS))
MODEL, SMALLER = Model("y ~ x", FRAME), Model("y ~ x", FRAME[:20])
SETTINGS = RunSettings(repeats=2, repeat_budget=None, timeout=60)


def measure(settings=SETTINGS, **options):
    with Worker(probe(**options), settings) as worker:
        return worker.measure(MODEL)


def test_one_worker_times_model_after_model_and_no_fit_reaches_the_next(tmp_path):
    log = tmp_path / "log"
    with Worker(probe(does="spoil-the-model", log=log), SETTINGS.model_copy(update={"seed": 7})) as worker:
        fit, timings = worker.measure(MODEL)
        refusal, _ = worker.measure(MODEL.replace(family="nbinom2"))
        other, _ = worker.measure(SMALLER)
    assert (fit.status, other.status, fit.notes) == ("ok", "ok", ())
    assert (refusal.status, refusal.notes) == ("unsupported", ("Poisson GLMs only.",))
    assert fit.model is MODEL and MODEL.y.any()
    assert fit.details == {"threads": "1", "seed": 7}
    assert len(timings.warm) == 2
    assert min(timings.setup, timings.first, timings.peak_memory_mb) > 0 and timings.cpu >= 0
    assert len(logged(log)) == 6 and len({line[0] for line in logged(log)}) == 1
    assert all_ended(logged(log)[0])


@pytest.mark.parametrize(
    ("does", "reason"),
    [
        ("raise-in-set-up", "The set-up failed. ImportError: no such library (probe.py, line"),
        ("exit", "exited with status 3. Its last output: last words"),
        pytest.param("kill", "was ended by signal 15", marks=pytest.mark.slow),
        pytest.param("return-nothing", "must return a glmmbench.Fit, not NoneType", marks=pytest.mark.slow),
        pytest.param("wrong-shape", "`estimates` has shape (1,), where this model needs (2,)", marks=pytest.mark.slow),
    ],
)
def test_a_broken_method_becomes_a_failed_fit(does, reason):
    fit, _ = measure(does=does)
    assert fit.status == "failed"
    assert reason in fit.notes[0]


def test_a_hang_is_killed_with_its_children_and_the_next_model_gets_a_new_worker(tmp_path):
    log = tmp_path / "log"
    with Worker(probe(does="hang", rows=MODEL.nobs, log=log), SETTINGS.model_copy(update={"timeout": 2})) as worker:
        fit, _ = worker.measure(MODEL)
        assert all_ended(logged(log)[0])
        assert worker.measure(SMALLER).fit.status == "ok"
    assert fit.status == "timeout"
    assert "time limit of 2 s" in fit.notes[0]


def test_the_memory_limit_stops_a_fit():
    fit, _ = measure(SETTINGS.model_copy(update={"memory_mb": 300}), does="eat-memory")
    assert fit.status == "failed"
    assert "The fit failed. It passed the memory limit" in fit.notes[0]


def test_a_method_may_print_and_read_and_its_warnings_are_kept():
    fit, _ = measure(does="chatter")
    assert fit.status == "ok"
    assert fit.notes == ("RuntimeWarning: divide by zero encountered in log",)


def test_a_paused_child_stands_still_and_the_pause_is_not_charged_to_it():
    child = Child(threads=1, memory_mb=1024)
    try:
        start = time.monotonic()
        with child.paused():
            first = time.monotonic()
            time.sleep(0.1)
            assert child._process.status() == psutil.STATUS_STOPPED
            last = time.monotonic()
        assert child._process.status() != psutil.STATUS_STOPPED
        assert child.running_seconds(first, last) == 0
        assert child.running_seconds(start - 5, last) == pytest.approx(5, abs=first - start + 1e-6)
    finally:
        child.close()


def test_a_time_is_the_median_warm_fit_or_else_the_first():
    timings = Timings(first=9.0, warm=[1.0, 2.0, 7.0])
    assert (timings.seconds, timings.spread) == (2.0, 1.0)
    assert (Timings(first=9.0).seconds, Timings(first=9.0).spread) == (9.0, None)


def test_a_stuck_parameter_leaves_a_sampler_without_a_speed():
    draws = np.random.default_rng(1).normal(size=(4, 500, 2))
    moving = with_diagnosis(Outcome(Fit(MODEL, draws=Draws(draws)), Timings(first=2.0)))
    assert moving.timings.ess_per_second == pytest.approx(2000 / 2.0, rel=0.2)
    stuck = with_diagnosis(Outcome(Fit(MODEL, draws=Draws(draws * [1, 0])), Timings(first=2.0)))
    assert stuck.timings.ess_per_second is None


def test_the_start_of_r_counts_in_the_set_up_of_each_record():
    if reason := load_method("lme4").unavailable():
        pytest.skip(reason)
    model = Model("y ~ x + (1|g)", FRAME.assign(g=np.arange(len(FRAME)) % 5))
    with Worker("lme4", SETTINGS) as worker:
        first, second = (worker.measure(model).timings for _ in range(2))
    assert second.setup >= first.setup
