"""Posteriors under other links, weights and dispersion formulas, against importance sampling with SciPy's densities."""

import numpy as np
import pandas as pd
import pytest
from engine.test_wider import FITTED, wider_model
from scipy import stats
from scipy.special import logsumexp, roots_hermitenorm

import glmmbench
from glmmbench import InputError, Model
from glmmbench.engine.laplace.fit import fit_laplace

GROUPS, EACH = 8, 5
rng = np.random.default_rng(2)
X, W = rng.normal(size=(GROUPS, EACH)), rng.uniform(0.5, 2.5, (GROUPS, EACH))
Y = np.minimum(rng.poisson(rng.gamma(6, np.exp(1.5 + 0.3 * X + rng.normal(0, 0.2, (GROUPS, 1))) / 6)), 19)
TABLE = pd.DataFrame({"y": Y.ravel(), "x": X.ravel(), "w": W.ravel(), "g": np.repeat(range(GROUPS), EACH)})


def nbinom(mean, theta):
    return stats.nbinom.logpmf(Y, theta, theta / (theta + mean))


MODELS = {
    "probit": ({"family": "binomial", "link": "probit"}, lambda eta: stats.binom.logpmf(Y, 20, stats.norm.cdf(eta))),
    "weights": ({"weights": "w"}, lambda eta: W * stats.poisson.logpmf(Y, np.exp(eta))),
    "disp": ({"family": "nbinom2", "disp": "~x"}, lambda eta, a, b: nbinom(np.exp(eta), np.exp(a + b * X))),
    "precisions": (
        {"family": "gaussian", "link": "log", "weights": "w", "disp": "~x"},
        lambda eta, a, b: stats.norm.logpdf(Y, np.exp(eta), np.exp(a + b * X) / np.sqrt(W)),
    ),
}


@pytest.mark.parametrize(("name", "method"), [*((name, "mcmc") for name in MODELS), ("precisions", "metropolis")])
def test_the_posterior_is_scipys(name, method):
    arguments, density = MODELS[name]
    priors = {"ranef": "gamma(0.2, 8)"} | ({"fixef_disp": "normal(1, 1)"} if "disp" in arguments else {})
    response = "cbind(y, 20 - y)" if name == "probit" else "y"
    model = Model(f"{response} ~ x + (1|g)", TABLE, sampling_priors=priors | {"fixef": "normal(0, 2)"}, **arguments)
    fit = glmmbench.fit(model, f"{method}:ess=3000")
    assert fit.status == "ok"
    draws = fit.draws.parameters.reshape(-1, len(model.parameters))

    proposal = stats.multivariate_t(draws.mean(axis=0), 1.3 * np.cov(draws.T), df=8, seed=1)
    points = proposal.rvs(3000)
    points = points[points[:, 2] > 0]
    nodes, weights = roots_hermitenorm(15)
    a, b, sd, *last = points.T[:, :, None, None, None]
    by_group = density(a + b * X + sd * nodes[:, None, None], *last).sum(axis=-1)
    logs = logsumexp(by_group, axis=1, b=weights[:, None]).sum(axis=1) - proposal.logpdf(points)
    logs += stats.norm.logpdf(points[:, :2], 0, 2).sum(axis=1) + stats.norm.logpdf(points[:, 3:], 1, 1).sum(axis=1)
    shares = np.exp(logs - logs.max()) * stats.gamma.pdf(points[:, 2], 8, scale=0.2 / 8)
    mean = np.average(points, axis=0, weights=shares)
    spread = np.sqrt(np.average((points - mean) ** 2, axis=0, weights=shares))
    np.testing.assert_array_less(np.abs(draws.mean(axis=0) - mean) / spread, 0.1)
    np.testing.assert_allclose(draws.std(axis=0), spread, rtol=0.08)


def assert_priors_yield(model):
    """The posterior mode under the default priors lies beside the maximum likelihood."""
    held = fit_laplace(model.replace(priors=model.sampling_priors))
    plain = fit_laplace(model)
    assert {index for prior in model.sampling_priors for index in prior.parameters} == set(range(len(plain.se)))
    assert np.nanmax(np.abs(held.estimates - plain.estimates) / plain.se) < 0.25


@pytest.mark.parametrize("name", [name for name in FITTED if not name.startswith("salamanders")])
def test_default_priors_leave_real_data_alone(name):
    assert_priors_yield(wider_model(name))


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("link", ["identity", "log", "sqrt", "inverse"])
def test_default_priors_follow_any_units(link, unit):
    rng = np.random.default_rng(1)
    treated = np.arange(60) % 2
    y = unit * rng.normal(1 + 30 * treated, 0.1 + 5 * treated)
    table = pd.DataFrame({"y": y, "treated": treated + 2000, "w": unit * rng.uniform(1, 2, 60)})
    assert_priors_yield(Model("y ~ treated", table, "gaussian", link=link, disp="~treated", weights="w"))


def test_a_prior_on_the_dispersions_coefficients():
    model = Model("y ~ x", TABLE, "nbinom2", disp="~x", priors={"fixef_disp[x]": "normal(-0.5, 0.001)"})
    assert model.describe_priors() == ["dispersion: x ~ normal(-0.5, 0.001)"]
    assert glmmbench.fit(model).estimates[-1] == pytest.approx(-0.5, abs=1e-3)
    with pytest.raises(InputError, match="needs a dispersion formula"):
        Model("y ~ x", TABLE, "nbinom2", priors={"fixef_disp": "normal(0, 1)"})
