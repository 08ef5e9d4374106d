"""Estimates at a limit are named, and leave the others valid."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import glmmbench
from glmmbench import Model
from glmmbench.engine.laplace.fit import fit_laplace
from glmmbench.engine.optimise import newton

from catalogue import read_data, reference_model


def terms_at_boundary(fit):
    assert fit.status == "boundary"
    return [fit.model.parameters[index].term for index in fit.at_boundary]


@pytest.fixture
def even():
    """Counts that vary less than a Poisson's, equally in every group."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=20)
    y = rng.binomial(6, 0.3 + 0.05 * x)
    return pd.DataFrame({"y": np.tile(y, 8), "x": np.tile(x, 8), "g": np.repeat(np.arange(8), 20)})


@pytest.mark.parametrize(
    ("extra", "options", "terms", "words"),
    [
        ("+ (1|g)", {}, ["sd((Intercept)|g)"], "estimated at 0"),
        ("", {"family": "nbinom2"}, ["theta"], "theta runs to infinity"),
        ("", {"family": "nbinom1"}, ["phi"], "phi runs to 0"),
        ("", {"zi": "~1"}, ["(Intercept)"], "Zero inflation is estimated at 0"),
        ("+ (1|g)", {"zi": "~1", "family": "nbinom2"}, ["(Intercept)", "sd((Intercept)|g)", "theta"], "no overdisp"),
    ],
)
@pytest.mark.parametrize("method", ["laplace", "quadrature"])
def test_a_part_that_is_not_needed_leaves_the_poisson_fit(even, extra, options, terms, words, method):
    import statsmodels.api as sm

    fit = glmmbench.fit(Model(f"y ~ x {extra}", even, **options), method)
    plain = sm.GLM(even.y, sm.add_constant(even.x), sm.families.Poisson()).fit()
    assert terms_at_boundary(fit) == terms
    assert words in " ".join(fit.notes)
    assert fit.loglik == pytest.approx(plain.llf, abs=1e-5)
    np.testing.assert_allclose(fit.estimates[:2], plain.params, atol=1e-5)
    np.testing.assert_allclose(fit.se[:2], plain.bse, rtol=1e-3)


@pytest.mark.parametrize(("level", "named"), [("c", "fc"), ("a", "f = a")])
def test_a_level_with_only_zeros_is_named_and_a_prior_mends_it(even, level, named):
    even["f"] = np.resize(list("abc"), len(even))
    even.loc[even.f == level, "y"] = 0
    fit = glmmbench.fit(Model("y ~ x + f", even))
    assert "x" not in terms_at_boundary(fit)
    assert named in fit.notes[0]
    assert "fixef=normal(0, 3)" in fit.notes[0]
    without = glmmbench.fit(Model("y ~ x + f", even[even.f != level]))
    assert (fit.estimates[1], fit.se[1]) == pytest.approx((without.estimates[1], without.se[1]), rel=1e-3)
    assert glmmbench.fit(Model("y ~ x + f", even, priors={"fixef": "normal(0, 3)"})).status == "ok"


def test_complete_separation(even):
    fit = glmmbench.fit(Model("s ~ x", even.assign(s=even.x > 0.1), family="binomial"))
    assert "x" in terms_at_boundary(fit)
    assert "separated" in fit.notes[0]


def test_prussian_years_without_extra_zeros_are_named():
    fit = glmmbench.fit(reference_model("prussian-prior", priors=None))
    assert any(term.startswith("factor(year)") for term in terms_at_boundary(fit))
    assert "fixef_zi=normal(0, 3)" in " ".join(fit.notes)


def test_a_perfect_correlation():
    rng = np.random.default_rng(3)
    g, x = np.repeat(np.arange(12), 5), np.tile([-2.0, -1, 0, 1, 2], 12)
    y = rng.normal(size=12)[g] * (1 + 0.5 * x) + np.tile([1, -2, 0, 2, -1], 12) * 0.2
    fit = glmmbench.fit(Model("y ~ x + (x|g)", pd.DataFrame({"y": y, "x": x, "g": g}), family="gaussian"))
    assert terms_at_boundary(fit) == ["cor((Intercept),x|g)"]
    assert fit.estimates[4] == pytest.approx(1)


