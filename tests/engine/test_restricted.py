"""REML, and the default fit's allowance for few groups. R's answers are lmerTest's, lm's and glm's."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from few_groups import RESPONSES, plots, sizes
from scipy import optimize, stats

import glmmbench
from glmmbench import Model
from glmmbench.analysis.choice import aic_rankings
from glmmbench.analysis.estimate import refit
from glmmbench.errors import InputError
from glmmbench.judge.verdicts import Entry, judge_model
from glmmbench.model.cases.case import load_case

import commands
from catalogue import TESTS, data_path, read_data

SLEEP = TESTS / "data" / "sleepstudy.csv"
LMERTEST = json.loads((TESTS / "engine" / "lmertest.json").read_text())["fits"]


def model_of(entry, **options):
    path = data_path(entry["data"])
    return Model(entry["formula"], path, family="gaussian", drop_rows=entry["drop_rows"], **options)


def verdict_on(fit):
    return judge_model(fit.model, [Entry("method", "exact", fit)])[0]


@pytest.mark.parametrize("entry", LMERTEST)
@pytest.mark.parametrize(("method", "reml"), [("auto", None), ("auto", True), ("laplace-sparse", True)])
def test_gaussian_fits_equal_lmertests(entry, method, reml):
    fit = glmmbench.fit(model_of(entry, reml=reml), method)
    rows = fit.coefficients[: len(entry["estimate"])]
    assert fit.status == ("boundary" if entry["singular"] else "ok")
    assert fit.loglik == pytest.approx(entry["restricted_loglik" if reml else "loglik"], abs=1e-4)
    assert fit.estimates[-1] == pytest.approx(entry["sigma"], rel=1e-4)
    for column, tolerance in (("estimate", 1e-4), ("se", 1e-4), ("df", 1e-3), ("p", 5e-3)):
        np.testing.assert_allclose(rows[column], entry[column], rtol=tolerance)
    contrasts = np.eye(len(fit.estimates))
    np.testing.assert_allclose(fit.freedom.of(contrasts), fit.coefficients.df)
    if joint := entry.get("joint"):
        assert fit.freedom.joint(contrasts[joint["coefficients"]]) == pytest.approx(joint["df"], rel=1e-3)
    assert verdict_on(fit).verdict == "agrees"


@pytest.mark.parametrize(("reml", "loglik"), [(None, -61.904032), (True, -56.089477)])
def test_a_gaussian_model_without_groups_equals_lm(reml, loglik):
    fit = glmmbench.fit(Model("Reaction ~ Days", pd.read_csv(SLEEP)[:12], family="gaussian", reml=reml))
    slope = fit.coefficients.loc[1, ["estimate", "se", "df", "lower", "upper", "p"]]
    assert slope.tolist() == pytest.approx([24.082800, 4.4024835, 10, 14.273456, 33.892145, 2.729503e-4], rel=3e-4)
    assert [fit.estimates[2], fit.loglik] == pytest.approx([46.103623, loglik], rel=1e-5)
    mean = fit.predict(pd.DataFrame({"Days": [4]}))
    assert [mean.lower[0], mean.upper[0]] == pytest.approx([295.09270, 354.49123], rel=1e-5)
    assert verdict_on(fit).verdict == "agrees"


def test_a_spread_for_each_of_two_samples_gives_welchs_test():
    table = pd.read_csv(SLEEP).query("Days == 0 or (Days == 9 and Subject < 334)")
    fit = glmmbench.fit(Model("Reaction ~ factor(Days)", table, family="gaussian", disp="~factor(Days)"))
    right = stats.ttest_ind(*(table.Reaction[table.Days == day] for day in (9, 0)), equal_var=False)
    assert fit.coefficients.loc[1, ["z", "df"]].tolist() == pytest.approx([right.statistic, right.df], rel=1e-3)
    assert verdict_on(fit).verdict == "agrees"


def test_a_quasi_likelihood_fit_gets_t_on_the_residual_df():
    fit = glmmbench.fit(Model("Days ~ Sex", read_data("quine"), family="quasipoisson"))
    assert fit.coefficients.loc[1, ["se", "df", "p"]].tolist() == pytest.approx([0.16372899, 144, 0.31553789], rel=1e-5)


@pytest.mark.parametrize("family", RESPONSES)
def test_named_methods_and_reml_false_keep_maximum_likelihood(family):
    model = plots(family, 8, sd=0.6)
    default, named, plain = map(glmmbench.fit, (model, model, model.replace(reml=False)), ("auto", "laplace", "auto"))
    np.testing.assert_array_equal(plain.se, named.se)
    assert named.freedom is None
    assert np.isinf(plain.coefficients.df).all()
    assert default.loglik == named.loglik
    assert default.se[1] > 1.1 * named.se[1]
    assert default.coefficients.df[1] == pytest.approx(6, rel=0.25)


def test_large_counts_are_tested_as_their_plots_means_are():
    """Counting noise is then nothing beside the plots', so the right test is the t test of their logs."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"plot": range(8), "treated": [0, 1] * 4, "y": rng.poisson(1e4 * rng.lognormal(0, 0.5, 8))})
    row = glmmbench.fit(Model("y ~ treated + (1|plot)", table)).coefficients.loc[1]
    right = stats.ttest_ind(*np.log(table.y.to_numpy().reshape(4, 2).T[::-1]))
    assert row.z == pytest.approx(right.statistic, rel=0.005)
    assert row.df == pytest.approx(6, rel=0.05)


