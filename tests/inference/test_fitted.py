"""Intervals, predictions and simulation. Expected values are from glmmTMB 1.1.14, lme4 2.0 and R's glm."""

import numpy as np
import pandas as pd
import pytest

import glmmbench
from glmmbench import InputError, Model

from catalogue import read_data, reference_model
from random_models import random_model

NEST = "sd((Intercept)|Nest)"


def fitted(name, method=None, **changes):
    return glmmbench.fit(reference_model(name, **changes).replace(reml=False), method)


def ends(table):
    return table[["lower", "upper"]].to_numpy()


@pytest.mark.parametrize(
    ("name", "term", "expected"),
    [
        ("owls-zip", "(Intercept)", [(0.6910436, 1.0159919), (-1.2450493, -0.8758151)]),
        ("owls-zip", NEST, [(0.2597549, 0.5212044), (0.2597549**2, 0.5212044**2)]),
        ("gopher", "sd((Intercept)|Site)", [(0, 0.4879186), (0, 0.4879186**2)]),
        ("gopher", "prev", [(0.01214943, 0.02969116)]),
        ("sleepstudy", "cor((Intercept),Days|Subject)", [(-0.4815007, 0.684986)]),
        ("sleepstudy", "sigma", [(22.898266, 28.857997)]),
        ("quine-quasipoisson", "EthN", [(-0.8352714, -0.2384141)]),
    ],
)
def test_profile_intervals(name, term, expected):
    np.testing.assert_allclose(ends(fitted(name).confint("profile", term)), expected, rtol=1e-3)


def test_a_profile_includes_the_priors():
    """With a known variance and a normal prior, the posterior of a mean is normal."""
    table = read_data("sleepstudy")
    priors = {"fixef": "normal(250, 2)", "disp": "normal(50, 0.001)"}
    fit = glmmbench.fit(Model("Reaction ~ 1", table, family="gaussian", priors=priors))
    precision = len(table) / 50**2 + 1 / 4
    mean = (table.Reaction.sum() / 50**2 + 250 / 4) / precision
    expected = mean + np.array([[-1.959964, 1.959964]]) / np.sqrt(precision)
    np.testing.assert_allclose(ends(fit.confint("profile", "(Intercept)")), expected, atol=0.005)
    assert ends(fitted("gopher-prior").confint("profile", "sd((Intercept)|Site)"))[0, 0] > 0


def test_a_profile_is_open_where_the_data_set_no_bound():
    lower, upper = ends(fitted("gopher", family="nbinom2").confint("profile", "theta"))[0]
    assert 0.5 < lower < 50
    assert upper == np.inf
    lower, upper = ends(fitted("gopher", zi="~1").confint("profile", "(Intercept)"))[1]
    assert lower == -np.inf
    assert -5 < upper < 0


def test_a_profile_comes_back_from_an_infinite_estimate():
    """With only zeros in n rows, twice the log-likelihood lost is 2 n exp(b)."""
    table = pd.DataFrame({"y": [0] * 20 + [3, 1] * 10, "f": ["a"] * 20 + ["b"] * 20, "x": np.linspace(-1, 1, 40)})
    found = glmmbench.fit(Model("y ~ 0 + f", table)).confint("profile", "fa")
    np.testing.assert_allclose(ends(found), [[-np.inf, np.log(3.841459 / 40)]], rtol=1e-4)
    lower, upper = ends(glmmbench.fit(Model("f ~ x", table, family="binomial")).confint("profile", "x"))[0]
    assert 0 < lower < upper == np.inf


@pytest.mark.parametrize("seed", [0, 14, 16, 42, 52, 56, 62, 116, 148])
def test_profiles_end_on_awkward_models(seed):
    table = glmmbench.fit(random_model(seed)).confint("profile")
    assert ((table.lower <= table.estimate) & (table.estimate <= table.upper)).all()


def test_the_bootstrap_repeats_and_is_near_wald_where_data_are_many():
    fit = fitted("quine-poisson")
    table = fit.confint("bootstrap", replicates=400, seed=2)
    assert table.attrs["failed"] == 0
    assert np.abs((ends(table) - ends(fit.confint())) / fit.se[:, None]).max() < 0.45
    assert fit.confint("bootstrap", replicates=40).equals(fit.confint("bootstrap", replicates=40))