def test_an_estimate_is_held_at_the_limit_of_its_prior():
    fit = glmmbench.fit(reference_model("owls-zip", priors={"ranef": "uniform(0, 0.2)"}))
    assert terms_at_boundary(fit) == ["sd((Intercept)|Nest)"]
    assert fit.estimates[-1] == 0.2


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        ("normal(10, 1)", stats.norm(10, 1)),
        ("t(10, 1, 30)", stats.t(30, 10, 1)),
        ("cauchy(15, 1)", stats.cauchy(15, 1)),
        ("gamma(10, 50)", stats.gamma(50, scale=10 / 50)),
        ("halfnormal(2)", stats.halfnorm(0, 2)),
    ],
)
def test_a_map_adds_the_prior_with_no_jacobian(prior, density):
    days = read_data("quine").Days

    def loglik(sigma):
        return stats.norm.logpdf(days, days.mean(), sigma).sum()

    expected = optimize.minimize_scalar(lambda sigma: -loglik(sigma) - density.logpdf(sigma), bounds=(5, 30)).x
    fit = glmmbench.fit(Model("Days ~ 1", days.to_frame(), family="gaussian", priors={"disp": prior}))
    assert fit.estimates[1] == pytest.approx(expected, abs=1e-4)
    assert fit.loglik == pytest.approx(loglik(expected), abs=1e-3)


@pytest.mark.parametrize("method", ["laplace", "quadrature", "em"])
def test_a_fit_that_runs_out_of_steps_is_not_ok(monkeypatch, method):
    monkeypatch.setattr(newton, "_MOST_STEPS", 0)
    assert glmmbench.fit(reference_model("owls-zip"), method).status == "not_converged"


@pytest.mark.parametrize("far_row", [False, True])
def test_a_slope_on_a_very_skewed_column_is_no_boundary(far_row):
    import statsmodels.api as sm

    rng = np.random.default_rng(1)
    x = np.append(1e7, rng.normal(size=599)) if far_row else np.exp(3 * rng.normal(size=600))
    y = rng.binomial(1, 1 / (1 + np.exp(1 - x)))
    fit = glmmbench.fit(Model("y ~ x", pd.DataFrame({"x": x, "y": y}), family="binomial"))
    expected = sm.Logit(y[x < 40], sm.add_constant(x[x < 40])).fit(disp=False)  # the other rows are sure successes
    assert fit.status == "ok"
    assert fit.estimates == pytest.approx(expected.params, rel=1e-3)
    assert fit.se == pytest.approx(expected.bse, rel=1e-2)


def series_frame(rng):
    return pd.DataFrame({"t": np.tile(np.arange(12), 4), "g": np.repeat(np.arange(4), 12), "x": rng.normal(size=48)})


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(("term", "sign"), [("ar1", 1), ("ar1", -1), ("ou", 1)])
def test_a_series_that_never_changes_is_at_a_limit_and_fits_as_its_groups_do(family, term, sign):
    at_limit = 0
    for rng in map(np.random.default_rng, range(10)):
        frame = series_frame(rng).assign(turn=lambda frame: sign**frame.t)
        mean = 1 + 0.3 * frame.x + 0.7 * rng.normal(size=4)[frame.g] * frame.turn
        frame["y"] = rng.normal(mean, 0.5) if family == "gaussian" else rng.poisson(np.exp(mean))
        grouped = "(1|g)" if sign > 0 else "(0 + turn|g)"
        fit, plain = (fit_laplace(Model(f"y ~ x + {each}", frame, family=family)) for each in (f"{term}(t|g)", grouped))
        assert fit.status in ("ok", "boundary")
        if abs(fit.loglik - plain.loglik) < 1e-4 and plain.status == "ok":
            at_limit += 1
            (name,) = terms_at_boundary(fit)
            assert f"do not bound {name}" in fit.notes[0] and np.isnan(fit.se[3])
            assert np.delete(fit.se, 3) == pytest.approx(plain.se, rel=0.01)
    assert at_limit


@pytest.mark.parametrize("term", ["ar1(t|g)", "ou(t|g)", "matern(t|g, nu = 0.5)"])
def test_a_series_without_noise_has_its_sigma_at_a_limit(term):
    at_limit = 0
    for rng in map(np.random.default_rng, range(6)):
        frame = series_frame(rng).assign(y=rng.normal(size=(4, 12)).cumsum(axis=1).ravel())
        fit = fit_laplace(Model(f"y ~ x + {term}", frame, family="gaussian", reml=True))
        if fit.estimates[-1] < 0.01:
            at_limit += 1
            assert terms_at_boundary(fit) == ["sigma"] and "sigma runs to 0" in fit.notes[0] and np.isnan(fit.se[-1])
    assert at_limit


def test_a_series_whose_sd_vanishes_is_tried_again_at_a_moderate_correlation():
    rng = np.random.default_rng(40)
    rng.random(96)
    frame = series_frame(rng)
    rng.normal(size=56)
    frame["y"] = rng.poisson(np.exp(1 + 0.3 * frame.x))
    fit, independent = (fit_laplace(Model(f"y ~ x + {term}", frame)) for term in ("ar1(t|g)", "(1|g:t)"))
    assert fit.status == "ok" and fit.loglik > independent.loglik
