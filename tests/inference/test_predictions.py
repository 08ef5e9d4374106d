"""Predictions land on the user's rows, have the right errors at any scale, and are NaN where the data are silent."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import glmmbench
from glmmbench import InputError, Model
from glmmbench.contract import Draws, Fit
from glmmbench.engine.sampling.rates import rate_names
from glmmbench.fitted import FittedModel
from glmmbench.inference.prediction import predict as engine
from glmmbench.judge.criteria import information_criteria
from glmmbench.model.distribution import Distribution
from glmmbench.results.arrays import read_draws, write_draws

from catalogue import read_data, reference_model

FAULTS = Path(__file__).parents[1] / "data" / "faults"

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def fit(formula, table, **options):
    return glmmbench.fit(Model(formula, table, **options), "laplace")


@pytest.mark.parametrize(
    "index",
    [range(6), [5, 3, 1, 0, 2, 4], list("uvwxyz"), pd.MultiIndex.from_product([[1, 2], list("abc")], names=["p", "q"])],
)
def test_results_line_up_with_the_users_frame(index):
    """A Poisson model of one factor predicts each level's mean."""
    table = pd.DataFrame({"f": list("ababab"), "y": [1, 1000, None, 3000, 3, 77]}, index=index)
    fitted = fit("y ~ f", table, drop_rows=[6])
    table["fit"], table["new"] = fitted.predict().estimate, fitted.simulate(seed=1).sim_1
    np.testing.assert_allclose(table.fit, [2, 2000, np.nan, 2000, 2, np.nan], rtol=1e-5)
    assert (table.new > 500).tolist() == [False, True, False, True, False, False]
    assert fitted.predict(table).index.equals(table.index)


@pytest.mark.parametrize("read", [str, pl.read_csv])
def test_other_tables_are_indexed_by_position(read):
    path = FAULTS / "one_missing.csv"
    fitted = fit("y ~ x", read(path))
    assert fitted.predict().index.tolist() == pd.read_csv(path).dropna().index.tolist()
    pd.testing.assert_frame_equal(fitted.predict(read(path)).dropna(), fitted.predict(), check_index_type=False)


@pytest.mark.parametrize("unit", [1, 1e-11, 1e-22])
def test_errors_are_right_in_any_unit(unit):
    """The error of a mean of 20 rows, with the maximum-likelihood SD."""
    table = pd.read_csv(FAULTS / "gdp.csv").assign(y=lambda table: table.y * unit)
    expected = (table.y - table.groupby("t").y.transform("mean")).std(ddof=0) / np.sqrt(20)
    assert expected == pytest.approx(4.474e9 * unit, rel=1e-3, abs=0)
    np.testing.assert_allclose(fit("y ~ t", table, family="gaussian").predict().se, expected, rtol=1e-5)


def test_errors_with_random_effects_scale_with_the_unit():
    table = read_data("quine")
    small, large = (
        fit("Days ~ Sex + (1|Age:Eth)", table.assign(Days=table.Days * unit), family="gaussian").predict(table[:5])
        for unit in (1, 1e12)
    )
    np.testing.assert_allclose(large, small * 1e12, rtol=1e-4)


@pytest.mark.parametrize("scale", ["response", "conditional"])
@pytest.mark.parametrize("family", ["truncated_poisson", "truncated_nbinom2", "nbinom1", "binomial", "betabinomial"])
def test_errors_are_those_of_differencing_the_familys_mean(family, scale):
    table = read_data("quine")
    response = "cbind(Days, 90 - Days)" if family.endswith("binomial") else "I(Days %/% 8)"
    fitted = fit(f"{response} ~ Eth", table, family=family, zi="~Sex")
    model = fitted.model

    def mean(values):
        rows = Distribution.of(model, values)
        return (rows if scale == "response" else rows.without("zi")).moments()[0] / model.trials

    steps = 1e-6 * np.eye(len(fitted.estimates))
    gradient = np.array([mean(fitted.estimates + step) - mean(fitted.estimates - step) for step in steps]).T / 2e-6
    found = fitted.predict(scale=scale)
    np.testing.assert_allclose(found.estimate, mean(fitted.estimates), rtol=1e-9)
    np.testing.assert_allclose(found.se**2, ((gradient @ fitted.covariance) * gradient).sum(axis=1), rtol=1e-5)