def test_many_groups_cost_nothing():
    model = plots("poisson", 400)
    fit = glmmbench.fit(model)
    assert fit.freedom is None
    np.testing.assert_array_equal(fit.se, glmmbench.fit(model, "laplace").se)


def test_an_sd_of_zero_by_maximum_likelihood_may_still_widen_the_errors():
    fits = [glmmbench.fit(plots("poisson", 6, seed, sd=0.15)) for seed in range(30)]
    at_zero = [(fit.se[1] / glmmbench.fit(fit.model, "laplace").se[1], fit) for fit in fits if fit.estimates[3] == 0]
    (least, pooled), *_, (most, widened) = sorted(at_zero, key=lambda pair: pair[0])
    assert least == pytest.approx(1, abs=0.01)
    assert widened.coefficients.df[1] < pooled.coefficients.df[1] < np.inf
    assert most > 1.1
    assert widened.coefficients.df[1] == pytest.approx(4, rel=0.3)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((family, {}) for family in RESPONSES),
        ("poisson", {"zi": "~1", "sd": 1.0}),
        ("gaussian", {"disp": "~I(10 * within)", "reml": True}),
        ("gaussian", {"weights": "between + 1"}),
        ("poisson", {"priors": {"fixef": "normal(0, 3)"}}),
        ("gaussian", {"priors": {"fixef": "normal(0, 3)"}}),
        ("gaussian", {"priors": {"ranef": "halfnormal(1)"}, "reml": True}),
    ],
)
def test_the_referee_accepts_restricted_errors_and_no_others(family, options):
    fit = glmmbench.fit(plots(family, 6, seed=3, **options))
    plain = glmmbench.fit(fit.model.replace(reml=False))
    assert verdict_on(fit).verdict == "agrees"
    for wrong in (
        replace(fit, se=plain.se),
        replace(fit, se=1.3 * fit.se),
        replace(fit, loglik=fit.loglik + 0.5),
        replace(fit, se=plain.se, estimates=plain.estimates, restricted_optimum=plain.estimates),
    ):
        assert verdict_on(wrong).verdict == "differs"


def test_an_integrated_fit_is_corrected_too():
    rng = np.random.default_rng(5)
    plot = np.arange(12).repeat(5)
    table = pd.DataFrame({"plot": plot, "treated": plot % 2, "y": 1 * (rng.logistic(rng.normal(0, 3, 12)[plot]) > 0)})
    model = Model("y ~ treated + (1|plot)", table, family="binomial")
    fit, exact = glmmbench.fit(model), glmmbench.fit(model, "quadrature")
    assert fit.objective == "quadrature"
    np.testing.assert_allclose(fit.estimates, exact.estimates, atol=0.02)
    assert fit.se[1] > 1.1 * exact.se[1]
    assert verdict_on(fit).verdict == "agrees"


def test_profiles_follow_the_objective_of_the_log_likelihood():
    model = plots("gaussian", 6, seed=3)
    default, plain = (glmmbench.fit(model, method).confint("profile") for method in ("auto", "laplace"))
    np.testing.assert_allclose(default[["lower", "upper"]], plain[["lower", "upper"]], rtol=0.01, atol=1e-3)

    design, same = model.cond.matrix, np.equal.outer(*[model.frame["plot"].to_numpy()] * 2)

    def deviance(sd, sigma):
        precision = np.linalg.inv(sd**2 * same + sigma**2 * np.eye(30))
        information = design.T @ precision @ design
        left = model.y - design @ np.linalg.solve(information, design.T @ precision @ model.y)
        return np.linalg.slogdet(information)[1] - np.linalg.slogdet(precision)[1] + left @ precision @ left

    fit = glmmbench.fit(model.replace(reml=True))
    upper = fit.confint("profile", "sd((Intercept)|plot)").upper[0]
    lost = optimize.minimize_scalar(lambda sigma: deviance(upper, sigma), bounds=(0.1, 2)).fun
    assert lost - deviance(*fit.estimates[3:]) == pytest.approx(3.841, abs=0.03)


