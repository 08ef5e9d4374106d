"""Large fields: the approximation on knots against the exact fit, and kriging against its closed form."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv

import glmmbench
from glmmbench import InputError, Model
from glmmbench.engine.laplace.fit import LaplaceEvaluator, fit_laplace
from glmmbench.inference.prediction import tables
from glmmbench.judge.referee.referee import Referee
from glmmbench.model.distribution import draw_effects


def matern(first, second, reach, nu=1.5):
    """Rasmussen and Williams (2006), equation 4.14."""
    scaled = cdist(first[["east", "north"]], second[["east", "north"]]) * (2 * nu) ** 0.5 / reach + 1e-20
    return 2 ** (1 - nu) / gamma(nu) * scaled**nu * kv(nu, scaled)


def survey(places, nu=1.5, years=1, reach=0.12):
    """Half of the places crowd into one corner, and there is a gap down the middle."""
    rng, parts = np.random.default_rng(4), []
    for year in range(years):
        where = rng.random((places, 2)) * rng.choice([0.3, 1.0], (places, 1))
        table = pd.DataFrame({"east": where[:, 0] + 0.2 * (where[:, 0] > 0.5), "north": where[:, 1], "year": year})
        root = np.linalg.cholesky(matern(table, table, reach, nu) + 1e-8 * np.eye(places))
        parts.append(table.assign(field=0.7 * root @ rng.normal(size=places), x=rng.normal(size=places)))
    table = pd.concat(parts, ignore_index=True)
    eta = 0.3 * table.x + table.field
    return table.assign(count=rng.poisson(np.exp(1 + eta)), y=table.field + rng.normal(0, 0.3, len(table)))


@pytest.mark.parametrize(("nu", "years", "reach"), [(0.5, 1, 0.12), (1.5, 1, 0.03), (2.5, 1, 0.12), (1.5, 2, 0.12)])
def test_the_fit_on_knots_is_close_to_the_exact_one(nu, years, reach):
    table = survey(600 // years, nu, years, reach)
    rough = fit_laplace(Model(f"count ~ x + matern(east, north|year, nu = {nu}, exact = FALSE)", table))
    exact = fit_laplace(Model(f"count ~ x + matern(east, north|year, nu = {nu})", table), start=rough.estimates)
    assert rough.status == exact.status == "ok"
    assert "approximated on" in rough.model.notes[-1]
    assert "exact correlations" in exact.model.notes[-1]
    assert np.abs((rough.estimates - exact.estimates) / exact.se).max() < 0.2
    np.testing.assert_allclose(rough.se, exact.se, rtol=0.05)
    assert rough.loglik == pytest.approx(exact.loglik, abs=1.0)
    assert np.std(rough.effects[0].modes - exact.effects[0].modes) < 0.1 * exact.effects[0].sds.mean()


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_the_gradient_on_knots(nu):
    model = Model(f"count ~ x + matern(east, north|year, nu = {nu}, knots = 50)", survey(200, years=2))
    values, evaluate = np.array([1, 0.2, 0.6, 0.1]), LaplaceEvaluator(model)
    differences = [(evaluate(values + step)[0] - evaluate(values - step)[0]) / 2e-5 for step in 1e-5 * np.eye(4)]
    np.testing.assert_allclose(evaluate(values)[1], differences, atol=2e-3)


def test_both_solvers_and_the_referee_agree_on_knots():
    model = Model("count ~ x + matern(east, north, knots = 45)", survey(130))
    dense, sparse = (glmmbench.fit(model, f"laplace-{solver}") for solver in ("dense", "sparse"))
    assert dense.loglik == pytest.approx(sparse.loglik, abs=1e-6)
    referee = Referee(model)
    assert referee.laplace.top.value == pytest.approx(sparse.loglik, abs=1e-4)
    assert referee.scored_by == "Laplace (the integrals are out of reach; the field is approximated on knots)"


@pytest.mark.parametrize(("option", "slack"), [("", 0.05), (", exact = FALSE", 0.15)])
def test_a_large_map_is_close_to_kriging(option, slack, monkeypatch):
    """`slack` is in standard errors. The map reaches across the gap and past the edges, and has a year without data."""
    monkeypatch.setattr(tables, "_ROWS_AT_ONCE", 2500)
    table, (east, north) = survey(400), np.mgrid[-0.1:1.3:70j, -0.1:1.1:50j].reshape(2, -1)
    fit = glmmbench.fit(Model(f"y ~ 0 + matern(east, north|year{option})", table, "gaussian"), "laplace")
    new = pd.DataFrame({"east": east, "north": north, "year": np.arange(len(east)) % 50 // 49})

    def krige(sd, reach, sigma):
        between = sd**2 * matern(new, table, reach) * (new.year == 0).to_numpy()[:, None]
        weights = np.linalg.solve(sd**2 * matern(table, table, reach) + sigma**2 * np.eye(400), between.T).T
        return weights @ table.y, np.sqrt(sd**2 - (weights * between).sum(axis=1))

    (mean, sd), found = krige(*fit.estimates), fit.predict(new)
    assert np.sqrt(np.mean(np.square((found.estimate - mean) / sd))) < slack
    known = replace(fit, covariance=np.zeros((3, 3))).predict(new)
    np.testing.assert_allclose(known.se, sd, rtol=slack)


def test_draws_on_knots_have_the_field_s_covariance():
    table, rng = survey(150), np.random.default_rng(0)
    model = Model("count ~ matern(east, north, knots = 30)", table)
    draws = [draw_effects(model, np.array([0, 2, 0.2]), rng)[0][model.cond.random[0].codes, 0] for _ in range(4000)]
    assert np.abs(np.cov(np.transpose(draws)) / 4 - matern(table, table, 0.2)).mean() < 0.02


def test_a_large_field_is_approximated_by_default_and_can_be_checked_and_saved(tmp_path):
    table = survey(1100)
    fit = glmmbench.fit(Model("count ~ x + matern(east, north)", table))
    assert (fit.status, fit.objective) == ("ok", "laplace")
    assert "1,100 places, approximated on" in str(fit)
    assert "structure:knots" in fit.model.features
    assert fit.check(coordinates=("east", "north"))["residuals-place"].passed
    new = table.head(20).assign(east=lambda rows: rows.east + 0.01)
    pd.testing.assert_frame_equal(glmmbench.load(fit.save(tmp_path / "fit.glmm")).predict(new), fit.predict(new))
    shuffled = fit_laplace(Model(fit.model.formula, table.sample(frac=1, random_state=0)), threads=2)
    assert shuffled.loglik == pytest.approx(fit.loglik, abs=1e-6)


@pytest.mark.parametrize(("places", "option", "limit"), [(200_001, "", "200,000"), (4001, ", exact = TRUE", "4,000")])
def test_a_field_beyond_reach_is_refused(places, option, limit):
    table = pd.DataFrame({"east": np.arange(places), "north": 0.5, "y": np.arange(places) % 3})
    with pytest.raises(InputError, match=f"has {places:,} places.*{limit}"):
        Model(f"y ~ matern(east, north{option})", table)
