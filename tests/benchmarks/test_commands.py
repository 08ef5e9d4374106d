"""What a person waits for: whole commands, from the start of the process to its end, and calls on a fit."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from statistics import median

import pytest
from benchmarks.workloads import workload

import glmmbench
from glmmbench.judge.verdicts import Entry, judge_model
from glmmbench.model.cases.case import load_case
from glmmbench.run.discovery import load_method

from catalogue import REFERENCES, data_path, read_data

GLMMBENCH = shutil.which("glmmbench", path=sysconfig.get_path("scripts"))
OWLS = REFERENCES["owls-zip"]
ON_OWLS = [data_path("owls"), OWLS["formula"], "--family", "poisson", "--zi", "~1"]
FIT = [GLMMBENCH, "fit", *ON_OWLS, "--json"]
CALLS = {
    "anova": (0.01, lambda fit: fit.anova()),
    "means": (0.01, lambda fit: fit.means("FoodTreatment", by="SexParent").table),
    "pairs": (0.01, lambda fit: fit.means("FoodTreatment", by="SexParent").pairs()),
    "a bootstrap test of 1,000 replicates": (
        2,
        lambda fit: fit.anova(test="bootstrap", terms="FoodTreatment:SexParent", replicates=1000),
    ),
}
SAME_IN_R = f"""
center <- function(x) x - mean(x)
fit <- glmmTMB::glmmTMB({OWLS["formula"]}, read.csv(commandArgs(TRUE)), poisson, ~1)
cat(format(logLik(fit), digits = 12))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """run(command, **variables) gives the finished process and its time. Bytecode is kept, as in an install."""
    folder = tmp_path_factory.mktemp("commands")
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")

    def timed_process(command, **variables):
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment | variables, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        assert done.returncode == 0, done.stderr[-3000:]
        return done, seconds

    return timed_process


def warm(run, command):
    done, _ = run(command)
    return done.stdout, [run(command)[1] for _ in range(5)]


@pytest.mark.parametrize(("argument", "expected"), [("--help", "run-all"), ("list", "laplace")])
def test_waiting_for_help(argument, expected, run, board, record):
    printed, seconds = warm(run, [GLMMBENCH, argument])
    assert expected in printed
    figure = board("waiting", f"glmmbench {argument}", "s", 0.4, is_race=False)
    figure.ours = median(seconds)
    record(figure, seconds)


def test_waiting_for_a_fit_ours(run, board, record):
    printed, seconds = warm(run, FIT)
    assert json.loads(printed)["loglik"] == pytest.approx(OWLS["loglik"], abs=1e-3)
    figure = board("waiting", "glmmbench fit on owls", "s", 1)
    figure.ours = median(seconds)
    record(figure, seconds)


def test_waiting_for_a_fit_rscript(run, board, record, tmp_path):
    if reason := load_method("glmmtmb").unavailable():
        pytest.skip(reason)
    (script := tmp_path / "owls.R").write_text(SAME_IN_R)
    printed, seconds = warm(run, ["Rscript", script, data_path("owls")])
    assert float(printed) == pytest.approx(OWLS["loglik"], abs=1e-3)
    figure = board("waiting", "glmmbench fit on owls", "s", 1)
    figure.peers["Rscript"] = median(seconds)
    record(figure, seconds)


def test_waiting_for_analyse(run, board, record):
    printed, seconds = warm(run, [GLMMBENCH, "analyse", *ON_OWLS])
    assert "FoodTreatment" in printed
    figure = board("waiting", "glmmbench analyse on owls", "s", 4, is_race=False)
    figure.ours = median(seconds)
    record(figure, seconds)


def timed(call, *arguments):
    started = time.perf_counter()
    return call(*arguments), time.perf_counter() - started


@pytest.mark.parametrize("name", CALLS)
def test_waiting_for_a_call(name, board, record):
    """Each round has a new model, so that it finds nothing worked out. The first pays for the imports."""
    limit, call = CALLS[name]
    rounds = [timed(call, glmmbench.fit(workload("owls-zip").model())) for _ in range(10 if limit < 1 else 4)]
    assert all(len(table) and table.notna().all(axis=None) for table, _ in rounds)
    seconds = [each for _, each in rounds[1:]]
    figure = board("waiting", f"{name} on owls", "s", limit, is_race=False)
    figure.ours = median(seconds)
    record(figure, seconds)


@pytest.mark.parametrize(
    ("case", "model"),
    [
        ("owls", "zip"),
        ("verbagg", "crossed"),
        ("sim-100k", "poisson"),
        pytest.param("insteval", "crossed", marks=pytest.mark.full),
    ],
)
def test_waiting_for_a_verdict(case, model, board, record):
    """The limit is the time of the fit, or a second."""
    built = load_case(case).models[model]
    fit, fitting = [timed(glmmbench.fit, built) for _ in range(2)][-1]
    rounds = [timed(judge_model, built, [Entry("auto", "exact", fit)]) for _ in range(4)]
    assert all(verdict.verdict in ("agrees", "approximates") for (verdict,), _ in rounds)
    seconds = [each for _, each in rounds[1:]]
    figure = board("waiting", f"judging a fit of {case}", "s", max(fitting, 1), is_race=False)
    figure.ours = median(seconds)
    record(figure, seconds)


@pytest.mark.full
def test_waiting_for_compare_on_200k_rows(run, board, record, tmp_path):
    large = workload("single-200k")
    large.frame.to_csv(path := tmp_path / "rows.csv", index=False)
    command = [GLMMBENCH, "compare", path, large.formula, "--family", "poisson"]
    run(command)  # for the bytecode and the compiled code
    done, seconds = run(command)
    assert "agrees" in done.stdout
    figure = board("waiting", "glmmbench compare on 200,000 rows", "s", 30, is_race=False)
    figure.ours = seconds
    record(figure, [seconds])


@pytest.mark.full
def test_waiting_cold_first_fit(run, board, record, tmp_path):
    run(FIT)  # for the bytecode
    done, seconds = run(FIT, NUMBA_CACHE_DIR=str(tmp_path))
    assert "compil" in done.stderr.lower()
    figure = board("waiting", "the first fit ever", "s", 15, is_race=False)
    figure.ours = seconds
    record(figure, [seconds])


@pytest.mark.full
def test_waiting_cold_run_all(run, board, record, tmp_path):
    read_data("bbs")  # skips where the file would have to be downloaded
    run([sys.executable, "-c", "import glum, matplotlib.figure, nutpie, pymc, statsmodels.api"])  # for the bytecode
    folders = os.environ["PATH"].split(os.pathsep)
    without_r = os.pathsep.join(folder for folder in folders if not shutil.which("Rscript", path=folder))
    caches = {"NUMBA_CACHE_DIR": str(tmp_path / "numba"), "PYTENSOR_FLAGS": f"base_compiledir={tmp_path / 'pytensor'}"}
    _, seconds = run([GLMMBENCH, "run-all", "--out", tmp_path], PATH=without_r, **caches)
    assert list(tmp_path.glob("reports/*/index.html"))
    figure = board("waiting", "run-all without R, nothing compiled", "s", 180, is_race=False)
    figure.ours = seconds
    record(figure, [seconds])
