"""The built-in cases hold the reference models, and the simulated ones hold their stated truth."""

import subprocess
import sys

import numpy as np
import pytest

from glmmbench import InputError
from glmmbench.model.cases.case import case_names, case_summaries, load_case

from catalogue import REFERENCES, read_data, reference_model

IN_CASES = {
    "bbs": "trend", "gopher": "plain", "culcita": "plain", "cbpp": "binomial", "cbpp-quadrature": "binomial",
    "grouseticks": "nested", "verbagg": "crossed", "epilepsy": "slopes", "survival-betabinomial": "partial",
}  # fmt: skip


@pytest.mark.parametrize("reference_id", [name for name in REFERENCES if not name.startswith("sleepstudy")])
def test_every_reference_model_is_in_its_case(reference_id):
    expected, name = reference_model(reference_id), REFERENCES[reference_id]["data"]
    model = load_case(name).models[IN_CASES.get(reference_id, reference_id.removeprefix(f"{name}-"))]
    assert model.replace(sampling_priors=None).fingerprint == expected.fingerprint
    assert model.rows.tolist() == expected.rows.tolist()


@pytest.mark.parametrize("summary", case_summaries(), ids=lambda summary: summary.name)
def test_every_case_has_its_words_and_its_credit(summary):
    case = load_case(summary.name)
    assert (case.name, case.title, case.default, case.simulated) == summary
    assert case.description
    assert case.credit


def test_run_all_starts_with_owls_and_leaves_out_the_large_workloads():
    assert case_names(default_only=True)[0] == "owls"
    assert {"sim-10k", "sim-100k", "sim-1m"} <= set(case_names()) - set(case_names(default_only=True))
    assert {name for name in case_names() if load_case(name).slow_methods} == {"owls", "bbs", "gopher"}


def test_listing_imports_no_numerics():
    code = "import sys, glmmbench.model.cases.case as c; c.case_summaries(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "glmmbench.cases" in loaded
    assert not {"numpy", "pandas", "numba", "pydantic"} & set(loaded)


def test_a_misspelt_case_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'owls'"):
        load_case("owl")
    with pytest.raises(InputError, match="Did you mean 'BlueJay'"):
        load_case("bbs:bluejay")


def test_bbs_leaves_out_the_filler_rows_and_fits_any_species():
    table, case = read_data("bbs"), load_case("bbs")
    assert case.restricted
    assert (len(table), len(case.left_out[0].rows)) == (2751 - 672, 672)
    assert sorted(table.columns[-19:]) == list(case.file.responses)
    other = load_case("bbs:Red-eyedVireo")
    assert other.name == "bbs-Red-eyedVireo"
    for model in other.models.values():
        assert model.y.tolist() == table["Red-eyedVireo"][model.rows].tolist()


@pytest.mark.parametrize("name", ["bbs", "bbs-simulated"])
def test_the_cure_centres_every_column_and_is_the_same_model(name):
    read_data(name)
    raw, centred = (load_case(name).models[variant].cond.matrix for variant in ("trend", "centred"))
    np.testing.assert_allclose(centred[:, 1:], raw[:, 1:] - raw[:, 1:].mean(axis=0), atol=0.02)


def test_bbs_simulated_has_the_shape_and_the_truth_of_bbs():
    import statsmodels.api as sm

    case = load_case("bbs-simulated")
    model, expected = case.models["trend"], REFERENCES["bbs"]["coefficients"]
    assert case.simulated
    assert model.notes[0].startswith("Left out 673 of 2,751 rows")
    assert case.data_hash == load_case("bbs-simulated").data_hash
    assert case.variants["trend"].truth == {(row["component"], row["term"]): row["estimate"] for row in expected}
    fit = sm.GLM(model.y, model.cond.matrix, sm.families.Poisson()).fit()
    assert (np.abs(fit.params - [row["estimate"] for row in expected]) < 3.5 * fit.bse).all()


def test_simulated_workloads_have_the_moments_of_their_models():
    table = load_case("sim-10k").table
    rate = np.exp(0.7 + table[["x1", "x2", "x3", "x4", "x5"]] @ [0.3, -0.2, 0.1, 0, 0.15] + 0.5**2 / 2)
    assert (len(table), table.g.nunique(), table.h.nunique()) == (10_000, 500, 50)
    for column, share in {"poisson": 1, "nb": 1, "zip": 0.75}.items():
        assert (table[column] / rate).mean() == pytest.approx(share, rel=0.08)
    assert table.nb.var() > 1.3 * table.poisson.var()
    assert table.binary.mean() == pytest.approx(0.5, abs=0.03)
    by_group = table.assign(rate=rate).groupby("g", observed=True)[["poisson", "rate"]].sum()
    assert np.log(by_group.poisson / by_group.rate).std() == pytest.approx(0.52, abs=0.05)
