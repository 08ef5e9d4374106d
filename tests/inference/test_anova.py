"""Tests of terms and of nested fits, against car, lmerTest and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmmbench
from glmmbench import InputError, Model

from catalogue import TESTS, read_data

OWLS = "SiblingNegotiation ~ FoodTreatment * SexParent + ArrivalTime + offset(log(BroodSize)) + (1|Nest)"
CAKE = "angle ~ recipe * factor(temp) + (1|replicate) + (1|recipe:replicate)"


def fit(formula, data, method=None, **options):
    return glmmbench.fit(Model(formula, read_data(data) if isinstance(data, str) else data, **options), method)


@pytest.mark.parametrize("levels", [{}, {"FoodTreatment": "Satiated", "SexParent": "Male"}])
def test_owls_as_car_and_drop1_have_them_whatever_the_baselines(as_in_r, levels):
    owls = fit(OWLS, "owls", "laplace", family="nbinom2", levels=levels)
    assert list(owls.anova()) == ["term", "df", "statistic", "p"]
    as_in_r(owls.anova(), "owls", "wald_2")
    as_in_r(owls.anova(type=3), "owls", "wald_3")
    as_in_r(owls.anova(test="lrt"), "owls", "drop1")


def test_terms_of_many_columns(as_in_r):
    as_in_r(fit("count ~ spp * mined + cover + (1|site)", "salamanders", "laplace").anova(), "salamanders", "wald_2")


def test_the_zero_part(as_in_r):
    options = {"family": "truncated_poisson", "zi": "~ mined + DOP"}
    hurdle = fit("count ~ mined * cover + (1|site)", "salamanders", "laplace", **options)
    as_in_r(table := hurdle.anova(), "hurdle", "wald_2")
    assert table.component.tolist() == ["cond"] * 3 + ["zi"] * 2
    # A hurdle's zero part is a logistic regression of its own.
    zeros = fit("I(count == 0) ~ mined + DOP", "salamanders", family="binomial").anova(test="lrt", terms="DOP")
    assert hurdle.anova(test="lrt", terms="zi:DOP").statistic[0] == pytest.approx(zeros.statistic[0], abs=1e-4)


def test_a_dispersion_formula():
    """Bartlett's statistic before his correction."""
    quine = read_data("quine")
    found = fit("Days ~ Age", quine, family="gaussian", disp="~ Age").anova(test="lrt", terms="disp:Age")
    sizes, variances = quine.groupby("Age").size(), quine.groupby("Age").Days.var(ddof=0)
    expected = len(quine) * np.log(sizes @ variances / len(quine)) - sizes @ np.log(variances)
    assert (found.df[0], found.statistic[0]) == pytest.approx((3, expected), abs=1e-4)


@pytest.mark.parametrize("reml", [None, True])
def test_f_tests_are_lmertests(as_in_r, reml):
    cake = fit(CAKE, "cake", family="gaussian", reml=reml, drop_rows=[3, 50, 51, 120, 200])
    as_in_r(cake.anova(), "cake", "f_2", rel=2e-4)
    as_in_r(cake.anova(type=3), "cake", "f_3", rel=2e-4)


def test_likelihood_ratios_of_both_types_in_a_three_way_design(as_in_r):
    quine = fit("Days ~ Eth * Sex * Age", "quine")
    as_in_r(quine.anova(test="lrt", terms=list(quine.anova().term)), "quine", "lrt_2")
    as_in_r(quine.anova(type=3, test="lrt"), "quine", "lrt_3")


def test_an_empty_cell(as_in_r):
    fits = [fit("Days ~ Age * Lrn + Sex", "quine", levels=each) for each in ({}, {"Age": "F3", "Lrn": "SL"})]
    for each in fits:
        as_in_r(each.anova(test="lrt", terms=["Age", "Lrn", "Sex", "Lrn : Age"]), "empty_cell", "lrt_2")
    for kind in (2, 3):
        first, second = (each.anova(kind)[["df", "statistic"]].to_numpy() for each in fits)
        assert first == pytest.approx(second, rel=1e-4, nan_ok=True)
    assert np.isnan(fits[0].anova(3).p[1]) and "No test of Lrn" in repr(fits[0].anova(3))


@pytest.mark.parametrize("kind", [2, 3])
def test_a_treatment_over_nested_sites(kind):
    """Its sites have the same rates under both treatments."""
    table = fit("y ~ trt/site", pd.read_csv(TESTS / "data/faults/nested.csv")).anova(kind)
    assert (table.df[0], table.p[0]) == pytest.approx((1, 1), abs=1e-4)


def test_a_separated_term_has_no_wald_test_but_a_likelihood_ratio():
    frame = pd.DataFrame({"f": list("aabbcc"), "x": [0, 1] * 3, "y": [0, 0, 3, 5, 2, 6]})
    separated = fit("y ~ f + x", frame)
    assert np.isnan(separated.anova().p[0]) and "lrt" in repr(separated.anova())
    assert separated.anova().statistic[1] == pytest.approx(np.log(11 / 5) ** 2 / (1 / 11 + 1 / 5), rel=1e-3)
    assert separated.anova(test="lrt").statistic[0] == pytest.approx(32 * np.log(1.5), rel=1e-4)


