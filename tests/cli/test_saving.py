"""What `fit` gives beyond its coefficients, and `predict` from the file that it saves."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from glmmbench import load

from catalogue import data_path, read_data
from commands import glmmbench

FIT = ("fit", data_path("salamanders"), "count ~ spp + mined + (1|site)", "-m", "laplace")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.glmm"
    assert glmmbench(*FIT, "--save", path).status == 0
    return path


def test_measures_checks_and_residuals(tmp_path):
    options = ("--r2", "--vif", "--check", "--level", "0.5", "--means", "mined")
    found = json.loads(glmmbench(*FIT, *options, "--json", "--residuals", tmp_path / "rows.csv").out)
    # performance 0.18.2
    assert [row["estimate"] for row in found["r2"]] == pytest.approx([0.696818, 0.827739, 0.431824, 0.130922], abs=1e-3)
    assert [row["term"] for row in found["vif"]] == ["spp", "mined"]
    assert {row["key"]: row["passed"] for row in found["checks"]}["dispersion"] is False
    first = found["coefficients"][0]
    assert first["upper"] - first["estimate"] == pytest.approx(0.67449 * first["se"], rel=1e-5)
    rows = pd.read_csv(tmp_path / "rows.csv")
    np.testing.assert_allclose(rows.fitted + rows.response_residual, read_data("salamanders")["count"], atol=1e-9)
    printed = glmmbench(*FIT, *options).out
    assert all(text in printed for text in ("at 50%", "with 50% intervals", "R² marginal", "se_factor", "FAIL  Zeros"))


def test_predictions_follow_the_new_rows(saved, tmp_path):
    new = tmp_path / "new.csv"
    new.write_text("spp;mined;site;se;area\nGP;no;VF-1;=1+1;1,5\nDM;yes;elsewhere;b;2,25\nDM;;VF-1;c;1,0\n")
    ended = glmmbench("predict", saved, new)
    table = pd.read_csv(io.StringIO(ended.out))
    with pytest.warns(UserWarning, match="new or missing"):
        expected = load(saved).predict(table)
    np.testing.assert_allclose(table[["fit_estimate", "fit_se", "fit_lower", "fit_upper"]], expected)
    assert table.se[0] == "'=1+1" and "new or missing for site in 1 of the rows" in ended.err

    new.write_text("spp,mined,area\nGP,no,1.5\nDM,yes,2\nDM,no,1\n")
    options = ("--groups", "average", "--total", "--by", "mined", "--weights", "area", "--level", "0.9")
    assert glmmbench("predict", saved, new, *options, "--out", tmp_path / "totals.csv").status == 0
    expected = load(saved).total(new, by="mined", weights="area", random_effects="average", level=0.9)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "totals.csv"), expected)


def test_slips_are_named_and_cost_no_file(saved, tmp_path):
    new = tmp_path / "new.csv"
    new.write_text(content := "spp,mined\nGP,no\n")
    for arguments, message in [
        (("predict", saved, new), "--groups typical"),
        (("predict", new, saved), "is no saved fit"),
        (("predict", saved, new, "--out", new), "this command's input"),
        (("predict", saved, new, "--by", "spp"), "goes with --total"),
        ((*FIT, "--save", new), "is no saved fit"),
        (("fit", new, "y ~ x", "--residuals", new), "this command's input"),
        ((*FIT, "--level", "95"), "such as 0.95"),
    ]:
        ended = glmmbench(*arguments)
        assert (ended.status, message in ended.err) == (2, True), ended.err
    assert new.read_text() == content


def test_a_fit_that_did_not_converge_replaces_no_file(saved):
    whole = saved.read_bytes()
    ended = glmmbench(*FIT[:3], "-m", "mcmc:draws=25", "--save", saved)
    assert (ended.status, saved.read_bytes()) == (1, whole) and "No file is written" in ended.err
