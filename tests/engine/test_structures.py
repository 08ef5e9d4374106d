"""Levels that depend on each other: R's answers in wider.json, and dense Gaussian algebra."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from engine.test_wider import WIDER, wider_model
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import multivariate_normal

import glmmbench
from glmmbench import InputError, Model
from glmmbench.engine.laplace import objective, thinned
from glmmbench.engine.laplace.fit import LaplaceEvaluator, fit_laplace
from glmmbench.judge.referee.referee import Referee
from glmmbench.model.relatives import read_known, relatives

from catalogue import TESTS

STRUCTURED = [
    "epilepsy-ar1", "sleepstudy-ar1", "prussian-ar1", "ovary-ou", "mites-spatial", "mites-spatial-nb",
    "bluetits-animal", "dune-phylogeny",
]  # fmt: skip


@pytest.mark.parametrize("name", STRUCTURED)
def test_every_reference_matches(name):
    entry, fit = WIDER[name], glmmbench.fit(wider_model(name), "laplace")
    assert fit.status in ("ok", "boundary")
    assert fit.loglik == pytest.approx(entry["loglik"], abs=1e-3)
    for found, row in zip(fit.rows(), entry["coefficients"], strict=False):
        assert found["estimate"] == pytest.approx(row["estimate"], abs=0.02 * row["se"])
        assert found["se"] == pytest.approx(row["se"], rel=0.01)
    others = list(entry["other"].values())
    assert fit.estimates[-len(others) :] == pytest.approx(others, rel=0.01, abs=0.005)
    if first := entry.get("first_linear_predictors"):
        assert fit.predict(scale="link").estimate[:5].tolist() == pytest.approx(first, abs=0.01)


@pytest.mark.parametrize("name", ["prussian-ar1", "ovary-ou", "mites-spatial-nb", "bluetits-animal", "dune-phylogeny"])
def test_both_solvers_find_one_optimum(name):
    model = wider_model(name)
    sparse = fit_laplace(model, "sparse")
    dense = fit_laplace(model, "dense", start=sparse.estimates if name == "bluetits-animal" else None)
    assert dense.loglik == pytest.approx(sparse.loglik, abs=1e-6)


@pytest.mark.parametrize("name", ["prussian-ar1", "mites-spatial-nb", "dune-phylogeny"])
def test_the_referee_finds_the_same_optimum(name):
    model = wider_model(name)
    sparse = glmmbench.fit(model, "laplace-sparse")
    optimum = Referee(model).laplace
    assert optimum.top.value == pytest.approx(sparse.loglik, abs=1e-4)
    assert optimum.se[0] == pytest.approx(sparse.se[0], rel=0.01)


@pytest.fixture(scope="module")
def survey():
    """Unsorted, with gaps and repeated times."""
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"t": rng.integers(0, 25, 90), "g": rng.choice(list("abc"), 90), "x": rng.normal(size=90)})
    table["east"], table["north"] = rng.uniform(0, 10, (2, 90))
    wave = np.sin(table.t / 3 + table.g.map(ord)) + np.cos(table.east / 2) * np.sin(table.north / 2)
    return table.assign(y=table.x + wave + rng.normal(0, 0.4, 90), count=rng.poisson(np.exp(wave + 1)))


def lags(table):
    return np.abs(np.subtract.outer(*[table.t.to_numpy()] * 2)), np.equal.outer(*[table.g.to_numpy(str)] * 2)


def matern(table, reach):
    scaled = (
        3**0.5 * np.hypot(*(np.subtract.outer(*[table[axis].to_numpy()] * 2) for axis in ("east", "north"))) / reach
    )
    return (1 + scaled) * np.exp(-scaled)


CORRELATIONS = {
    "ar1(t|g)": lambda table, rho: rho ** lags(table)[0] * lags(table)[1],
    "ou(t)": lambda table, reach: np.exp(-lags(table)[0] / reach),
    "matern(east, north)": matern,
}


@pytest.mark.parametrize("term", CORRELATIONS)
def test_a_gaussian_fit_and_its_forecasts_are_those_of_kriging(survey, term):
    fit = glmmbench.fit(Model(f"y ~ 0 + offset(x) + {term}", survey, "gaussian"), "laplace")
    new = survey.head(4).assign(t=[26, 30, 3, -2], g=["a", "a", "new", "b"], east=[0.5, 4, 11, 7])

    def krige(sd, own, sigma):
        covariance, left = sd**2 * CORRELATIONS[term](pd.concat([survey, new]), own), survey.y - survey.x
        within, between = covariance[:90, :90] + sigma**2 * np.eye(90), covariance[90:, :90]
        weights = np.linalg.solve(within, between.T).T
        return weights @ left, sd**2 - np.diag(weights @ between.T), multivariate_normal(cov=within).logpdf(left)

    (mean, variance, loglik), found = krige(*fit.estimates), fit.predict(new)
    assert fit.loglik == pytest.approx(loglik, abs=1e-4)
    np.testing.assert_allclose(found.estimate, new.x + mean, atol=1e-4)
    slopes = np.array([(krige(*fit.estimates + step)[0] - mean) / 1e-6 for step in 1e-6 * np.eye(3)])
    np.testing.assert_allclose(found.se**2, variance + np.diag(slopes.T @ fit.covariance @ slopes), rtol=1e-3)


def test_the_gradient_with_several_structures_and_a_zero_part(survey):
    model = Model("count ~ x + ar1(t|g) + matern(east, north, nu = 2.5) + (x|g)", survey, "nbinom2", zi="~1")
    values, evaluate = np.array([1, 0.1, -2, 0.5, -0.4, 0.6, 2.0, 0.3, 0.2, 0.1, 5.0]), LaplaceEvaluator(model)
    differences = [(evaluate(values + step)[0] - evaluate(values - step)[0]) / 2e-5 for step in 1e-5 * np.eye(11)]
    np.testing.assert_allclose(evaluate(values)[1], differences, atol=2e-4)


def test_the_default_fit_of_binary_series_is_near_the_exact_optimum():
    rng, shape = np.random.default_rng(1), (150, 8)
    effects = rng.multivariate_normal(np.zeros(8), 4 * 0.8 ** np.abs(np.subtract.outer(*[np.arange(8)] * 2)), shape[0])
    x, (g, t) = rng.normal(size=shape), np.indices(shape)
    y = rng.random(shape) < expit(x + effects)
    table = pd.DataFrame({"y": y.ravel().astype(int), "x": x.ravel(), "g": g.ravel(), "t": t.ravel()})
    model, grid = Model("y ~ x + ar1(t|g)", table, "binomial"), np.linspace(-6, 6, 81)

    def exact(values):
        """A hidden Markov chain on a fine grid."""
        intercept, slope, sd, rho = values
        moves = np.exp(-((grid - rho * grid[:, None]) ** 2) / (2 * (1 - rho**2)))
        chances = np.tile(np.exp(-(grid**2) / 2) / np.exp(-(grid**2) / 2).sum(), (shape[0], 1))
        for time in range(shape[1]):
            eta = intercept + slope * x[:, time, None] + sd * grid
            chances = (chances * expit(np.where(y[:, time, None], eta, -eta))) @ (moves / moves.sum(1, keepdims=True))
        return np.log(chances.sum(axis=1)).sum()

    default, laplace = glmmbench.fit(model), glmmbench.fit(model, "laplace")
    best = minimize(lambda values: -exact(values), default.estimates, bounds=[(None, None)] * 3 + [(0, 0.97)]).x
    assert default.status == "ok"
    assert (
        np.abs((default.estimates - best) / default.se).max()
        < 0.2
        < np.abs((laplace.estimates - best) / default.se).max()
    )


def test_the_default_fit_passes_laplaces_false_optimum_on_short_binary_series():
    """Laplace puts the SD at 46. The exact values are from a hidden Markov chain on 241 points, as above."""
    ohio = TESTS.parent / "cases" / "league" / "ohio" / "ohio.csv"
    fit = glmmbench.fit(Model("resp ~ factor(age) + smoke + ar1(age|id)", ohio, "binomial", reml=False))
    assert fit.loglik == pytest.approx(-794.650, abs=0.05)
    assert fit.estimates == pytest.approx([-3.236, 0.094, -0.052, -0.650, 0.437, 2.587, 0.926], abs=0.03)


def test_a_range_that_reml_does_not_bound_is_held_at_five_extents():
    """A random walk is the limit of a series whose range and variance grow together."""
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"t": np.arange(80.0), "x": rng.normal(size=80)})
    table["y"] = table.x + rng.normal(0.3, 1, 80).cumsum() + rng.normal(0, 0.7, 80)
    fit = glmmbench.fit(Model("y ~ x + ou(t)", table, "gaussian"))
    assert (fit.status, fit.estimates[3]) == ("boundary", 5 * 79)
    assert "five times the extent" in fit.notes[0]
    walk = sm.tsa.UnobservedComponents(table.y, "local level", exog=table.x, mle_regression=False).fit(disp=False)
    assert fit.estimates[1] == pytest.approx(walk.filtered_state[1, -1], abs=0.1 * fit.se[1])
    assert fit.se[1] ** 2 == pytest.approx(walk.filtered_state_cov[1, 1, -1], rel=0.05)


def test_a_series_interval_is_centred_on_the_restricted_optimum_at_any_level():
    fit = glmmbench.fit(wider_model("prussian-ar1"))
    for level in (0.95, 0.8):
        row = fit.confint(terms="rho(ar1(year))", level=level).iloc[0]
        assert np.tanh(np.arctanh([row.lower, row.upper]).mean()) == pytest.approx(fit.restricted_optimum[-1])
        assert row.lower < row.estimate < fit.restricted_optimum[-1]


def test_a_start_from_a_sample_of_many_series_leads_to_the_same_optimum(monkeypatch):
    rng, (site, year) = np.random.default_rng(0), np.indices((400, 10)).reshape(2, -1)
    effects = rng.normal(0, 0.3, (400, 10)).cumsum(axis=1).ravel()
    table = pd.DataFrame({"site": site, "year": year, "y": rng.poisson(np.exp(1 + effects))})
    model = Model("y ~ year + ar1(year|site)", table)
    plain = fit_laplace(model)
    monkeypatch.setattr(thinned, "_ROWS", 400)
    assert len(thinned.thinned(model).cond.random[0].levels) == 400
    assert fit_laplace(model).estimates == pytest.approx(plain.estimates, abs=1e-4)


def field_of(places):
    rng = np.random.default_rng(0)
    x, y = rng.random((2, places))
    table = pd.DataFrame({"x": x, "y": y, "count": rng.poisson(np.exp(1 + np.sin(9 * x) * np.cos(7 * y)))})
    return Model("count ~ x + y + matern(x, y)", table)


@pytest.mark.parametrize("places", [300, 4000])
def test_a_start_from_a_rougher_field_leads_to_the_same_optimum(places, monkeypatch):
    model = field_of(places)
    assert thinned.thinned(model).cond.random[0].structure.approximation == "knots"
    warm = fit_laplace(model)
    monkeypatch.setattr(objective, "thinned", lambda model: None)
    assert (np.abs(fit_laplace(model).estimates - warm.estimates) < 1e-3 * warm.se).all()


def test_a_survey_of_a_field_gives_each_points_own_gradient():
    laplace, x = objective.LaplaceObjective(field_of(100)), np.array([1.0, 0.1, -0.1, 0.7, -1.5])
    points = x + np.vstack([np.random.default_rng(0).normal(0, 1e-4, (5, 5)), np.zeros(5)])
    centre = laplace.evaluate(x, None, 1e-9)
    direct = [laplace.evaluate(point, centre, 1e-9).gradient for point in points]
    np.testing.assert_allclose(laplace.survey(points, centre)[0], direct, atol=1e-7)


def test_a_failed_check_for_time_passes_with_the_term_that_it_advises():
    rng = np.random.default_rng(0)
    effects = rng.multivariate_normal(np.zeros(40), 0.5 * 0.7 ** np.abs(np.subtract.outer(*[np.arange(40)] * 2)), 10)
    site, year = np.indices(effects.shape).reshape(2, -1)
    table = pd.DataFrame(
        {"site": [f"s{each}" for each in site], "year": 1980 + year, "y": rng.poisson(np.exp(2 + effects.ravel()))}
    )
    before, after = (
        glmmbench.fit(Model(f"y ~ (1|site){added}", table, "nbinom2")).check(time="year", site="site")
        for added in ("", " + ar1(year|site)")
    )
    assert not before["residuals-time"].passed
    assert "y ~ (1|site) + ar1(year|site)" in [remedy.formula for remedy in before["residuals-time"].proposed]
    assert after["residuals-time"].passed


def covariance_of(known, labels):
    root = np.linalg.inv(relatives(read_known(known), labels).whitening.toarray())
    return (root @ root.T)[: len(labels), : len(labels)]


def test_a_pedigree_gives_the_textbook_relationships_with_inbreeding():
    """Mrode (2005), table 2.1, in reverse order."""
    rows = [(6, 5, 2), (5, 4, 3), (4, 1, 0), (3, 1, 2)]
    expected = [
        [1, 0.25, 0.625, 0.563],
        [0.25, 1, 0.625, 0.313],
        [0.625, 0.625, 1.125, 0.688],
        [0.563, 0.313, 0.688, 1.125],
    ]
    found = covariance_of(pd.DataFrame(rows, columns=["calf", "sire", "dam"]), list("3456"))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_tree_and_its_matrix_give_one_fit_and_one_prediction(survey, tmp_path):
    tree = "((a:1,b:1):3,(c:2,new_one:2):2);"
    names = ["new one", "c", "b", "a"]
    matrix = pd.DataFrame([[1, 0.5, 0, 0], [0.5, 1, 0, 0], [0, 0, 1, 0.75], [0, 0, 0.75, 1]], names, names)
    matrix.to_csv(tmp_path / "matrix.csv")
    table, new = survey.assign(y=survey.y + (survey.g == "c")), pd.DataFrame({"g": names})
    fits = [
        glmmbench.fit(Model("y ~ (1|gr(g, cov = A))", table, "gaussian", known={"A": known}))
        for known in (tree, matrix, tmp_path / "matrix.csv")
    ]
    for number, fit in enumerate(fits):
        fit.save(tmp_path / f"{number}.glmm")
        pd.testing.assert_frame_equal(
            glmmbench.load(tmp_path / f"{number}.glmm").predict(new), fits[0].predict(new), atol=1e-4
        )
    effects = fits[0].predict(new).estimate - fits[0].estimates[0]
    assert effects[0] == pytest.approx(effects[1] / 2)


@pytest.mark.parametrize(
    ("term", "known", "message"),
    [
        ("ar1(east)", None, "whole steps apart"),
        ("matern(east, north, nu = 1)", None, "0.5, 1.5 or 2.5"),
        ("matern(east, north, knots = 3)", None, "whole number from 20"),
        ("matern(east, north, exact = 1)", None, "TRUE or FALSE"),
        ("matern(east, north, exact = TRUE, knots = 50)", None, "has no knots"),
        ("ou(t, x)", None, r"as in ou\(time\|site\)"),
        ("(1|gr(g, cov = B))", None, "say what this is"),
        ("(1|gr(g, cov = A))", "(a:1,b:1);", "The tree has no 'c'"),
        ("(1|gr(g, cov = A))", "((a,b),c);", "lengths of its branches"),
        ("(1|gr(g, cov = A))", pd.DataFrame(1.0, list("abc"), list("abc")), "not positive definite.*'b'"),
        ("(1|gr(g, cov = A))", pd.DataFrame({"id": list("abcd"), "dam": list("bca0"), "sire": "0"}), "own ancestor"),
    ],
)
def test_nonsense_is_named(survey, term, known, message):
    with pytest.raises(InputError, match=message):
        Model(f"count ~ {term}", survey, known={} if known is None else {"A": known})