def test_draws_keep_a_small_spread_about_a_large_mean(tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    model = Model("y ~ 1", {"y": 1e9 + rng.normal(size=50)}, "gaussian")
    draws = Draws(np.stack([1e9 + rng.normal(size=(2, 100)), np.ones((2, 100))], axis=-1))
    sampled = Fit(model, draws.parameters.mean(axis=(0, 1)), draws=draws)
    write_draws(tmp_path / "draws.nc", sampled)
    stored = FittedModel.of(replace(sampled, draws=read_draws(tmp_path / "draws.nc")))
    monkeypatch.setattr(engine, "_CELLS_AT_ONCE", 3000)  # as for a large table
    np.testing.assert_allclose(stored.predict().se, [draws.parameters[..., 0].std(ddof=1)] * 50, rtol=1e-5)
    assert information_criteria(stored)["waic"] == pytest.approx(information_criteria(sampled)["waic"])


def test_criteria_take_single_precision_rates_of_exactly_one():
    model = Model("cbind(k, 5 - k) ~ 1", {"k": [5, 2, 1]}, "betabinomial")
    rates = np.random.default_rng(1).uniform(0.2, 0.8, (3, 2, 100)).astype(np.float32)
    rates[0, 0, 0] = 1

    def waic(rates):
        derived = {"a/(a+b)": rates[1], **dict(zip(rate_names(3), rates, strict=True))}
        return information_criteria(Fit(model, draws=Draws(np.ones((2, 100, 2)), derived=derived)))["waic"]

    assert waic(rates) == pytest.approx(waic(rates.astype(float)), rel=1e-12)


@pytest.mark.parametrize("formula", ["y ~ x + (1|g)", "y ~ x + (1|g:f)", "y ~ x + factor(g)"])
def test_labels_match_whether_they_were_read_as_text_or_numbers(formula):
    path = FAULTS / "padded_ids.csv"
    tables = [path, pd.read_csv(path, dtype={"g": str}), pd.read_csv(path), pd.read_csv(path, dtype={"g": "category"})]
    for table in tables:
        fitted = fit(formula, table)
        for new in tables:
            np.testing.assert_allclose(fitted.predict(new), fitted.predict(), rtol=1e-6)


def test_labels_that_the_fit_kept_apart_stay_apart():
    fitted = fit("y ~ (1|g)", {"g": ["1.1", "1.10", "2"] * 4, "y": [1, 30, 9, 2, 35, 8] * 2})
    np.testing.assert_allclose(fitted.predict({"g": ["1.1", "1.10"]}), fitted.predict()[:2], rtol=1e-6)
    with pytest.raises(InputError, match="could be any of"):
        fitted.predict({"g": [1.1]})


def test_an_absent_group_column_is_an_error_and_new_groups_are_counted():
    table = pd.read_csv(FAULTS / "padded_ids.csv")
    fitted, misnamed = fit("y ~ x + (1|g)", table), table.rename(columns={"g": "G"})
    with pytest.raises(InputError, match="need the column 'g'"):
        fitted.predict(misnamed)
    typical = fitted.predict(misnamed, random_effects=False).estimate
    with pytest.warns(UserWarning, match="g in 2 of the rows"):
        found = fitted.predict(table[:3].assign(g=[0, 77, None])).estimate
    np.testing.assert_allclose(found, [fitted.predict().estimate[0], *typical[1:3]], rtol=1e-6)


@pytest.mark.parametrize("levels", [{}, {"f": "c"}, {"h": "v"}, {"f": "c", "h": "v"}])
def test_an_empty_cell_has_no_prediction_whatever_the_baseline(levels):
    table = pd.read_csv(FAULTS / "empty_cell.csv")
    means = table.groupby(["f", "h"]).y.mean().unstack().stack(future_stack=True).rename("y").reset_index()
    with pytest.warns(UserWarning, match="row 6. The prediction is not estimable"):
        found = fit("y ~ f*h", table, levels=levels).predict(means)
    np.testing.assert_allclose(found.estimate, means.y, rtol=1e-5)
    assert found.iloc[5].isna().all()


def test_a_row_that_breaks_the_tie_between_two_columns_is_not_estimable():
    table = pd.DataFrame({"y": [1, 3, 2, 6, 9], "m2": [1e6, 2e6, 3e6, 4e6, 5e6]}).assign(ha=lambda t: t.m2 / 1e4)
    with pytest.warns(UserWarning, match="as in row 2\\."):
        found = fit("y ~ m2 + ha", table).predict({"m2": [2.5e6, 2.5e6, 0], "ha": [250, 251, 0]})
    assert found.estimate.isna().tolist() == [False, True, False]


def test_a_missing_predictor_gives_nan_in_its_row_alone():
    table = read_data("owls")[:4].assign(BroodSize=[5, None, 5, 5])
    table.loc[2, "FoodTreatment"] = None
    fitted = glmmbench.fit(reference_model("owls-zip"), "laplace")
    found = fitted.predict(table)
    assert found.loc[[1, 2]].isna().all(axis=None)
    np.testing.assert_allclose(found.loc[[0, 3]], fitted.predict().loc[[0, 3]], rtol=1e-6)
    assert fitted.predict(table[1:3]).isna().all(axis=None)


@pytest.mark.parametrize("terms", ["x", "x + (1|g)", "x + (x|g)"])
@pytest.mark.parametrize("family", ["poisson", "truncated_poisson"])
def test_far_outside_the_data_there_is_one_warning_and_other_rows_hold(terms, family):
    table = pd.read_csv(FAULTS / "padded_ids.csv")
    fitted = fit(f"I(y + 1) ~ {terms}", table, family=family)
    with pytest.warns(UserWarning, match="far outside the data: x was fitted from") as caught:
        found = fitted.predict(table[:3].assign(x=[table.x[0], 1e6, -1e6]))
    assert len(caught) == 1
    np.testing.assert_allclose(found[:1], fitted.predict()[:1], rtol=1e-6)


def test_a_sampler_and_an_optimiser_both_predict_the_typical_new_group():
    """With an SD of 2, the mean over groups is exp(2) times that of the typical one."""
    model = Model("y ~ (1|g)", {"y": [1, 2, 3, 4], "g": list("aabb")})
    draws = Draws(np.broadcast_to([np.log(5), 2], (2, 500, 2)), (np.zeros((2, 500, 2, 1)),))
    with pytest.warns(UserWarning, match="new or missing"):
        found = FittedModel(model, draws.parameters[0, 0], draws=draws).predict({"g": ["c"]}).iloc[0]
    assert found.estimate == pytest.approx(5)
    np.testing.assert_allclose(np.log([found.lower / 5, found.upper / 5]), [-3.92, 3.92], atol=0.5)


@pytest.mark.parametrize("use", [FittedModel.predict, FittedModel.simulate])
def test_numbers_from_a_fit_that_did_not_converge_come_with_a_warning(use):
    with pytest.warns(UserWarning, match="did not converge"):
        use(replace(fit("y ~ x", FAULTS / "one_missing.csv"), status="not_converged"))


@pytest.mark.parametrize("unit", [1.0, 1e7])
def test_errors_at_a_correlation_of_one_are_the_limit_of_those_inside(unit):
    rng = np.random.default_rng(0)
    g, x = np.arange(60) % 6, rng.normal(size=60)
    frame = pd.DataFrame({"g": g, "x": x, "y": rng.normal(size=6)[g] * (1 + x) + rng.normal(size=60)})
    models = (Model("y ~ x + (x|g)", frame.assign(y=frame.y * k), "gaussian") for k in (1.0, unit))
    plain, scaled = map(glmmbench.fit, models)
    assert abs(plain.estimates[4]) == pytest.approx(1)
    expected = replace(plain, estimates=plain.estimates * [1, 1, 1, 1, 1 - 1e-7, 1]).predict().se
    for share in 1.0, 1 - 2e-16, 1 - 1e-15:
        moved = replace(scaled, estimates=scaled.estimates * [1, 1, 1, 1, share, 1])
        np.testing.assert_allclose(moved.predict().se / unit, expected, rtol=1e-3)
