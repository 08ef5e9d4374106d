"""Residuals, R², ICC, criteria and levels.

Expected values are from R 4.5 with glmmTMB 1.1.14, lme4 2.0, MASS and performance 0.18.2, unless a test says otherwise.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmmbench
from glmmbench import InputError, Model

from catalogue import read_data

CBPP = "cbind(incidence, size - incidence) ~ factor(period) + (1|herd)"
SALAMANDERS = "count ~ spp + mined + (1|site)"
OWLS = "SiblingNegotiation ~ FoodTreatment + offset(log(BroodSize)) + (1|Nest)"


def fitted(formula, data, family="poisson", method="laplace", **options):
    table = read_data(data) if isinstance(data, str) else data
    return glmmbench.fit(Model(formula, table, family, **options), method)


@pytest.mark.parametrize(
    ("model", "options", "means", "expected", "criteria"),
    [
        (
            (CBPP, "cbpp", "binomial"),
            {},
            [0.30820761, 0.14174829, 0.1259576],
            {
                "response": [-0.16535047, 0.10825171, 0.31848685, 0.55325725],
                "pearson": [-1.3398614, 1.0751255, 2.8796143, 63.078274],
                "deviance": [-1.4380316, 0.98874281, 2.3569971, 73.471718],
            },
            (195.25256, 204.17932),
        ),
        (
            ("Days ~ Eth + Sex", "quine", "nbinom2"),
            {},
            [23.962179] * 3,
            {
                "pearson": [-0.96858877, -0.57166555, -0.4393578, 147.24686],
                "deviance": [-1.7878763, -0.72288441, -0.51873197, 168.12367],
            },
            (1113.1383, 1124.7891),
        ),
        (
            ("count ~ mined + (1|site)", "salamanders"),
            {"zi": "~mined"},
            [0.2520035, 0.39207018, 0.21118702],
            {"pearson": [-0.37548372, -0.41976934, -0.35669405, 911.17358]},
            (1908.5636, 1930.808),
        ),
        (
            ("Days ~ Eth + Sex", "quine"),
            {"weights": "ifelse(Lrn == 'SL', 2, 1)"},
            [24.270448] * 3,
            {
                "pearson": [-6.3930051, -3.8094447, -2.948258, 3196.5027],
                "deviance": [-8.3134164, -4.2733788, -3.2047576, 2801.0344],
            },
            (3648.9501, 3657.7319),
        ),
        (
            ("Reaction ~ Days", "sleepstudy", "gaussian"),
            {"weights": "Days + 1"},
            [248.16969, 259.17621, 270.18273],
            {"deviance": [1.3903095, -0.66681893, -33.570841, 2780235.7]},
            (1981.1909, 1990.6334),
        ),
    ],
)
def test_fitted_values_residuals_and_criteria(model, options, means, expected, criteria):
    """Each list has the first three residuals, and then the sum of the squares of all."""
    fit = fitted(*model, **options)
    np.testing.assert_allclose(fit.fitted[:3], means, rtol=1e-4)
    np.testing.assert_allclose(fit.fitted, fit.predict().estimate, rtol=1e-5)
    for kind, values in expected.items():
        residuals = fit.residuals(kind)
        np.testing.assert_allclose([*residuals[:3], residuals @ residuals], values, rtol=1e-4)
    assert (fit.aicc, fit.bic) == pytest.approx(criteria, abs=1e-3)


def test_deviance_residuals_do_not_depend_on_the_link_where_the_means_do_not():
    """With one mean for each group, the residuals are the closed form of the Poisson deviance."""
    y = read_data("quine").Days
    mean = y.groupby(read_data("quine").Eth).transform("mean")
    expected = np.sign(y - mean) * np.sqrt(2 * (stats.poisson.logpmf(y, y) - stats.poisson.logpmf(y, mean)))
    for link in ("log", "sqrt"):
        np.testing.assert_allclose(fitted("Days ~ Eth", "quine", link=link).residuals("deviance"), expected, atol=1e-4)


def test_quantile_residuals_are_normal_for_a_right_model_only():
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"g": np.arange(12_000) % 3000, "x": rng.normal(size=12_000)})
    table["y"] = rng.poisson(rng.gamma(2, np.exp(0.5 + 0.4 * table.x + rng.normal(0, 0.7, 3000)[table.g]) / 2))
    right = fitted("y ~ x + (1|g)", table, "nbinom2")
    residuals = right.residuals("quantile")
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert residuals.equals(right.residuals("quantile")) and not residuals.equals(right.residuals("quantile", seed=2))
    assert stats.kstest(fitted("y ~ x", table).residuals("quantile"), "norm").pvalue < 1e-6


def test_rows_keep_the_users_index():
    owls = read_data("owls").iloc[::-1].rename(index="chick {}".format)
    owls.loc["chick 590", "FoodTreatment"] = None
    fit = fitted(OWLS, owls.rename_axis(None), drop_rows=[1])
    kept = owls.index[1:].drop("chick 590")
    for found in (fit.fitted, fit.residuals("quantile"), fit.update("~ . + SexParent").residuals()):
        assert found.index.tolist() == kept.tolist()
    np.testing.assert_allclose(fit.fitted + fit.residuals(), owls.SiblingNegotiation[kept], atol=1e-9)


@pytest.mark.parametrize(
    ("model", "options", "r2", "icc"),
    [
        ((SALAMANDERS, "salamanders"), {}, (0.69681763, 0.82773914), (0.43182427, 0.1309215)),
        ((SALAMANDERS, "salamanders", "nbinom2"), {}, (0.58563423, 0.68296989), (0.23490275, 0.097335658)),
        ((CBPP, "cbpp", "binomial"), {}, (0.35380676, 0.77594843), (0.65327466, 0.42214167)),
        ((CBPP, "cbpp", "binomial"), {"link": "probit"}, (0.33637818, 0.7563971), (0.6329191, 0.42001892)),
        (
            ("Reaction ~ Days + (Days|Subject)", "sleepstudy", "gaussian"),
            {},
            (0.2876159, 0.7927586),
            (0.7090875, 0.5051427),
        ),
    ],
)
def test_r2_and_icc(model, options, r2, icc):
    fit = fitted(*model, **options)
    assert (fit.r2.marginal, fit.r2.conditional) == pytest.approx(r2, abs=1e-3)
    assert (fit.icc.adjusted, fit.icc.unadjusted) == pytest.approx(icc, abs=1e-3)


@pytest.mark.parametrize(("weights", "expected"), [(None, 0.2864714), ("Days + 1", 0.20560795)])
def test_without_groups_r2_is_that_of_least_squares(weights, expected):
    fit = fitted("Reaction ~ Days", "sleepstudy", "gaussian", "auto", weights=weights)
    assert list(fit.r2) == pytest.approx([expected] * 2, abs=1e-6)
    with pytest.raises(InputError, match=r"no \(1\|group\)"):
        _ = fit.icc


def test_r2_does_not_depend_on_the_unit_of_an_exposure():
    owls = read_data("owls")
    dozens = fitted(OWLS, owls.assign(BroodSize=owls.BroodSize / 12))
    np.testing.assert_allclose(fitted(OWLS, owls).r2, dozens.r2, rtol=1e-4)


def test_an_effect_for_each_row_is_residual_variance():
    fit = fitted(CBPP + " + (1|obs)", "cbpp", "binomial")
    herd, row = fit.estimates[-2:] ** 2
    assert fit.icc.adjusted == pytest.approx(herd / (herd + row + np.pi**2 / 3 / read_data("cbpp")["size"].mean()))


def test_r2_of_gamma_and_of_a_fit_by_reml():
    gamma = fitted("Reaction ~ Days + (1|Subject)", "sleepstudy", "gamma")
    assert [*gamma.r2, *gamma.icc] == pytest.approx([0.27688711, 0.72913907, 0.62542373, 0.45225196], abs=1e-4)
    formula = "angle ~ recipe * factor(temp) + (1|replicate) + (1|recipe:replicate)"
    cake = fitted(formula, "cake", "gaussian", "auto", drop_rows=[3, 50, 51, 120, 200])
    assert [*cake.r2, *cake.icc[:2]] == pytest.approx([0.12488304, 0.71688281, 0.67648074, 0.59199977], abs=1e-5)
    assert cake.icc["adjusted: replicate"] + cake.icc["adjusted: recipe:replicate"] == pytest.approx(cake.icc.adjusted)


def test_variance_inflation():
    found = fitted("count ~ spp + mined + cover + Wtemp + (1|site)", "salamanders").vif()
    assert (found.term.tolist(), found.df.tolist()) == (["spp", "mined", "cover", "Wtemp"], [6, 1, 1, 1])
    np.testing.assert_allclose(found.vif, [1, 1.4678416, 1.4673918, 1.0038894], rtol=1e-4)


def test_in_least_squares_the_inflation_follows_from_the_predictors_correlation():
    fit = fitted("Wtemp ~ cover + DOP + I(2 * DOP)", "salamanders", "gaussian")
    expected = 1 / (1 - read_data("salamanders")[["cover", "DOP"]].corr().iloc[0, 1] ** 2)
    np.testing.assert_allclose(fit.vif().vif, [expected, expected, np.nan])
    assert fit.update("~ 1").vif().empty


def test_intervals_at_another_level():
    fit = fitted(CBPP, "cbpp", "binomial")
    wald = fit.confint(level=0.8)[["lower", "upper"]].to_numpy()
    np.testing.assert_allclose(wald[[1, 4]], [(-1.38531046, -0.59935412), (0.44975254, 0.91717116)], rtol=1e-3)
    np.testing.assert_array_equal(fit.summary(0.8).table[["lower", "upper"]], wald[:5])
    profile = fit.confint("profile", "factor(period)2", level=0.8)
    assert (profile.lower[0], profile.upper[0]) == pytest.approx((-1.3947548, -0.60685813), rel=1e-3)
    half, most = (fit.confint("bootstrap", "factor(period)2", replicates=40, level=level) for level in (0.5, 0.9))
    assert most.lower[0] < half.lower[0] < half.upper[0] < most.upper[0]
    for table, error in ((fit.ranef(0.8), "sd"), (fit.predict(scale="link", level=0.8), "se")):
        np.testing.assert_allclose(table.upper - table.estimate, stats.norm.ppf(0.9) * table[error])
    for call in (fit.confint, fit.summary, fit.ranef, fit.predict, fit.total):
        with pytest.raises(InputError, match=r"such as 0\.95; not 95"):
            call(level=95)


def test_vcov_is_labelled_and_summary_is_what_is_printed():
    fit = fitted("count ~ mined + (1|site)", "salamanders", zi="~mined")
    labels = ["(Intercept)", "minedyes", "zi:(Intercept)", "zi:minedyes", "sd((Intercept)|site)"]
    assert fit.vcov.index.tolist() == fit.vcov.columns.tolist() == labels
    np.testing.assert_allclose(np.diag(fit.vcov), fit.coefficients.se**2)
    assert str(fit.summary()) == str(fit) and "AICc 1908.56, BIC 1930.81" in str(fit)
    assert fit.summary().table.estimate.tolist() == fit.estimates.tolist()


def test_checks_are_typed_and_name_a_remedy_that_passes():
    table = read_data("quine").rename(columns={"Days": "<b>days</b>"})
    fit = fitted("`<b>days</b>` ~ Eth + Sex", table, method="auto")
    checks = fit.check()
    assert not checks.passed and "dispersion" in checks.failed
    pearson = fit.residuals("pearson")
    assert checks["dispersion"].statistic == pytest.approx(pearson @ pearson / (146 - 3))
    remedy = checks["dispersion"].remedy
    assert fit.update(remedy.formula, family=remedy.family, zi=remedy.zi).check()["dispersion"].passed
    assert "FAIL  Dispersion." in str(checks)
    assert "<b>days" not in checks._repr_html_() and "&lt;b&gt;days" in checks._repr_html_()
    assert checks.table.key[~checks.table.passed].tolist() == checks.failed
    assert checks.plot("rootogram").axes
    with pytest.raises(InputError, match="Did you mean 'Age'"):
        fit.check(time="age")
    with pytest.raises(InputError, match="Did you mean 'pearson'"):
        fit.residuals("Pearson")
