"""Each outside optimiser on every reference model: it gives R's answer, or declines with a reason."""

import re

import numpy as np
import pytest

from glmmbench.contract.method import why_unsupported
from glmmbench.run.discovery import load_method

from catalogue import REFERENCES, assert_matches_reference, reference_model

MODELS = [name for name, entry in REFERENCES.items() if "nodes" not in entry]
GLMS = ["bbs", "bbs-wind-number", "bbs-wind-factor", "survival-pooled", "quine-gaussian", "quine-poisson"]
MIXED = ["owls-poisson", "gopher", "culcita", "cbpp", "grouseticks", "verbagg"]
SLOPES = ["epilepsy", "sleepstudy"]
SUPPORTED = {
    "statsmodels": [
        *GLMS, "quine-quasipoisson", "quine-nbinom2", "salamanders-zip-fixed", "sleepstudy", "sleepstudy-uncorrelated",
    ],
    "glum": [*GLMS, "quine-quasipoisson"],
    "glmm": [*GLMS, *MIXED, *SLOPES, "quine-nbinom2", "bbs-route-trends"],
    "gpboost": [
        *GLMS, *MIXED, "owls-zip", "owls-zinb1", "owls-zinb2", "owls-lognormal", "owls-brood-free", "quine-nbinom2",
        "survival-betabinomial", "salamanders-zip-fixed", "sleepstudy-uncorrelated",
    ],
    "glmmtmb": [name for name in MODELS if name != "quine-quasipoisson"],
    "lme4": [*MIXED, *SLOPES, "sleepstudy-uncorrelated", "bbs-route-trends"],
    "blme": [*MIXED, *SLOPES, "sleepstudy-uncorrelated", "gopher-prior", "culcita-prior"],
}  # fmt: skip
IN_R = ("glmmtmb", "lme4", "blme")
TOO_LONG = {("lme4", "bbs-route-trends"), ("lme4", "verbagg"), ("blme", "verbagg")}
OWN_FAULTS = {("statsmodels", "salamanders-zip-fixed")}
"""The library's own answer is wrong; see test_pitfalls.py."""
OTHER_ERRORS = {("glmm", "quine-nbinom2")}
"""Standard errors from the expected information."""


def pairs(names):
    return [
        pytest.param(name, model, marks=[pytest.mark.slow] * (name in IN_R))
        for name in names
        for model in SUPPORTED[name]
        if (name, model) not in TOO_LONG | OWN_FAULTS
    ]


@pytest.mark.parametrize("reference_id", MODELS)
def test_who_declines(reference_id):
    model = reference_model(reference_id)
    for name, supported in SUPPORTED.items():
        reason = why_unsupported(load_method(name), model)
        assert (reason is None) == (reference_id in supported), (name, reason)
        assert reason is None or re.fullmatch(rf"(It does not handle |.*{name}).*\.", reason, re.IGNORECASE)


def distances(fit, reference_id):
    """The coefficients' largest distance in standard errors, and the ratios of their errors to the reference's."""
    rows = [row for row in REFERENCES[reference_id]["coefficients"] if row["component"] in ("cond", "zi")]
    estimates, se = (np.array([row[key] for row in rows]) for key in ("estimate", "se"))
    return np.abs((fit.estimates[: len(rows)] - estimates) / se).max(), fit.se[: len(rows)] / se


@pytest.mark.parametrize(("name", "reference_id"), pairs(sorted(SUPPORTED.keys() - {"gpboost"})))
def test_the_answer_is_rs(name, reference_id, fit_by):
    fit = fit_by(name, reference_model(reference_id))
    assert fit.status == ("boundary" if reference_id == "gopher" else "ok"), fit.notes
    if (name, reference_id) in OTHER_ERRORS:
        distance, ratios = distances(fit, reference_id)
        assert fit.loglik == pytest.approx(REFERENCES[reference_id]["loglik"], abs=1e-3)
        assert distance < 0.02
        assert ratios == pytest.approx(1, abs=0.03)
    else:
        assert_matches_reference(fit, reference_id)


@pytest.mark.parametrize(("name", "reference_id"), pairs(["gpboost"]))
def test_gpboost_finds_rs_optimum(name, reference_id, fit_by):
    """Its errors take the variances as known, so only its optimum is compared."""
    fit, entry = fit_by(name, reference_model(reference_id)), REFERENCES[reference_id]
    assert fit.loglik == pytest.approx(entry["loglik"], abs=3e-3)
    assert distances(fit, reference_id)[0] < 0.05
    for estimate, row in zip(fit.estimates, entry["coefficients"], strict=True):
        if row["component"] in ("ranef", "disp"):
            assert estimate == pytest.approx(row["estimate"], rel=0.02, abs=0.01)


@pytest.mark.parametrize("name", ["glmm-quadrature", "lme4-quadrature"])
def test_a_peers_quadrature_has_the_whole_log_likelihood(name, fit_by):
    assert_matches_reference(fit_by(name, reference_model("cbpp")), "cbpp-quadrature")
    for other in ("sleepstudy", "verbagg", "quine-poisson"):
        assert why_unsupported(load_method(name), reference_model(other))
