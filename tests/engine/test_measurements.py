"""Amounts and shares: their ranges, their limits, their means and which of them AIC may rank."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import glmmbench
from glmmbench import InputError, Model
from glmmbench.engine.laplace.fit import LaplaceEvaluator
from glmmbench.inference.terms.nesting import comparable
from glmmbench.model.families import get_family


@pytest.fixture(scope="module")
def plots():
    rng = np.random.default_rng(3)
    x, site, place = rng.normal(size=240), np.arange(240) % 12, rng.random(240)
    eta = 0.5 * x + rng.normal(0, 0.6, 12)[site]
    mean, share = np.exp(eta), rng.beta(5 * expit(eta), 5 * expit(-eta))
    patchy = np.where(place < expit(-1 - eta), 0, share)
    return pd.DataFrame(
        {
            "x": x,
            "site": site,
            "mass": rng.lognormal(eta, 0.8),
            "catch": rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),
            "count": rng.poisson(mean),
            "share": share,
            "patchy": patchy,
            "cover": np.where(place > expit(1 - eta), 1, patchy),
        }
    )


def fitted(plots, response, family, method="laplace", **others):
    return glmmbench.fit(Model(f"{response} ~ x + (1|site)", plots, family=family, **others), method)


@pytest.mark.parametrize(
    ("response", "family", "message"),
    [
        ("catch", "gamma", "0 in rows .* hurdle .* tweedie"),
        ("patchy", "beta", "0 in rows .* hurdle .* ordbeta"),
        ("I(1 - patchy)", "beta", "1 in rows .* ordbeta"),
        ("I(100 * cover)", "ordbeta", "above 1 in rows .* percentage"),
        ("log(mass)", "lognormal", "negative in rows .* gaussian"),
        ("mass", "poisson", "fractional in rows .* gamma"),
        ("catch", "nbinom2", "fractional in rows .* tweedie"),
        ("share", "binomial", "0 or 1 .* family beta"),
        ("round(cover)", "ordbeta", "Use binomial"),
        ("I(0 * catch)", "tweedie", "0 in every row"),
        ("mass", "Gamma", "inverse link"),
        ("cover", "ordbeta(link='probit')", "only the logit"),
    ],
)
def test_a_response_out_of_range_is_sent_to_its_family(plots, response, family, message):
    with pytest.raises(InputError, match=message):
        Model(f"{response} ~ x", plots, family=family)


def test_the_spellings_of_r_work():
    assert get_family('Gamma(link = "log")') is get_family("gamma")
    assert get_family("beta_family()") is get_family("beta")
    assert get_family("Gamma", "inverse").link == "inverse"


@pytest.mark.parametrize(
    ("response", "first", "second", "expected"),
    [
        ("mass", "gamma", "gaussian", True),
        ("catch", "tweedie", "gamma hurdle", True),
        ("catch", "tweedie", "gaussian", False),
        ("count", "tweedie", "poisson", False),
        ("count", "gaussian(link='log')", "poisson", False),
        ("patchy", "ordbeta", "beta hurdle", True),
        ("cover", "ordbeta", "tweedie", False),
    ],
)
def test_aic_needs_probabilities_in_the_same_rows(plots, response, first, second, expected):
    named = (name.partition(" ") for name in (first, second))
    models = [Model(f"{response} ~ x", plots, family=name, zi="~1" if hurdle else None) for name, _, hurdle in named]
    assert comparable(*models) is expected


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize(("response", "family"), [("mass", "gamma"), ("mass", "lognormal"), ("catch", "tweedie")])
def test_units_move_only_the_intercept_and_the_dispersion(plots, response, family, unit):
    plain, scaled = fitted(plots, response, family), fitted(plots, f"I({response} * {unit})", family)
    assert scaled.status == "ok"
    assert scaled.loglik == pytest.approx(plain.loglik - np.count_nonzero(plots[response]) * np.log(unit), abs=1e-6)
    np.testing.assert_allclose(scaled.estimates[:3] - [np.log(unit), 0, 0], plain.estimates[:3], atol=1e-4)


@pytest.mark.parametrize(
    ("response", "family", "limit", "note"),
    [("mass", "tweedie", "gamma", "power runs to 2"), ("share", "ordbeta", "beta", "no row is 0")],
)
def test_a_shape_at_its_limit_gives_the_simpler_family(plots, response, family, limit, note):
    wide, simple = fitted(plots, response, family), fitted(plots, response, limit)
    assert wide.status == "boundary"
    assert note in wide.notes[0]
    assert wide.loglik == pytest.approx(simple.loglik, abs=1e-6)
    np.testing.assert_allclose(wide.predict(plots[:5]), simple.predict(plots[:5]), rtol=1e-3)


def test_tweedie_on_counts_says_why_it_fails(plots):
    fit = fitted(plots[:60], "count", "tweedie", "auto")
    assert fit.status == "not_converged"
    assert any("nbinom1" in note for note in fit.notes)


def test_the_mean_of_ordbeta_holds_its_zeros_and_ones(plots):
    fit = glmmbench.fit(Model("cover ~ x", plots, family="ordbeta"), "laplace")

    def mean(values):
        eta = values[0] + 1.5 * values[1]
        above_zero, one = expit(eta - logit(values[3:]))
        return one + (above_zero - one) * expit(eta)

    slopes = np.array([mean(fit.estimates + h) - mean(fit.estimates - h) for h in 1e-6 * np.eye(5)]) / 2e-6
    expected = mean(fit.estimates), np.sqrt(slopes @ fit.covariance @ slopes)
    for table in (fit.predict(pd.DataFrame({"x": [1.5]})), fit.means("x", at={"x": 1.5}).table):
        np.testing.assert_allclose([table.estimate.item(), table.se.item()], expected, rtol=1e-5)


def test_lognormal_effects_far_above_the_mean_find_their_true_modes():
    effects, site = np.array([-1.0, -0.3, 0.0, 0.4, 2.0, 2.5]), np.arange(72) % 6

    def given(effect):
        ratio = 1 + (0.15 / np.exp(effect)) ** 2
        return stats.lognorm(np.sqrt(np.log(ratio)), scale=np.exp(effect) / np.sqrt(ratio))

    y = given(effects[site]).rvs(random_state=1)
    expected = 0.0
    for k, effect in enumerate(effects):
        near = effect + np.linspace(-1, 1, 4001) * 0.6 / np.exp(effect)
        joint = given(near).logpdf(y[site == k, None]).sum(axis=0) + stats.norm.logpdf(near, 0, 1.2)
        top = joint.argmax()  # Laplace's approximation, from a grid
        curvature = -np.diff(joint[top - 1 : top + 2], 2).item() / (near[1] - near[0]) ** 2
        expected += joint[top] + np.log(2 * np.pi / curvature) / 2
    model = Model("y ~ (1|site)", pd.DataFrame({"y": y, "site": site}), family="lognormal")
    assert LaplaceEvaluator(model)(np.array([0, 1.2, 0.15]))[0] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("response", "family"), [("I(catch * 1e-9)", "tweedie"), ("I(catch * 1e9)", "tweedie"), ("cover", "ordbeta")]
)
def test_default_priors_leave_the_shapes_to_the_data(plots, response, family):
    best, drawn = fitted(plots, response, family), fitted(plots, response, family, "mcmc")
    assert drawn.status == "ok"
    np.testing.assert_array_less(np.abs(drawn.estimates - best.estimates)[4:] / best.se[4:], 0.3)


@pytest.mark.parametrize("empty", [0, 1])
def test_a_level_that_never_passes_the_hurdle_has_no_error(plots, empty):
    frame = plots.assign(kind=plots.site % 3, y=plots.catch * (plots.site % 3 != empty))
    fit = glmmbench.fit(Model("y ~ factor(kind)", frame, family="gamma", zi="~1"))
    assert fit.status == "boundary"
    assert fit.predict(frame[:3], "conditional").se.isna().tolist() == [kind == empty for kind in range(3)]
