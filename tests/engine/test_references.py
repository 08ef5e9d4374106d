"""Our optimisers against R's answers, and against each other."""

import numpy as np
import pytest

import glmmbench
from glmmbench.engine.laplace.fit import fit_laplace

from catalogue import REFERENCES, assert_matches_reference, reference_model

EXACT_OWLS = -1999.80086


@pytest.mark.parametrize("name", REFERENCES)
def test_every_reference_matches(name):
    nodes = REFERENCES[name].get("nodes")
    fit = glmmbench.fit(reference_model(name), f"quadrature:nodes={nodes}" if nodes else "laplace")
    assert fit.status == ("boundary" if name == "gopher" else "ok")
    assert_matches_reference(fit, name)


@pytest.mark.parametrize("name", ["bbs", "quine-poisson", "quine-quasipoisson", "quine-nbinom2", "survival-pooled"])
def test_irls_matches(name):
    assert_matches_reference(glmmbench.fit(reference_model(name), "irls"), name)


@pytest.mark.parametrize("name", ["owls-zip", "owls-zi-nest", "owls-zinb1", "gopher", "epilepsy", "grouseticks"])
def test_solvers_reach_the_same_optimum(name):
    model = reference_model(name)
    fits = [glmmbench.fit(model, f"laplace-{solver}") for solver in ("sparse", "dense", "separable")]
    if name == "grouseticks":
        assert fits.pop().status == "unsupported"
    for fit in fits[1:]:
        assert fit.loglik == pytest.approx(fits[0].loglik, abs=1e-7)
        np.testing.assert_allclose(fit.estimates, fits[0].estimates, atol=1e-7)
        np.testing.assert_allclose(fit.se, fits[0].se, rtol=1e-4)
        for ours, theirs in zip(fit.effects, fits[0].effects, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_laplace_picks_its_solver_by_structure():
    assert fit_laplace(reference_model("owls-zi-nest")).details["solver"] == "separable"
    assert fit_laplace(reference_model("grouseticks")).details["solver"] == "sparse"


def test_quadrature_gives_the_exact_likelihood():
    assert glmmbench.fit(reference_model("owls-zip"), "quadrature").loglik == pytest.approx(EXACT_OWLS, abs=1e-4)


def test_quadrature_raises_its_nodes_until_the_answer_settles():
    model = reference_model("culcita")
    settled, many = glmmbench.fit(model, "quadrature"), glmmbench.fit(model, "quadrature:nodes=300")
    assert settled.quadrature.nodes > 25
    assert settled.loglik == pytest.approx(many.loglik, abs=1e-4)


@pytest.mark.parametrize(("name", "nodes"), [("owls-zi-nest", 1), ("culcita", 1), ("sleepstudy", 3)])
def test_one_node_or_a_gaussian_response_gives_laplace(name, nodes):
    assert_matches_reference(glmmbench.fit(reference_model(name), f"quadrature:nodes={nodes}"), name)


@pytest.mark.parametrize("name", ["owls-zip", "owls-zi-sex", "owls-zi-nest", "owls-zinb2"])
def test_em_lands_beside_the_optimum(name):
    fit = glmmbench.fit(reference_model(name), "em")
    assert fit.status == "ok"
    assert fit.loglik < REFERENCES[name]["loglik"] - 1e-4  # never polished
    for found, row in zip(fit.rows(), REFERENCES[name]["coefficients"], strict=True):
        if "se" in row:
            assert abs(found["estimate"] - row["estimate"]) < 0.1 * row["se"]
            assert found["se"] == pytest.approx(row["se"], rel=0.05)


def test_em_reaches_the_fixed_point_of_the_same_steps_taken_in_r():
    """70 weighted glmmTMB fits. The zero part's intercept ends 0.15 standard errors from the likelihood's optimum."""
    expected = [0.768602, -0.913732, -0.119555, -0.060160, 0.256133, -0.019599, -2.410649, 0.366990, 5.006674]
    np.testing.assert_allclose(glmmbench.fit(reference_model("owls-zinb1"), "em").estimates, expected, rtol=1e-3)


def test_em_is_exact_without_random_effects_and_allows_for_the_unknown_zeros():
    assert_matches_reference(glmmbench.fit(reference_model("salamanders-zip-fixed"), "em"), "salamanders-zip-fixed")


def test_an_observation_effect_does_not_take_the_zeros_from_em():
    fit = glmmbench.fit(reference_model("owls-lognormal"), "em")
    assert fit.status == "ok"
    assert fit.estimates[fit.model.layout.zi][0] == pytest.approx(-1.3, abs=0.3)


@pytest.mark.parametrize(
    ("name", "changes", "method", "reason"),
    [
        ("owls-poisson", {}, "irls", "random effects"),
        ("salamanders-zip-fixed", {}, "irls", "zero part"),
        ("owls-poisson", {}, "em", "no zero inflation"),
        ("salamanders-hurdle", {}, "em", "hurdle"),
        ("grouseticks", {}, "quadrature", "single grouping factor"),
        ("epilepsy", {}, "quadrature:nodes=300", "limit"),
        ("owls-poisson", {"family": "quasipoisson"}, "laplace", "nbinom1"),
    ],
)
def test_a_method_declines_with_its_reason(name, changes, method, reason):
    fit = glmmbench.fit(reference_model(name, **changes), method)
    assert fit.status == "unsupported"
    assert reason in fit.notes[0]
