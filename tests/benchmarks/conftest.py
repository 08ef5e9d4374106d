"""The options, the board of figures and the summary. A missed target is printed, and never fails a test."""

import json
import shlex
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import pytest
from benchmarks.figures import HEADINGS, TABLES, Figure
from benchmarks.timing import FIT_SECONDS, Workers, time_fits
from benchmarks.workloads import workload

from glmmbench.console import in_columns
from glmmbench.run.discovery import DEFAULTS_SUFFIX
from glmmbench.run.machine import available_cores, describe_machine, package_versions

PEER_SECONDS = 40
"""A peer that takes longer is stopped. Each row keeps a faster one."""
FIGURES = pytest.StashKey[dict]()


def pytest_addoption(parser):
    group = parser.getgroup("glmmbench")
    group.addoption("--full", action="store_true", help="Add a million rows, all sampler rows and the cold starts.")
    group.addoption("--figures", type=Path, default=Path(".benchmarks/figures.json"), help="Where the JSON goes.")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with --full")
    config.stash[FIGURES] = {}
    config.option.benchmark_columns = config.option.benchmark_columns or ["min", "median", "iqr", "rounds"]


def pytest_collection_modifyitems(config, items):
    if not config.getoption("full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]
    for item in items:
        if "record" in item.fixturenames:
            item.add_marker(pytest.mark.benchmark(timer=CLOCK.read))


class _Clock:
    """pytest-benchmark's timer. It moves by the times that were taken inside the workers."""

    now = 0.0

    def read(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


CLOCK = _Clock()


@pytest.fixture
def record(benchmark):
    """record(figure, seconds) enters the timed rounds in pytest-benchmark's table, grouped by the figure's row."""

    def enter(figure, seconds):
        benchmark.group, rounds = f"{figure.table}: {figure.name}", iter(seconds)
        benchmark.pedantic(lambda: CLOCK.advance(next(rounds)), rounds=len(seconds))

    return enter


@pytest.fixture(scope="session")
def board(pytestconfig):
    """board(table, name, unit, target) gives that row's Figure, to be filled in."""
    figures = pytestconfig.stash[FIGURES]
    return lambda table, name, *details, **more: figures.setdefault(
        (table, name), Figure(table, name, *details, **more)
    )


@pytest.fixture(scope="session")
def workers():
    running = Workers()
    yield running
    running.close()


class _Fits(dict):
    """fits[workload's name, contender] is measured once, however many tables show it."""

    def __init__(self, workers):
        self.workers = workers

    def __missing__(self, key):
        name, contender = key
        threads = available_cores()
        limit = PEER_SECONDS * (8 if name == "families-narrow" else 3 if "1m" in name or "large-crossed" in name else 1)
        self[key] = self.workers.run(contender, threads, limit, time_fits, contender, workload(name), threads)
        return self[key]

    def at_defaults(self, name, peer):
        """In the peer's own worker, which is stopped once it cannot be the quicker."""
        threads, to_beat = available_cores(), median(self[name, peer].seconds)
        arguments = peer + DEFAULTS_SUFFIX, workload(name), threads, to_beat
        return self.workers.run(peer, threads, to_beat + 5 * FIT_SECONDS, time_fits, *arguments)


@pytest.fixture(scope="session")
def fits(workers):
    return _Fits(workers)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter, config):
    yield  # pytest-benchmark's own tables come first
    figures = list(config.stash[FIGURES].values())
    if not figures:
        return
    for table, title in TABLES.items():
        if rows := [figure.cells() for figure in figures if figure.table == table]:
            terminalreporter.section(title)
            terminalreporter.write_line("\n".join(in_columns([HEADINGS, *rows], "<><>><<", indent="")))
    outcomes = [figure.met for figure in figures]
    path = config.getoption("figures")
    stored = {
        "command": shlex.join(["pytest", *config.invocation_params.args]),
        "date": datetime.now(UTC).date().isoformat(),
        "machine": describe_machine(),
        "packages": package_versions(["glmm", "gpboost", "glum", "statsmodels", "pymc", "nutpie", "cmdstanpy"]),
        "figures": [asdict(figure) | {"ratio": figure.ratio, "met": figure.met} for figure in figures],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(stored, indent=1) + "\n", "utf-8")
    terminalreporter.write_line(
        f"\nTargets: {outcomes.count(True)} met, {outcomes.count(False)} missed, {outcomes.count(None)} without a "
        f"peer. The figures are in {path}."
    )