@pytest.mark.parametrize(
    ("scale", "effects", "estimates", "errors"),
    [
        ("link", True, [2.122618, 2.217984, 2.014735, 2.607397], [0.08653301, 0.08615668, 0.09853405, 0.36854323]),
        ("response", True, [6.199736, 6.820089, 5.565701, 10.067225], [0.5568732, 0.6098522, 0.5629343, 3.7180246]),
        ("response", False, [10.067225, 5.871, 6.730949, 10.067225], [0.8446182, 0.4951771, 0.7789076, 0.8446182]),
    ],
)
@pytest.mark.filterwarnings("ignore:The group is new")
def test_predictions_for_new_rows_and_a_new_group(scale, effects, estimates, errors):
    rows = read_data("owls").iloc[[0, 299, 598, 0]].reset_index(drop=True)
    rows.loc[3, "Nest"] = "new"
    fit = fitted("owls-zip")
    found = fit.predict(rows.drop(columns="SiblingNegotiation"), scale, random_effects=effects)
    np.testing.assert_allclose(found.estimate, estimates, rtol=1e-4)
    np.testing.assert_allclose(found.se, errors, rtol=1e-3)
    np.testing.assert_allclose(fit.predict(scale=scale, random_effects=effects).loc[[0, 299, 598]], found[:3], 1e-6)


def test_predictions_with_crossed_effects():
    found = fitted("verbagg").predict(read_data("verbagg").iloc[[0, 4999]], "link")
    np.testing.assert_allclose(found.estimate, [0.7616771, 3.304815], atol=2e-3)
    np.testing.assert_allclose(found.se, [0.4569911, 0.6025646], rtol=1e-3)


@pytest.mark.filterwarnings("ignore:The group is new")
def test_a_sampler_predicts_as_the_likelihood_does_where_data_are_many():
    rows = read_data("owls").iloc[[0, 299, 0]].assign(Nest=lambda table: [*table.Nest[:2], "new"])
    by_draws, by_delta = (fitted("owls-zip", method).predict(rows, "link") for method in ("mcmc", "laplace"))
    assert (np.abs(by_draws.estimate - by_delta.estimate) < 0.2 * by_delta.se).all()
    np.testing.assert_allclose(by_draws.se, by_delta.se, rtol=0.25)


@pytest.mark.parametrize("name", ["owls-zinb1", "salamanders-hurdle", "cbpp", "sleepstudy"])
def test_simulated_responses_have_the_predicted_mean(name):
    fit = fitted(name)
    simulated = fit.simulate(300, seed=1, new_groups=False)
    error = simulated.mean(axis=1) - fit.predict().estimate * fit.model.trials
    assert abs(error.sum()) < 4 * np.sqrt(simulated.var(axis=1).sum() / 300)
    assert fit.simulate(seed=1).equals(fit.simulate(seed=1))


def test_conditional_modes_and_sds_are_lme4s():
    first = fitted("sleepstudy").random_effects.query("level == '308'")
    np.testing.assert_allclose(first.estimate, [2.815789, 9.075507], atol=1e-3)
    np.testing.assert_allclose(first.sd, [11.872864, 2.271065], rtol=1e-3)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda fit: fit.confint("profil"), "Did you mean 'profile'"),
        (lambda fit: fit.confint(terms="Eth"), "Did you mean 'EthN'"),
        (lambda fit: fit.predict(scale="zero"), "no zero part"),
        (lambda fit: fit.predict(read_data("quine").drop(columns="Age")), "Age"),
        (lambda fit: fit.simulate(), "nbinom1"),
        (lambda fit: glmmbench.fit(fit.model, "em").predict(), "unsupported"),
    ],
)
def test_misuse_is_named(use, message):
    with pytest.raises(InputError, match=message):
        use(fitted("quine-quasipoisson"))


def test_a_notebook_shows_names_as_text():
    table = read_data("quine").replace({"Sex": {"M": "m<b>"}})
    fit = glmmbench.fit(Model("Days ~ Sex", table))
    assert "m&lt;b&gt;" in fit._repr_html_()
    assert "<b>" not in fit._repr_html_()
    assert "Sexm<b>" in repr(fit)
