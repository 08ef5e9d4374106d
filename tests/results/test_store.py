"""The stored format, held to a run that was written when version 1 was settled."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from glmmbench import Fit, InputError
from glmmbench.contract import Draws
from glmmbench.results import arrays
from glmmbench.results.files import csv_text, safe_name
from glmmbench.results.store import StoredRun
from glmmbench.run.describe import without_folders

from catalogue import REFERENCES, reference_model
from commands import glmmbench

FORMAT_1 = Path(__file__).with_name("format-1")


def test_a_run_of_format_1_is_read_and_reported(tmp_path):
    run = StoredRun(FORMAT_1)
    laplace, mcmc, irls = run.select("cbpp", "binomial")
    assert not run.problems
    assert laplace.loglik == pytest.approx(REFERENCES["cbpp"]["loglik"], abs=1e-3)
    assert (mcmc.sampled, irls.status, run.verdict(laplace).verdict) == (True, "unsupported", "agrees")
    assert mcmc.timings.ess_per_second > 0 and mcmc.criteria["loo"] > 0
    model = reference_model("cbpp")
    assert run.fit(laplace, model).effects[0].modes.shape == (15, 1)
    sampled = run.fit(mcmc, model)
    assert sampled.draws.parameters.mean(axis=(0, 1)) == pytest.approx(sampled.estimates, rel=1e-5)
    assert glmmbench("report", FORMAT_1, "--out", tmp_path).status == 0
    assert "Pleuropneumonia" in (tmp_path / "reports" / "format-1" / "index.html").read_text("utf-8")


def test_a_later_format_is_refused_by_its_number(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "later")
    (folder / "run.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        StoredRun(folder)


@pytest.mark.parametrize(("most", "step"), [(10_000, 1), (500, 2)])
def test_thinned_effects_stay_with_their_parameters(tmp_path, monkeypatch, most, step):
    model = reference_model("cbpp")
    count = np.arange(96.0)
    parameters = np.broadcast_to(count[None, :, None], (2, 96, 5)) + np.arange(5) * 1000
    effects = np.broadcast_to(count[None, ::3, None, None], (2, 32, 15, 1))
    monkeypatch.setattr(arrays, "MAX_PARAMETER_VALUES", most)
    arrays.write_draws(tmp_path / "draws.nc", Fit(model, draws=Draws(parameters, (effects,), 3, divergences=4)))
    read = arrays.read_draws(tmp_path / "draws.nc")
    assert read.parameters.tolist() == parameters[:, ::step].tolist() and read.divergences == 4
    assert read.effects[0][0, :, 0, 0].tolist() == read.parameters[0, :: read.effects_thinning, 0].tolist()


def test_paths_lose_their_folders_and_formulas_keep_their_slashes(tmp_path):
    (folder := tmp_path / "my été").mkdir()
    assert (
        without_folders(f"Cannot open '{folder / 'a.csv'}' or --out={folder}.")
        == "Cannot open 'a.csv' or --out=my été."
    )
    for text in ("y ~ I(a /b/c) + (1|usr/lib)", "See https://example.org/tmp/x", "1 / 2"):
        assert without_folders(text) == text


def test_names_stay_text_in_spreadsheets_and_file_names():
    assert csv_text(["term"], [["=cmd()"], ["-x"], [-1.5]]).split() == ["term", "'=cmd()", "'-x", "-1.5"]
    names = [safe_name(text) for text in ("zip", "ZIP", "../zip", "zip:a=1", "é")]
    assert len(set(names)) == 5 and all(name.replace("-", "").isalnum() for name in names)
