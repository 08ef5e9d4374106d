"""Linear mixed models from cross-products, against the general engine, lme4 and the normal density itself.

lme4_gaussian.json holds what lme4 2.0-6 made of `random_mixed_model(seed)` where it converged: the sum of the
response, the log-likelihood, and the coefficients with their errors.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from random_mixed_models import random_mixed_model, random_series_model
from scipy.stats import multivariate_normal

import glmmbench
from glmmbench import Model
from glmmbench.model.cases.case import load_case
from glmmbench.model.structures.ar1 import Ar1

from catalogue import TESTS, read_data

LME4 = json.loads((Path(__file__).parent / "lme4_gaussian.json").read_text())
SLOPES = "Reaction ~ Days + (Days|Subject)"


def fitted(model, method="laplace"):
    fit = glmmbench.fit(model, method)
    assert fit.details["solver"] == "gaussian", model
    return fit


def assert_same(fit, other):
    """The errors of variances are differenced, in the general engine to about a hundredth."""
    assert (fit.status, fit.at_boundary, fit.notes) == (other.status, other.at_boundary, other.notes)
    assert fit.loglik == pytest.approx(other.loglik, abs=1e-5)
    free = ~np.isnan(other.se)
    assert np.array_equal(~np.isnan(fit.se), free)
    assert fit.estimates[~free] == pytest.approx(other.estimates[~free], abs=1e-3)
    assert np.abs((fit.estimates - other.estimates) / other.se)[free].max() < 1e-3
    assert np.abs((fit.covariance - other.covariance) / np.outer(other.se, other.se))[free][:, free].max() < 0.02
    if other.freedom is not None:
        assert fit.freedom.of_coefficients() == pytest.approx(other.freedom.of_coefficients(), rel=0.01)
    for own, theirs in zip(fit.effects, other.effects, strict=True):
        assert (np.abs(own.modes - theirs.modes) <= 5e-3 * theirs.sds).all()
        assert own.sds == pytest.approx(theirs.sds, rel=2e-3, abs=0)


def covariance_of_rows(model, values):
    weights = np.ones(model.nobs) if model.weights is None else model.weights
    covariance = np.diag(values[-1] ** 2 / weights)
    for term, _, place in model.layout.blocks:
        within = term.matrix @ term.structure.covariance(values[place]) @ term.matrix.T
        covariance += (term.codes[:, None] == term.codes) * within
    return covariance


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("reml", [False, True])
def test_random_models_get_the_general_engines_fit(reml, weights):
    statuses = set()
    for seed in range(20, 50 if reml else 110):
        model = random_mixed_model(seed, weights=weights, reml=reml)
        fit = fitted(model)
        statuses.add(fit.status)
        assert_same(fit, glmmbench.fit(model, "laplace-sparse"))
    assert statuses == {"ok", "boundary"}


def test_series_and_fields_get_the_general_engines_fit():
    """That engine keeps those whose sigma, range or correlation runs to a limit."""
    taken = []
    for seed in range(11, 41):
        model = random_series_model(seed, weights=None if seed % 3 else "w", reml=seed % 5 == 0)
        if (fit := glmmbench.fit(model, "laplace")).details["solver"] == "gaussian":
            taken.append((fit.status, model.reml))
            assert_same(fit, glmmbench.fit(model, "laplace-sparse"))
    assert len(taken) > 20
    assert {("ok", False), ("ok", True), ("boundary", False)} <= set(taken)


@pytest.mark.parametrize("method", ["laplace", "laplace-sparse"])
def test_ancestors_without_rows_have_their_conditional_sds(method):
    model = load_case("carnivores").models["phylogeny"]
    fit, (term,) = glmmbench.fit(model, method), model.cond.random
    (sd, sigma), rows = fit.estimates[-2:], np.bincount(term.codes, minlength=len(term.levels))
    precision = np.linalg.inv(term.structure.correlation([])) / sd**2 + np.diag(rows) / sigma**2
    assert not rows.all()
    assert fit.effects[0].sds[:, 0] == pytest.approx(np.sqrt(np.linalg.inv(precision).diagonal()), rel=1e-4)


def test_the_default_fit_of_a_series_has_maximum_likelihoods_value():
    model = load_case("ovary").models["ou"]
    assert fitted(model, "auto").loglik == pytest.approx(fitted(model).loglik, abs=1e-7)


def test_an_interrupt_passes_through_the_compiled_search(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Ar1, "at_lags", interrupt)
    with pytest.raises(KeyboardInterrupt):
        glmmbench.fit(Model("Reaction ~ Days + ar1(Days|Subject)", read_data("sleepstudy"), "gaussian"), "laplace")


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("formula", ["Reaction ~ Days + offset(Subject)", "Reaction ~ 0 + Days"])
def test_a_model_without_effects_is_least_squares(formula, reml):
    model = Model(formula, read_data("sleepstudy"), "gaussian", weights="1 + Days", reml=reml)
    fit, roots = glmmbench.fit(model, "laplace"), np.sqrt(model.weights)
    X, y = model.cond.matrix * roots[:, None], (model.y - model.cond.offset) * roots
    coefficients, df = np.linalg.lstsq(X, y)[0], model.nobs - reml * X.shape[1]
    sigma = np.linalg.norm(y - X @ coefficients) / np.sqrt(df)
    assert fit.estimates == pytest.approx([*coefficients, sigma])
    assert fit.se == pytest.approx(sigma * np.sqrt([*np.linalg.inv(X.T @ X).diagonal(), 0.5 / df]))
    assert fit.loglik == pytest.approx(glmmbench.fit(model, "laplace-dense").loglik)
    if reml:
        assert fit.freedom.of_coefficients() == pytest.approx(df)


@pytest.mark.parametrize("reml", [False, True])
def test_random_models_get_lme4s_optimum_or_a_higher_one(reml):
    entries, same = LME4["reml" if reml else "ml"], 0
    for seed, (total, loglik, coefficients, errors) in entries.items():
        model = random_mixed_model(int(seed), reml=reml)
        if model.y.sum() != pytest.approx(total):
            pytest.skip("this NumPy draws other data than lme4 was given")
        fit, fixed = fitted(model), model.layout.cond
        assert fit.loglik > loglik - 1e-5, seed
        if fit.loglik < loglik + 1e-5:
            same += 1
            assert np.abs((fit.estimates[fixed] - coefficients) / errors).max() < 0.005, seed
            if reml:  # by maximum likelihood, ours allow for the variances having been estimated
                assert fit.se[fixed] == pytest.approx(errors, rel=0.005, abs=0), seed
    assert same > len(entries) / 2  # on raw scales lme4 often stops short


def test_the_default_has_remls_estimates_and_maximum_likelihoods_value():
    for seed in range(60):
        default = fitted(random_mixed_model(seed), "auto")
        plain, restricted = (fitted(random_mixed_model(seed, reml=reml)) for reml in (False, True))
        assert default.loglik == pytest.approx(plain.loglik, abs=1e-5), seed
        assert np.array_equal(default.estimates, restricted.estimates), seed
        assert np.array_equal(default.freedom.changes, restricted.freedom.changes), seed


@pytest.mark.parametrize(
    "formula", [SLOPES, "Reaction ~ 0 + (1|Subject) + (1|Days)", "Reaction ~ Days + (Days||Subject)"]
)
def test_the_fit_is_the_top_of_the_normal_density_with_its_curvature(formula):
    model = Model(formula, read_data("sleepstudy")[::2], "gaussian", weights="1 + Days")
    fit, step = fitted(model), 0.01
    axes = np.linalg.cholesky(fit.covariance).T * step

    def density(shift):
        values = fit.estimates + shift
        return multivariate_normal.logpdf(
            model.y, model.cond.matrix @ values[model.layout.cond], covariance_of_rows(model, values)
        )

    assert fit.loglik == pytest.approx(density(0), abs=1e-8)
    assert max(abs(density(a) - density(-a)) / (2 * step) for a in axes) < 1e-4
    bends = [[density(a + b) - density(a - b) - density(b - a) + density(-a - b) for a in axes] for b in axes]
    assert -np.array(bends) / (2 * step) ** 2 == pytest.approx(np.eye(len(axes)), abs=2e-3)


def test_a_huge_mean_costs_no_digits_without_an_intercept_either():
    table = read_data("sleepstudy").assign(late=lambda table: np.where(table.Days > 4, "yes", "no"))
    plain, far = (
        fitted(Model("y ~ 0 + late + (Days|Subject)", table.assign(y=table.Reaction + mean), "gaussian"))
        for mean in (0, 1e9)
    )
    assert far.loglik == pytest.approx(plain.loglik, abs=1e-5)
    assert far.estimates - [1e9, 1e9, 0, 0, 0, 0] == pytest.approx(plain.estimates, rel=1e-6)
    assert far.se == pytest.approx(plain.se, rel=1e-4)


@pytest.mark.parametrize(("sd", "solver"), [(1, "gaussian"), (1e3, "gaussian"), (1e5, "separable")])
def test_a_balanced_design_has_its_closed_form_however_much_the_groups_differ(sd, solver):
    rng = np.random.default_rng(1)
    y = rng.normal(0, sd, (30, 1)) + rng.normal(size=(30, 6))
    fit = glmmbench.fit(
        Model("y ~ 1 + (1|g)", pd.DataFrame({"y": y.ravel(), "g": np.arange(180) // 6}), "gaussian"), "laplace"
    )
    within, between = y.var(axis=1, ddof=1).mean(), y.mean(axis=1).var()
    assert (fit.status, fit.details["solver"]) == ("ok", solver)
    assert fit.estimates[1:] == pytest.approx(np.sqrt([between - within / 6, within]), rel=1e-4)


def test_equal_nested_groups_take_one_step_from_every_start():
    """Three starts, one step each, two differences, the last check, and the return to the best."""
    assert fitted(load_case("pastes").models["nested"]).details["evaluations"] <= 10


def test_a_response_without_noise_is_never_ok():
    table = read_data("sleepstudy")
    for y in (3 * table.Days, 3 * table.Days + table.Subject):
        assert glmmbench.fit(Model("y ~ Days + (1|Subject)", table.assign(y=y), "gaussian"), "laplace").status != "ok"


@pytest.mark.parametrize("arguments", [{"priors": {"ranef": "gamma(1e8, 2.5)"}}, {"disp": "~Days"}, {"link": "log"}])
def test_other_gaussian_models_stay_with_the_general_engine(arguments):
    fit = glmmbench.fit(Model(SLOPES, read_data("sleepstudy"), "gaussian", **arguments), "laplace")
    assert (fit.status, fit.details["solver"]) == ("ok", "separable")


def test_other_families_do_not_import_the_engine():
    program = f"""
import sys, glmmbench
model = glmmbench.Model("Days ~ 1 + (1|Subject)", {str(TESTS / "data" / "sleepstudy.csv")!r}, "poisson")
glmmbench.fit(model)
sys.exit("glmmbench.engine.gaussian" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
