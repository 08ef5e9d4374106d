"""Matrices, names and groups against R 4.5.3 and lme4 2.0.6. `design_expected.R` wrote the expected values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from glmmbench import InputError, Model

HERE = Path(__file__).parent
DATA = pd.read_csv(HERE / "design.csv")
EXPECTED = [json.loads(line) for line in (HERE / "design_expected.jsonl").read_text().splitlines()]


def assert_columns(names, sums, expected):
    assert list(names) == list(expected)
    assert sums == pytest.approx([expected[name] for name in names], rel=1e-9, abs=1e-10)


@pytest.mark.parametrize("expected", EXPECTED, ids=lambda expected: expected["formula"])
def test_design_is_that_of_r(expected):
    model = Model(expected["formula"], DATA)
    weights = np.sqrt(model.rows)
    assert model.nobs == expected["nobs"]
    assert_columns(model.cond.terms, weights @ model.cond.matrix, expected["fixed"])
    assert weights @ model.cond.offset == pytest.approx(expected["offset"])
    assert [term.group for term in model.cond.random] == [bar["group"] for bar in expected["random"]]
    for term, bar in zip(model.cond.random, expected["random"], strict=True):
        assert_columns(term.columns, weights @ term.matrix, bar["columns"])
        assert dict(zip(term.levels, np.bincount(term.codes, weights), strict=True)) == pytest.approx(bar["rows"])


@pytest.mark.parametrize("expected", EXPECTED, ids=lambda expected: expected["formula"])
def test_a_few_new_rows_are_coded_as_the_fitted_ones_were(expected):
    model, chosen = Model(expected["formula"], DATA), [2, 0]
    new = model.predictors_for(model.frame.iloc[chosen].drop(columns="y"))["cond"]
    np.testing.assert_allclose(new.matrix, model.cond.matrix[chosen], atol=1e-12)
    np.testing.assert_allclose(new.offset, model.cond.offset[chosen])
    for term, fitted in zip(new.random, model.cond.random, strict=True):
        assert term.codes.tolist() == fitted.codes[chosen].tolist()
        np.testing.assert_allclose(term.matrix, fitted.matrix[chosen])


@pytest.mark.parametrize(
    ("spline", "expected"),
    [
        ("ns(z, 3)", [[0.5398532938, -1.483768562, 0.9439152684], [-27.99288488, 5.047928998, 23.94495588]]),
        ("bs(z, 4)", [[-17.57862026, 5.973723849, -0.75731613, 0], [-961.548235, 4396.538118, -8872.75449, 5438.7646]]),
    ],
)
def test_a_spline_goes_on_beyond_its_boundary_as_r_predicts_it(spline, expected):
    new = Model(f"y ~ {spline}", DATA).predictors_for(pd.DataFrame({"z": [-2, 30]}))["cond"]
    np.testing.assert_allclose(new.matrix[:, 1:], expected, rtol=1e-8)


def test_new_rows_may_have_new_groups_but_not_new_levels():
    model = Model("y ~ a + x + (1|g/h)", DATA)
    rows = pd.DataFrame({"a": ["cherry", "apple"], "x": [1, 2], "g": ["B", "new"], "h": [None, 1]})
    inner, outer = model.predictors_for(rows)["cond"].random
    assert (inner.codes.tolist(), outer.codes.tolist()) == ([-1, -1], [1, -1])
    assert model.predictors_for(rows[["a", "x"]])["cond"].random[1].codes.tolist() == [-1, -1]
    with pytest.raises(InputError, match=r"row 2: Unknown level of a 'aple'\. Did you mean 'apple'"):
        model.predictors_for(rows.assign(a=["cherry", "aple"]))
    with pytest.raises(InputError, match="need the column 'x'"):
        model.predictors_for(rows[["a"]])
    with pytest.raises(InputError, match="no x in row 1"):
        model.predictors_for(rows.assign(x=[None, 1]))


@pytest.mark.parametrize(
    ("formula", "same_as"),
    [
        ("y ~ diag(x|g)", "y ~ (x||g)"),
        ("y ~ us(x|g)", "y ~ (x|g)"),
        ("y ~ (1|g + h)", "y ~ (1|g) + (1|h)"),
        ("y ~ I(x**2)", "y ~ I(x^2)"),
        ("y \u223c a \u2217 x \u2212 1", "y ~ a * x - 1"),
        ("y ~\n\tx +\n\tz", "y~x+z"),
    ],
)
def test_spellings_of_one_model(formula, same_as):
    assert Model(formula, DATA).fingerprint == Model(same_as, DATA).fingerprint


def test_a_bar_inside_i_means_or():
    column = Model("y ~ I(!ok | n == 2)", DATA).cond.matrix[:, 1]
    assert column.tolist() == (~DATA.ok | (DATA.n == 2)).tolist()


def test_an_interaction_may_name_the_groups():
    named, plain = (Model(f"y ~ (1|{groups})", DATA).cond.random[0] for groups in ("interaction(g, b)", "b:g"))
    assert named.codes.tolist() == plain.codes.tolist()


def test_a_dot_stands_for_the_other_columns():
    table = DATA[["x", "y", "leaf area", "g"]]
    assert Model("y ~ . - g + (1|g)", table).cond.terms == ("(Intercept)", "x", "`leaf area`")


@pytest.mark.parametrize("rows", [300, 6_000])
def test_rank_is_judged_on_all_the_rows_whatever_the_units(rows):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"y": 1, "year": rng.integers(1990, 2020, rows), "area": rng.uniform(1e7, 1e9, rows)})
    table = table.assign(hectares=table.area / 1e4, rare=np.arange(rows) == 7, tiny=rng.normal(0, 1e-9, rows))
    model = Model("y ~ year + I(year^2) + area + hectares + rare + tiny", table)
    assert model.cond.terms == ("(Intercept)", "year", "I(year^2)", "area", "rareTRUE", "tiny")
    assert "Dropped from the formula, as combinations of other columns: hectares." in model.notes
    assert Model("y ~ area + hectares", table).cond.terms == ("(Intercept)", "area")
    assert Model("y ~ area + tiny", table).cond.terms == ("(Intercept)", "area", "tiny")


def test_wide_factors_have_the_dummies_and_rank_of_the_plain_calculation():
    rng = np.random.default_rng(2)
    site = rng.permutation(np.arange(900) % 60)
    table = pd.DataFrame({"y": 1, "x": rng.normal(size=900), "site": site, "region": site // 2})
    model = Model("y ~ factor(region) + factor(site) + x:factor(region)", table)
    regions, sites = (pd.get_dummies(table[name]).to_numpy(float) for name in ("region", "site"))
    whole = np.column_stack([regions, sites, regions * table[["x"]].to_numpy()])
    assert len(model.cond.terms) == np.linalg.matrix_rank(whole) == np.linalg.matrix_rank(model.cond.matrix) == 90
    np.testing.assert_array_equal(model.cond.matrix[:, 1:30], regions[:, 1:])
    np.testing.assert_array_equal(model.cond.matrix[:, 60:], whole[:, 90:])