def test_the_bootstrap_refits_the_fits_own_kind_of_estimate():
    model = plots("gaussian", 6, seed=3)
    default, asked = (
        glmmbench.fit(each).confint("bootstrap", replicates=40) for each in (model, model.replace(reml=True))
    )
    np.testing.assert_allclose(default.upper, asked.upper, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"family": "poisson", "reml": True}, "not poisson"),
        ({"family": "gaussian", "reml": "yes"}, "True, False or None"),
        ({"family": "gaussian", "reml": True, "priors": {"fixef": "normal(0, 1)"}}, "no prior"),
    ],
)
def test_reml_is_refused_where_it_means_nothing(options, words):
    with pytest.raises(InputError, match=words):
        Model("Days ~ Sex", read_data("quine"), **options)


@pytest.mark.parametrize("method", ["quadrature", "mcmc"])
def test_a_method_without_reml_declines(method):
    fit = glmmbench.fit(plots("gaussian", 6, reml=True), method)
    assert fit.status == "unsupported"
    assert "REML" in fit.notes[0]


def test_reml_fits_are_ranked_only_with_the_same_fixed_effects():
    formulas = {"slopes": "Days + (Days|Subject)", "levels": "Days + (1|Subject)", "flat": "1 + (1|Subject)"}
    models = {name: Model(f"Reaction ~ {side}", SLEEP, family="gaussian", reml=True) for name, side in formulas.items()}
    models["plain"] = models["slopes"].replace(reml=None)
    rankings = aic_rankings({name: refit(model) for name, model in models.items()})
    assert [list(ranking) for ranking in rankings] == [["slopes", "levels"], ["flat"], ["plain"]]


def test_the_command_and_a_case_file_take_reml(tmp_path):
    arguments = "fit", SLEEP, LMERTEST[0]["formula"], "--family", "gaussian", "--json"
    fits = [json.loads(commands.glmmbench(*arguments, *flag).out) for flag in ([], ["--reml"], ["--no-reml"])]
    assert [fit["loglik"] for fit in fits] == pytest.approx([-875.9697, -871.8141, -875.9697], abs=1e-3)
    assert [fit["coefficients"][1]["df"] for fit in fits] == pytest.approx([17, 17, None], abs=0.01)
    (tmp_path / "case.toml").write_text(
        f"data = '{SLEEP}'\n[model]\nformula = 'Reaction ~ Days'\nfamily = 'gaussian'\nreml = true\n"
        "[variants.same]\nformula = 'Reaction ~ 1'\n[variants.plain]\nreml = false\n"
    )
    assert [model.reml for model in load_case(tmp_path).models.values()] == [True, True, False]


def test_a_stored_run_gives_the_same_rows_back(tmp_path):
    model = plots("poisson", 8)
    fit, run = glmmbench.fit(model), glmmbench.compare(model, ["auto"], out=tmp_path, repeats=1)
    pd.testing.assert_frame_equal(run.fit("auto").coefficients, fit.coefficients)
    assert run.verdicts.verdict.tolist() == ["agrees"]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit.freedom)).changes, fit.freedom.changes)


def test_eight_plots_no_longer_reject_a_true_null_too_often():
    assert 0.03 < sizes("nbinom2", 8, 1000)[0] < 0.07


def test_ten_sites_with_a_small_sd_leave_a_clear_effect_clear():
    """Of 2,000 data sets drawn without `prev`, under 1% have so large a likelihood ratio."""
    fit = glmmbench.fit(load_case("gopher").models["plain"])
    row = fit.coefficients.set_index("term").loc["prev"]
    assert 4 < row.df < 8  # ten sites, less the two coefficients between them, are the most
    assert row.p < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("years", [[2, 3, 4, 6, 10, 20, 40, 80], [2, 2, 3, 3, 5, 5, 8, 8, 60, 60]])
@pytest.mark.parametrize("family", ["poisson", "nbinom2", "binomial"])
def test_tests_hold_their_size_in_very_unequal_groups(family, years):
    found = sizes(family, len(years), 5000, years=years)
    print(family, len(years), found)
    assert ((found > 0.03) & (found < 0.07)).all()


@pytest.mark.slow
@pytest.mark.parametrize("groups", [6, 8, 12, 20, 30])
@pytest.mark.parametrize("family", RESPONSES)
def test_tests_hold_their_size(family, groups):
    found = sizes(family, groups, 5000)
    print(family, groups, found)
    assert ((found >= 0.035) & (found <= 0.065)).all()


def test_the_allowance_holds_where_laplaces_information_is_poor():
    """Culcita's blocks are nearly separated. The referee has the exact restricted likelihood."""
    run = glmmbench.compare(load_case("culcita").models["plain"], "auto", repeats=0)
    assert run.verdicts.verdict.tolist() == ["agrees"]
