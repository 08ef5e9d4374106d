"""What follows from a fit with smooths. The expected values are mgcv's, from smooths.R."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from curves import curves

import glmmbench
from glmmbench import InputError, Model
from glmmbench.fitted import FittedModel
from glmmbench.inference.effects import keeping_curves
from glmmbench.inference.smooths.curves import fitted_curves
from glmmbench.report.exhibits.smooths import smooth_exhibit
from glmmbench.studies.growth import Growth
from glmmbench.studies.truth import true_values

from catalogue import TESTS, read_data

DATA = curves()
MGCV = {entry["formula"]: entry for entry in json.loads((TESTS / "data" / "smooths.json").read_text())}
GROUPED = "count ~ f + s(x, by = f) + s(z) + (1|g)"


@cache
def fitted(formula, family="poisson"):
    return glmmbench.fit(Model(formula, DATA, family))


@pytest.mark.parametrize("formula", MGCV)
def test_against_mgcv(formula):
    """Outside the Gaussian, its coefficients are the joint mode. Its errors take the smoothness as known."""
    entry = MGCV[formula]
    fit, tolerance = fitted(formula, entry["family"]), 5e-4 if entry["family"] == "gaussian" else 0.02
    predicted = fit.predict(DATA[:6], "link")
    assert fit.loglik == pytest.approx(entry["loglik"], abs=tolerance)
    assert [term.replace(" ", "") for term in fit.smooths.term] == entry["terms"]
    np.testing.assert_allclose(fit.smooths.edf, entry["edf"], atol=tolerance)
    np.testing.assert_allclose(predicted.estimate, entry["link"], atol=tolerance)
    np.testing.assert_allclose(fit.smooths.p, entry["p"], rtol=0.05, atol=1e-5)
    assert (predicted.se / entry["se"]).between(0.999, 1.25).all()


def test_errors_are_mgcvs_when_the_smoothness_is_taken_as_known():
    formula = "normal ~ s(x) + s(z, k = 6)"
    fit = fitted(formula, "gaussian")
    known = fit.covariance * np.outer(*[fit.model.is_coefficient] * 2)
    predicted = FittedModel(fit.model, fit.estimates, covariance=known).predict(DATA[:6], "link")
    np.testing.assert_allclose(predicted.se, MGCV[formula]["se"], rtol=1e-5)


def test_a_curve_belongs_to_every_kind_of_mean():
    fit, new = fitted(GROUPED), pd.DataFrame({"x": [0.25, 0.75], "f": "a", "z": DATA.z.mean()})
    typical = fit.predict(new, random_effects=False)
    means = fit.means("x", by="f", at={"x": [0.25, 0.75], "f": "a"}).table
    assert typical.estimate[0] > 3 * typical.estimate[1]
    np.testing.assert_allclose(means[["estimate", "se"]], typical[["estimate", "se"]], rtol=1e-8)
    averaged = fit.predict(new, random_effects="average").estimate
    np.testing.assert_allclose(averaged, typical.estimate * np.exp(fit.estimates[-4] ** 2 / 2), rtol=1e-6)
    np.testing.assert_allclose(fit.fitted, fit.predict().estimate, rtol=1e-4)
    near = fit.predict(new.assign(x=[0.499, 0.501]), "link", random_effects=False).estimate
    slope = fit.slopes("x", by="f", at={"x": 0.5}).table.estimate[0]
    assert slope == pytest.approx((near[1] - near[0]) / 0.002, rel=1e-3)
    assert set(fit.ranef().group) == {"g"}


def test_r2_counts_the_curve():
    fit = fitted("normal ~ s(x, z)", "gaussian")
    explained, left = (mean := fit.predict().estimate).var(), (DATA.normal - mean).var()
    assert fit.r2.tolist() == pytest.approx([explained / (explained + left)] * 2)


def test_simulations_keep_the_curve():
    fit = fitted("normal ~ s(x, z)", "gaussian")
    np.testing.assert_allclose(fit.simulate(400, seed=1).mean(axis=1), fit.fitted, atol=0.13)


def test_a_kept_curve_has_no_true_slope_or_sd():
    fit = fitted("count ~ s(x)")
    truth = true_values(keeping_curves(fit), fit.estimates, fit.model)
    np.testing.assert_allclose(truth, [fit.estimates[0], np.nan, np.nan])


def test_a_bootstrap_profiles_a_curves_own_parameters():
    fit, terms = fitted("count ~ s(x)"), ["linear(s(x))", "sd(s(x))"]
    pd.testing.assert_frame_equal(fit.confint("bootstrap", terms, replicates=40), fit.confint("profile", terms))


def test_a_cycle_joins_at_its_ends():
    fit = fitted('normal ~ s(hour, bs = "cc", knots = c(-0.5, 24.5))', "gaussian")
    ends = fit.predict(pd.DataFrame({"hour": [-0.5, 24.5, 3, 28]})).estimate
    assert (ends[0], ends[2]) == pytest.approx((ends[1], ends[3]))


def test_a_smooth_is_in_the_summary_the_anova_and_an_exhibit():
    fit = fitted(GROUPED)
    assert repr(fit.smooths) in repr(fit)
    assert fit.anova().term.tolist() == fit.anova(test="lrt").term.tolist() == ["f", "s(x):fa", "s(x):fb", "s(z)"]
    assert fit.anova().p[1:].tolist() == fit.smooths.p.tolist()
    without = fit.update("~ . - s(z)")
    assert glmmbench.anova(without, fit).p[0] == pytest.approx(fit.anova(test="lrt", terms="s(z)").p[0])
    assert glmmbench.anova(without.update("~ . + z"), fit).df[0] == 1
    assert [len(panel.layers) for panel in smooth_exhibit(fit).panels] == [5, 3]
    assert len(fitted("normal ~ s(x, z)", "gaussian").plot_smooths().axes) >= 2


@pytest.mark.parametrize("smooth", ["s(x)", "s(x, z)", "f + s(x, by = f)", "s(x, by = z)"])
def test_no_piece_of_a_smooth_passes_for_its_test(smooth):
    fit = fitted(f"count ~ {smooth}")
    pieces = fit.coefficients[~fit.coefficients.term.isin(["(Intercept)", "fb"])]
    assert pieces.p.isna().all()
    assert not set(pieces.term) & set(fit.summary().table.term)
    assert not set(pieces.term) & set(fit.confint().term)
    assert fit.summary().table.p.notna().all()
    assert "straight part" not in repr(fit)


def test_a_line_beside_its_smooth_is_pointed_out():
    assert "straight part of s(x)" in repr(fitted("count ~ x + s(x)"))


def test_a_plotted_curve_is_the_prediction_less_the_intercept():
    fit = fitted("count ~ s(x)")
    (curve,) = fitted_curves(fit)
    predicted = fit.predict(pd.DataFrame({"x": curve.points[:, 0]}), "link").estimate
    np.testing.assert_allclose(curve.summary.estimate, predicted - fit.estimates[0], atol=1e-9)


def test_overlapping_smooths_predict():
    fit = fitted("count ~ x + f + s(x) + s(x, by = f) + (1|g)")
    np.testing.assert_allclose(fit.predict(DATA).estimate, fit.fitted, rtol=1e-4)
    assert fit.means("f").table.se.between(0.1, 1).all()


def test_saving_and_growing(tmp_path):
    fit = fitted(GROUPED)
    loaded = glmmbench.load(fit.save(tmp_path / "fit.glmm"))
    pd.testing.assert_frame_equal(loaded.predict(DATA[:4]), fit.predict(DATA[:4]))
    pd.testing.assert_frame_equal(loaded.smooths, fit.smooths)
    grown = Growth(fit.model).at(40)
    assert [len(term.levels) for term in grown.cond.random] == [40, 8, 8, 8]
    with pytest.raises(InputError, match="level of f"):
        fit.predict(DATA[:1].assign(f="c"))


def test_a_check_advises_a_smooth():
    rng = np.random.default_rng(2)
    x = rng.random(400)
    table = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1.5 + 0.6 * np.sin(16 * x)))})
    fit = glmmbench.fit(Model("y ~ x", table))
    assert "y ~ s(x)" in repr(fit.check())
    assert "FAIL" not in repr(fit.update("~ s(x)").check())


@pytest.mark.slow
@pytest.mark.parametrize("term", ["s(z)", 's(z, bs = "cc")'])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_test_holds_its_size(family, term):
    """The limits are three Monte Carlo errors from 5%."""
    rng, model = np.random.default_rng(1), Model(f"count ~ s(x) + {term}", DATA, family)
    eta = 0.5 + 0.8 * np.sin(6 * DATA.x.to_numpy())
    draws = (rng.normal(eta) if family == "gaussian" else rng.poisson(np.exp(eta)) for _ in range(500))
    p = np.array([glmmbench.fit(model.with_response(y)).smooths.p[1] for y in draws])
    assert 0.02 < (p < 0.05).mean() < 0.08


def test_a_curve_whose_large_effects_nearly_cancel_has_its_modes():
    formula = "cbind(taken, available - taken) ~ species + dist + s(tcum) + (1|station)"
    fit = glmmbench.fit(Model(formula, read_data("seeds"), "binomial"), "laplace")
    observed = fit.model.y.sum() / fit.model.trials.sum()
    assert np.average(fit.predict().estimate, weights=fit.model.trials) == pytest.approx(observed, rel=0.05)
    assert fit.anova().p.notna().all()
