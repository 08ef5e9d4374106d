"""A peer that this machine cannot run is `unavailable`, with the cause and the cure."""

import shutil
import subprocess
import sys

import pytest

from glmmbench import Model
from glmmbench.contract import Settings
from glmmbench.methods._shared.r import library, session
from glmmbench.results.records import RunSettings
from glmmbench.run.discovery import load_method
from glmmbench.run.in_process import fit_here
from glmmbench.run.processes.worker import Worker

from catalogue import data_path, reference_model

NO_LIBOMP = "OSError('dlopen(lib_gpboost.dylib, 0x0006): Library not loaded: @rpath/libomp.dylib')"
NO_DLL = "ImportError('DLL load failed while importing _functions: The specified module could not be found.')"


def test_gpboost_without_homebrews_libomp(tmp_path, monkeypatch):
    (tmp_path / "gpboost.py").write_text(f"raise {NO_LIBOMP}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("glmmbench.methods._shared.peer.not_installed", lambda module: None)
    with Worker("gpboost", RunSettings()) as worker:
        fit, _ = worker.measure(reference_model("cbpp"))
    assert fit.status == "unavailable"
    assert "brew install libomp" in fit.notes[0]


@pytest.mark.parametrize("name", ["glum", "glmm", "gpboost", "statsmodels", "pymc"])
def test_a_library_without_its_dll(name, tmp_path, monkeypatch, installed):
    installed(name)
    (tmp_path / f"{name}.py").write_text(f"raise {NO_DLL}")
    monkeypatch.syspath_prepend(tmp_path)
    for module in [module for module in sys.modules if module.partition(".")[0] == name]:
        monkeypatch.delitem(sys.modules, module)
    fit = fit_here(Model("incidence ~ period", data_path("cbpp")), name, Settings())
    assert fit.status == "unavailable"
    assert f"{name} is installed, but cannot be loaded" in fit.notes[0] and "DLL load failed" in fit.notes[0]


def test_an_r_package_that_cannot_be_loaded(tmp_path, monkeypatch, installed):
    installed("lme4")
    (tmp_path / "profile.R").write_text('library <- function(...) stop("unable to load shared object lme4.so")\n')
    monkeypatch.setenv("R_PROFILE_USER", str(tmp_path / "profile.R"))
    monkeypatch.setattr(session, "_sessions", {})
    fit = fit_here(reference_model("cbpp"), "lme4", Settings())
    assert fit.status == "unavailable"
    assert "unable to load shared object" in fit.notes[0]


@pytest.mark.parametrize(("version", "is_refused"), [("1.1.9", True), ("1.1.9-9000", True), ("1.1.10", False)])
def test_an_old_glmmtmb_is_refused(r_library, version, is_refused):
    r_library(glmmTMB=f"Version: {version}", jsonlite="Version: 2.0")
    reason = load_method("glmmtmb").unavailable()
    assert f"glmmTMB {version}, and 1.1.10 or later" in reason if is_refused else reason is None


def test_rs_versions_include_all_that_a_package_loads(r_library):
    r_library(
        base="Version: 4.5.1",
        blme="Version: 1.0-6\nDepends: R (>= 3.0-0), lme4 (>=\n        1.1-31)",
        lme4="Version: 2.0\nImports: stats,\n\tMatrix",
        Matrix="Version: 1.7-3",
        other="Version: 1",
    )
    assert load_method("blme").versions() == {"R": "4.5.1", "blme": "1.0-6", "lme4": "2.0", "Matrix": "1.7-3"}


@pytest.fixture
def r_library(tmp_path, monkeypatch):
    """r_library(package=description, ...) gives R these packages alone, in a folder that it names as on Windows."""
    folder = tmp_path / "Zoë"
    monkeypatch.setattr(shutil, "which", lambda program: program)
    monkeypatch.setattr(
        subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 0, f"{folder}\r\n".encode())
    )
    monkeypatch.setattr(library, "_libraries", library._libraries.__wrapped__)

    def install(**descriptions):
        for name, text in descriptions.items():
            (folder / name).mkdir(parents=True)
            (folder / name / "DESCRIPTION").write_text(f"Package: {name}\n{text}\n")

    return install
