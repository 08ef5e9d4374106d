"""The default method, against likelihoods that are integrated here on plain grids."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logsumexp

import glmmbench
from glmmbench import Model
from glmmbench.engine.auto import fit_auto, on_one_objective

from catalogue import TESTS, reference_model
from random_models import random_model

FAULTS = TESTS / "data" / "faults"


def grid(points):
    z = np.linspace(-6, 6, points)
    return z, -(z**2) / 2 - logsumexp(-(z**2) / 2)


def binary_pairs(seed, groups=300, sd=2.0, intercept=-1.0, sites=1, site_sd=0.0):
    rng = np.random.default_rng(seed)
    g = np.arange(groups).repeat(2)
    h, x = g * sites // groups, np.tile([0.0, 1.0], groups)
    eta = intercept + x + rng.normal(0, sd, groups)[g] + rng.normal(0, site_sd, sites)[h]
    return pd.DataFrame({"y": (rng.random(len(g)) < expit(eta)).astype(int), "x": x, "g": g, "h": h})


def pair_logs(table, intercept, slope, sd, points):
    """Each pair's log integral, for every value of `intercept`."""
    z, log_weights = grid(points)
    patterns, of_pair = np.unique(2 * table.y.to_numpy().reshape(-1, 2) - 1, axis=0, return_inverse=True)
    eta = np.add.outer(intercept, sd * z)
    logs = [logsumexp(log_expit(a * eta) + log_expit(b * (eta + slope)) + log_weights, axis=-1) for a, b in patterns]
    return np.array(logs)[of_pair.ravel()]


def assert_near_optimum(fit, minus_loglik, errors=0.2):
    best = minimize(minus_loglik, fit.estimates, method="Nelder-Mead", options={"xatol": 1e-3, "fatol": 1e-5})
    assert fit.status == "ok"
    np.testing.assert_array_less(np.abs(fit.estimates - best.x) / fit.se, errors)


def test_binary_pairs_get_the_exact_answer_and_laplace_stays_laplace():
    model = Model("y ~ x + (1|g)", FAULTS / "pairs.csv", family="binomial")
    fit = glmmbench.fit(model)
    assert fit.status == "ok"
    assert fit.estimates == pytest.approx([-3.067, 0.880, 2.082], abs=1e-3)  # lme4, nAGQ = 25
    assert "quadrature over (1|g)" in fit.notes[-1]
    assert glmmbench.fit(model, "laplace").estimates == pytest.approx([-8.10, 1.90, 7.70], abs=5e-3)  # lme4


def test_laplace_is_kept_where_it_is_close_and_the_fit_says_so():
    model = reference_model("owls-zip")
    fit = glmmbench.fit(model)
    np.testing.assert_array_equal(fit.estimates, glmmbench.fit(model, "laplace").estimates)
    assert "Laplace's approximation" in fit.notes[-1]


@pytest.mark.parametrize("name", ["owls-zinb1", "owls-zi-nest", "cbpp", "epilepsy"])
def test_the_gauge_measures_the_distance_to_quadrature(name):
    model = reference_model(name)
    fit, exact = glmmbench.fit(model), glmmbench.fit(model, "quadrature")
    apart = fit.estimates - exact.estimates
    assert fit.laplace_error == pytest.approx(np.sqrt(apart @ np.linalg.solve(exact.covariance, apart)), rel=0.25)


@pytest.mark.parametrize(("sites", "sd", "site_sd"), [(15, 2.0, 1.5), (150, 1.0, 1.0), (150, 2.0, 2.0)])
def test_pairs_within_sites(sites, sd, site_sd):
    table = binary_pairs(1, sd=sd, sites=sites, site_sd=site_sd)
    z, log_weights = grid(61)

    def minus_loglik(values):
        by_pair = pair_logs(table, values[0] + values[3] * z, values[1], values[2], 61)
        return -logsumexp(by_pair.reshape(sites, -1, len(z)).sum(axis=1) + log_weights, axis=1).sum()

    assert_near_optimum(glmmbench.fit(Model("y ~ x + (1|g) + (1|h)", table, family="binomial")), minus_loglik)


def crossed_blocks(blocks, size, sd):
    """Separate blocks in which each of `size` females meets each of `size` males."""
    rng = np.random.default_rng(blocks + size)
    eta = -1 + rng.normal(0, sd, (blocks, size, 1)) + rng.normal(0, sd, (blocks, 1, size))
    y, (block, female, male) = (rng.random(eta.shape) < expit(eta)).astype(int), np.indices(eta.shape)
    table = pd.DataFrame({"y": y.ravel(), "f": (block * size + female).ravel(), "m": (block * size + male).ravel()})
    return y, glmmbench.fit(Model("y ~ 1 + (1|f) + (1|m)", table, family="binomial"))


