"""Whole commands, from the start of the process to its end."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from statistics import median

import pytest

from glmmbench.run.discovery import load_method

from catalogue import REFERENCES, data_path, read_data

GLMMBENCH = shutil.which("glmmbench", path=sysconfig.get_path("scripts"))
OWLS = REFERENCES["owls-zip"]
FIT = [GLMMBENCH, "fit", data_path("owls"), OWLS["formula"], "--family", "poisson", "--zi", "~1", "--json"]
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

    def timed(command, **variables):
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment | variables, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        assert done.returncode == 0, done.stderr[-3000:]
        return done, seconds

    return timed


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


@pytest.mark.full
def test_waiting_cold_first_fit(run, board, record, tmp_path):
    run(FIT)  # for the bytecode
    done, seconds = run(FIT, NUMBA_CACHE_DIR=str(tmp_path))
    assert "compil" in done.stderr.lower()
    figure = board("waiting", "the first fit ever", "s", 30, is_race=False)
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
    figure = board("waiting", "run-all without R, nothing compiled", "s", 300, is_race=False)
    figure.ours = seconds
    record(figure, [seconds])