def test_reml_fits_are_compared_by_maximum_likelihood_unless_both_ask_for_it():
    formulas = "Reaction ~ 1 + (1|Subject)", "Reaction ~ Days + (1|Subject)", "Reaction ~ Days + (Days|Subject)"
    default, restricted = ([fit(f, "sleepstudy", family="gaussian", reml=r) for f in formulas] for r in (None, True))
    # lme4's anova(), and with refit = FALSE
    assert glmmbench.anova(*default).statistic.tolist() == pytest.approx([116.462, 42.139], abs=2e-3)
    assert restricted[1].anova(test="lrt").statistic[0] == pytest.approx(116.462, abs=2e-3)
    slopes = glmmbench.anova(restricted[2], restricted[1])
    assert slopes.statistic[0] == pytest.approx(42.837, abs=2e-3)
    assert slopes.p[0] == pytest.approx(stats.chi2.sf(slopes.statistic[0], [1, 2]).mean())
    with pytest.raises(InputError, match="REML fits with different fixed effects"):
        glmmbench.anova(*restricted[:2])
    with pytest.raises(InputError, match="REML fits and others"):
        glmmbench.anova(default[1], restricted[2])


def test_both_models_have_one_objective():
    pairs = pd.read_csv(TESTS / "data/faults/pairs.csv")
    small, large = (fit(f, pairs, "quadrature", family="binomial") for f in ("y ~ 1 + (1|g)", "y ~ x + (1|g)"))
    exact = 2 * (large.loglik - small.loglik)
    assert fit("y ~ x + (1|g)", pairs, family="binomial").anova(test="lrt").statistic[0] == pytest.approx(
        exact, abs=0.01
    )
    rough = fit("y ~ 1 + (1|g)", pairs, "laplace", family="binomial")
    assert glmmbench.anova(rough, large).statistic[0] == pytest.approx(exact, abs=0.01)


def test_the_bootstrap_finds_the_exact_test_that_chi_squared_misses():
    frame = pd.DataFrame({"f": list("aaabbb"), "y": [1.0, 2.2, 3.1, 3.0, 4.4, 4.9]})
    exact, small = stats.ttest_ind(frame.y[:3], frame.y[3:]).pvalue, fit("y ~ f", frame, family="gaussian")
    assert small.anova().p[0] == pytest.approx(exact, rel=1e-4)
    assert small.anova(test="lrt").p[0] < exact / 3
    assert small.anova(test="bootstrap").p[0] == pytest.approx(exact, abs=3 * np.sqrt(exact / 1000))
    again = glmmbench.anova(small.update("~ 1"), small, test="bootstrap", replicates=50, seed=3)
    assert again.p[0] == small.anova(test="bootstrap", replicates=50, seed=3).p[0]


def test_the_only_column_can_be_dropped():
    frame = pd.DataFrame({"x": [1.0, 1, 1], "y": [2, 3, 4]})
    assert fit("y ~ 0 + x", frame).anova(test="lrt").statistic[0] == pytest.approx(2 * (9 * np.log(3) - 6), rel=1e-5)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"formula": "Days ~ Eth + Sex", "drop_rows": [1]}, "different rows"),
        ({"formula": "I(Days + 1) ~ Eth + Sex"}, "different responses"),
        ({"formula": "Days ~ Eth + Sex", "weights": "Days + 1"}, "different weights"),
        ({"formula": "Days ~ Age"}, "not nested: the larger has no EthN"),
        ({"formula": "Days ~ Eth + Sex", "link": "sqrt"}, "links are log and sqrt"),
        ({"formula": "Days ~ Eth + Sex", "family": "gaussian", "link": "log"}, "poisson is no special case"),
        ({"formula": "Days ~ 0 + Eth"}, "same model"),
        ({"formula": "Days ~ Eth + Sex", "family": "quasipoisson"}, "no likelihood"),
        ({"formula": "Days ~ Eth + Sex", "priors": {"fixef": "normal(0, 3)"}}, "priors"),
    ],
)
def test_fits_that_cannot_be_compared(other, cause):
    with pytest.raises(InputError, match=cause):
        glmmbench.anova(fit("Days ~ Eth", "quine"), fit(data="quine", **other))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"terms": "Eht"}, "Did you mean 'Eth'"),
        ({"terms": "(1|Age)"}, "random term"),
        ({"type": 1}, "2 or 3"),
        ({"test": "score"}, "Unknown test"),
        ({"test": "bootstrap", "replicates": 5}, "replicates"),
    ],
)
def test_nonsense(options, cause):
    with pytest.raises(InputError, match=cause):
        fit("Days ~ Eth", "quine").anova(**options)


def test_type_3_with_a_sparse_factor_beside_a_raw_year():
    """By least squares, the test of a slope at the average of all levels is that of the mean of their own slopes."""
    rng, levels = np.random.default_rng(4), 30
    frame = pd.DataFrame({"f": np.arange(3000) % levels, "year": rng.uniform(1990, 2020, 3000)})
    frame["y"] = 0.004 * frame.year + rng.normal(size=3000)
    found = fit("y ~ factor(f) * year", frame, family="gaussian")
    assert found.model.cond.fixed.sparse is not None
    lines = [stats.linregress(rows.year, rows.y) for _, rows in frame.groupby("f")]
    spreads = frame.groupby("f").year.var().to_numpy() * 99
    variance = np.mean([line.stderr**2 for line in lines] * spreads)
    expected = sum(line.slope for line in lines) ** 2 / (variance / spreads).sum()
    assert found.anova(3, terms="year").statistic[0] == pytest.approx(expected, rel=1e-5)