def test_crossed_factors_whose_groups_are_both_small():
    y, fit = crossed_blocks(150, 2, 1.0)
    z, log_weights = grid(25)
    males = np.indices((len(z),) * 2).reshape(2, -1)
    patterns, of_female = np.unique(y.reshape(-1, 2), axis=0, return_inverse=True)

    def minus_loglik(values):
        eta = values[0] + values[1] * z[:, None, None] + values[2] * z[males]
        logs = np.einsum("pm,fmn->pfn", patterns, eta) + log_expit(-eta).sum(axis=1)
        by_female = logsumexp(logs + log_weights[:, None], axis=1)[of_female.ravel()]
        return -logsumexp(by_female.reshape(len(y), 2, -1).sum(axis=1) + log_weights[males].sum(axis=0), axis=1).sum()

    assert_near_optimum(fit, minus_loglik)


def test_a_fit_that_cannot_keep_the_promise_is_not_ok():
    fit = crossed_blocks(150, 2, 2.0)[1]  # 0.3 standard errors off
    assert fit.status == "not_converged"
    assert "mcmc" in fit.notes[0]


@pytest.mark.parametrize("method", ["auto", "quadrature"])
@pytest.mark.parametrize(("seed", "sd"), [*((seed, 4.0) for seed in range(5)), (0, 10.0)])
def test_quadrature_settles_at_large_sds(method, seed, sd):
    table = binary_pairs(seed, sd=sd, intercept=-3.0)
    fit = glmmbench.fit(Model("y ~ x + (1|g)", table, family="binomial"), method)
    assert_near_optimum(fit, lambda values: -pair_logs(table, *values, 1201).sum(), 0.03)


def test_a_profile_of_an_integrated_fit_ends_where_the_exact_likelihood_has_fallen():
    table = binary_pairs(2, sd=3.0)
    fit = glmmbench.fit(Model("y ~ x + (1|g)", table, family="binomial"))
    for sd in fit.confint("profile", "sd((Intercept)|g)").loc[0, ["lower", "upper"]]:
        rest = minimize(lambda values, sd=sd: -pair_logs(table, *values, sd, 601).sum(), fit.estimates[:2])
        assert rest.fun + fit.loglik == pytest.approx(1.9207, abs=0.01)


def test_a_profile_goes_on_past_a_spike_of_the_approximation():
    model = random_model(23)
    assert np.isnan(glmmbench.fit(model, "laplace").confint("profile", "sd(x|g)").upper[0])
    exact = glmmbench.fit(model, "quadrature").confint("profile", "sd(x|g)").upper[0]
    assert glmmbench.fit(model).confint("profile", "sd(x|g)").upper[0] == pytest.approx(exact, rel=0.01)


def test_a_quasi_fit_by_another_method_has_a_profile():
    model = reference_model("quine-quasipoisson")
    theirs, ours = (glmmbench.fit(model, method).confint("profile") for method in ("glum", "auto"))
    np.testing.assert_allclose(theirs.lower, ours.lower, atol=1e-3)


def test_rival_models_share_one_objective():
    fits = [fit_auto(reference_model(name)) for name in ("owls-zip", "owls-lognormal")]
    assert [fit.objective for fit in fits] == ["laplace", "quadrature"]
    assert on_one_objective(fits)[0].loglik == pytest.approx(-1999.801, abs=2e-3)  # exact, where Laplace has -1999.817


SEPARATED = 33
"""No coefficient of its counts is finite, and rounding decides whether the search along that plain ever ends."""


@pytest.mark.parametrize("seed", range(0, 120, 3))
def test_random_models_lie_within_the_promise_of_quadrature(seed):
    model = random_model(seed)
    if model.family.is_linear:  # whose default estimates are REML's
        model = model.replace(reml=False)
    exact = glmmbench.fit(model, "quadrature") if sum(len(b.term.columns) for b in model.layout.blocks) < 3 else None
    fit = glmmbench.fit(model)
    assert fit.status in (("boundary", "not_converged") if seed == SEPARATED else ("ok", "boundary"))
    if exact and exact.status in ("ok", "boundary"):
        assert np.nanmax(np.abs(fit.estimates - exact.estimates) / exact.se, initial=0) < 0.2


@pytest.mark.slow
def test_intervals_cover_on_binary_pairs():
    truth, covered = np.array([-3.0, 1.0, 2.0]), []
    for seed in range(2000):
        rows = glmmbench.fit(Model("y ~ x + (1|g)", binary_pairs(seed, intercept=-3.0), family="binomial")).coefficients
        covered.append((rows.lower < truth) & (truth < rows.upper))
    shares = np.mean(covered, axis=0)
    assert ((shares > 0.93) & (shares < 0.97)).all(), shares
