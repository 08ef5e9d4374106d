"""Default priors against the likelihood, on awkward data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from glmmbench import Model, fit

FAULTS = Path(__file__).parents[1] / "data/faults"
ROWS = 600
_rng = np.random.default_rng(1)
G = np.arange(ROWS) % 30
Z, U = _rng.normal(size=ROWS), _rng.normal(size=30)[G]
SKEWED, YEAR = np.exp(2 * _rng.normal(size=ROWS)), 2000 + np.arange(ROWS) // 30
CLUSTERS = np.where(G < 8, Z, 1000 + 300 * Z)


def successes(eta, trials=1):
    return _rng.binomial(trials, expit(eta), ROWS)


def counts(eta, theta=1e12):
    return _rng.poisson(np.exp(eta) * _rng.gamma(theta, 1 / theta, ROWS))


def model_of(formula, x, y, *family_and_zero_part):
    return Model(formula, pd.DataFrame({"x": x, "y": y, "g": G}), *family_and_zero_part)


AWKWARD = {
    "skewed": ("y ~ x", SKEWED, successes(SKEWED - 2), "binomial"),
    "two clusters": ("y ~ x", CLUSTERS, successes(CLUSTERS), "binomial"),
    "steep": ("y ~ x", Z, successes(15 * Z), "binomial"),
    "steep in raw years": ("y ~ x", YEAR, counts(1 + (YEAR - 2010) / 2), "poisson"),
    "rare events": ("cbind(y, 1e9 - y) ~ x", Z, successes(Z / 2 - 18, 10**9), "binomial"),
    "offset": ("y ~ offset(log(x))", SKEWED * 1e-12, counts(1 + np.log(SKEWED)), "poisson"),
    "large SD": ("y ~ (1|g)", Z, counts(8 + 5 * U), "poisson"),
    "skewed random slope": ("y ~ x + (0 + x|g)", SKEWED, counts(3 - SKEWED * (1 + U / 4)), "poisson"),
    "level in the groups": ("y ~ 0 + (1|g)", Z, 1000 + U + Z, "gaussian"),
    "large theta": ("y ~ (1|g)", Z, counts(7 + U, 500), "nbinom2"),
    "large phi": ("y ~ 1", Z, counts(9, 10), "nbinom1"),
    "skewed zero part": ("y ~ 1", SKEWED, counts(1) * successes(2 * SKEWED - 1), "poisson", "~ x"),
    "skewed with zeros": ("y ~ x", SKEWED, counts(3 - SKEWED) * successes(1), "poisson", "~ 1"),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_default_priors_leave_the_optimum_where_it_is(name):
    model = model_of(*AWKWARD[name])
    plain, with_priors = fit(model, "laplace"), fit(model.replace(priors=model.sampling_priors), "laplace")
    assert plain.status == with_priors.status == "ok"
    assert np.abs((with_priors.estimates - plain.estimates) / plain.se).max() < 0.2
    assert with_priors.se == pytest.approx(plain.se, rel=0.1)


@pytest.mark.parametrize(
    ("file", "family", "slope", "error"),  # R's glm
    [("dose.csv", "binomial", 0.9237, 0.3290), ("distance.csv", "poisson", -0.009321, 0.000772)],
)
def test_the_posterior_is_near_the_likelihood(file, family, slope, error):
    found = fit(Model("y ~ x", FAULTS / file, family), "mcmc", seed=1)
    assert found.status == "ok"
    assert found.estimates[1] == pytest.approx(slope, abs=error / 3)
    assert found.se[1] == pytest.approx(error, rel=0.15)


def test_one_wild_value_does_not_set_the_scale():
    x = np.where(np.arange(ROWS) == 0, 1e7, Z)
    y = np.where(x > 10, 1, successes(Z))
    without = fit(model_of("y ~ x", x, y, "binomial").subset(x < 10), "laplace")
    found = fit(model_of("y ~ x", x, y, "binomial"), "mcmc", seed=1)
    assert found.status == "ok"
    assert found.estimates[1] == pytest.approx(without.estimates[1], abs=without.se[1] / 4)


@pytest.mark.parametrize(
    ("x", "y", "family"),
    [
        (Z, Z > 0, "binomial"),
        (G < 10, successes(Z) * (G >= 10), "binomial"),
        (G < 10, counts(Z) * (G >= 10), "poisson"),
    ],
)
def test_separation_does_not_widen_the_priors(x, y, family):
    intercept, slope = model_of("y ~ x", 1.0 * x, 1 * y, family).sampling_priors
    assert slope.arguments[1] == pytest.approx(2.5 / np.std(x), rel=0.02)
    assert intercept.arguments[1] < 11
