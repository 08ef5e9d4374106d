"""Marginal means, slopes and their contrasts, against emmeans, SciPy and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmmbench
from glmmbench import InputError, Model
from glmmbench.contract import Draws
from glmmbench.fitted import FittedModel
from glmmbench.inference.marginal.multiplicity import adjusted

from catalogue import TESTS, read_data

OWLS = "SiblingNegotiation ~ FoodTreatment * SexParent + ArrivalTime + offset(log(BroodSize)) + (1|Nest)"
CBPP = "cbind(incidence, size - incidence) ~ factor(period) + (1|herd)"


def fit(formula, data, method="laplace", **options):
    return glmmbench.fit(Model(formula, read_data(data) if isinstance(data, str) else data, **options), method)


@pytest.fixture(scope="module")
def owls():
    return fit(OWLS, "owls", family="nbinom2")


def test_rates_and_their_contrasts(owls, as_in_r):
    means = owls.means("FoodTreatment", by="SexParent")
    assert list(means.table) == ["FoodTreatment", "SexParent", "estimate", "se", "df", "lower", "upper"]
    assert means.pairs().contrast.tolist() == ["Deprived / Satiated"] * 2
    as_in_r(means.table, "owls", "means")
    as_in_r(means.pairs(), "owls", "pairs")
    as_in_r(means.pairs(differences=True), "owls", "differences")
    as_in_r(means.interaction(), "owls", "interaction")
    link = owls.means("FoodTreatment", by="SexParent", scale="link")
    assert np.exp(link.pairs().lower.to_numpy()) == pytest.approx(means.pairs().lower.to_numpy())


def test_chosen_values_exposure_and_level(owls, as_in_r):
    as_in_r(owls.means("FoodTreatment", at={"BroodSize": 4, "ArrivalTime": 23}, level=0.9).table, "owls", "at")
    as_in_r(owls.means("FoodTreatment", at={"ArrivalTime": 23}, offset=np.log(4), level=0.9).table, "owls", "at")


def test_tukey_for_seven_levels(as_in_r):
    means = fit("count ~ spp * mined + cover + (1|site)", "salamanders").means("spp", at={"mined": "no"})
    as_in_r(means.table, "salamanders", "means")
    as_in_r(means.pairs(), "salamanders", "pairs", rel=2e-3)


def test_odds_ratios_against_a_control(as_in_r):
    means = fit(CBPP, "cbpp", family="binomial").means("period")
    as_in_r(means.table, "cbpp", "means")
    as_in_r(means.against(1), "cbpp", "against")
    assert means.against("3").contrast.tolist() == ["1 / 3", "2 / 3", "4 / 3"]


def test_a_link_without_ratios(as_in_r):
    means = fit(CBPP, "cbpp", family="binomial", link="probit").means("factor(period)")
    as_in_r(means.table, "probit", "means")
    as_in_r(means.pairs(), "probit", "pairs", rel=2e-3)
    assert "Differences on the probit scale" in repr(means.pairs())


@pytest.mark.parametrize("link", ["sqrt", "inverse", "identity"])
def test_any_link_gives_the_cells_means(link):
    quine = read_data("quine")
    table, cells = fit("Days ~ Age", quine, link=link).means("Age").table, quine.groupby("Age").Days
    assert table.estimate.tolist() == pytest.approx(cells.mean().tolist(), rel=1e-4)
    assert table.se.tolist() == pytest.approx(np.sqrt(cells.mean() / cells.size()).tolist(), rel=1e-3)
    assert (table.lower < table.estimate).all() and (table.estimate < table.upper).all()


def test_satterthwaites_degrees_of_freedom(as_in_r):
    formula = "angle ~ recipe * factor(temp) + (1|replicate) + (1|recipe:replicate)"
    means = fit(formula, "cake", None, family="gaussian", drop_rows=[3, 50, 51, 120, 200]).means("recipe")
    as_in_r(means.table, "cake", "means")
    as_in_r(means.pairs(), "cake", "pairs")


def test_the_whole_mean_of_a_hurdle(as_in_r):
    hurdle = fit("count ~ mined * cover + (1|site)", "salamanders", family="truncated_poisson", zi="~ mined + DOP")
    as_in_r(hurdle.means("mined", scale="zero").table, "hurdle", "zero")
    whole = hurdle.means("mined").table
    # emmeans has the same errors, but intervals that are symmetric and may pass 0.
    as_in_r(
        whole.assign(lower=whole.estimate - 1.959964 * whole.se, upper=whole.estimate + 1.959964 * whole.se),
        "hurdle",
        "whole",
        rel=3e-3,
    )


@pytest.mark.parametrize("family", ["poisson", "truncated_nbinom2"])
def test_the_whole_mean_is_the_datas_where_each_cell_has_its_own(family):
    frame = read_data("salamanders")
    means = fit("count ~ mined", frame, family=family, zi="~ mined").means("mined")
    assert means.table.estimate.tolist() == pytest.approx(frame.groupby("mined")["count"].mean().tolist(), rel=1e-4)


def test_slopes_of_a_curve(as_in_r):
    slopes = fit("count ~ mined * poly(cover, 2) + spp", "salamanders").slopes("cover", by="mined", at={"cover": 0.5})
    as_in_r(slopes.table, "curve", "slopes")
    as_in_r(slopes.pairs(), "curve", "pairs")


def test_slopes_on_the_response_scale_and_equal_slopes(owls):
    slopes = owls.slopes("ArrivalTime", by="SexParent", scale="response").table.estimate
    coefficient = owls.coefficients.set_index("term").estimate["ArrivalTime"]
    assert slopes.tolist() == pytest.approx((coefficient * owls.means("SexParent").table.estimate).tolist(), rel=1e-6)
    assert owls.slopes("ArrivalTime", by="SexParent").pairs()[["estimate", "p"]].values.tolist() == [[0, 1]]


def test_an_empty_cell_is_not_estimable(as_in_r):
    quine = fit("Days ~ Age * Lrn + Sex", "quine")
    as_in_r(quine.means("Age").table, "empty_cell", "means")
    as_in_r(quine.means("Age", by="Lrn").pairs(), "empty_cell", "pairs")
    assert quine.means("Sex").table.estimate.isna().all() and "not estimable" in repr(quine.means("Sex"))
    as_in_r(quine.means("Sex").pairs(), "empty_cell", "sex")
    crossed = fit("Days ~ interaction(Age, Lrn) + Sex", "quine")
    as_in_r(crossed.means("Age").table, "empty_cell", "means")


@pytest.mark.parametrize("formula", ["y ~ trt/site", "y ~ trt + site", "y ~ site + trt"])
def test_a_nested_factor_is_averaged_within_its_parent(formula):
    frame = pd.read_csv(TESTS / "data/faults/nested.csv")
    nested = fit(formula, frame)
    assert nested.means("trt").pairs()[["estimate", "p"]].values[0] == pytest.approx([1, 1], abs=1e-4)
    sites = nested.means("site").table.set_index(["trt", "site"]).estimate
    assert sites.to_dict() == pytest.approx(frame.groupby(["trt", "site"]).y.mean().to_dict(), rel=1e-5)


@pytest.mark.parametrize("baseline", ["a", "b"])
def test_a_separated_level_takes_no_other_with_it(baseline):
    frame = pd.DataFrame({"f": list("aabbcc"), "y": [0, 0, 3, 5, 2, 2]})
    means = fit("y ~ f", frame, levels={"f": baseline}).means("f", at={"f": list("abc")})
    assert means.table.estimate.tolist() == pytest.approx([np.nan, 4, 2], rel=1e-4, nan_ok=True)
    assert means.pairs().se.tolist() == pytest.approx([np.nan, np.nan, 2 * np.sqrt(3 / 8)], rel=1e-3, nan_ok=True)


def test_many_factors_need_no_full_grid():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({f"f{k}": rng.choice(list("abcd"), 400) for k in range(20)}).assign(y=rng.normal(size=400))
    wide = fit("y ~ .", frame, family="gaussian")
    assert wide.means("f0").against().estimate.tolist() == pytest.approx(wide.estimates[1:4].tolist())


def test_a_samplers_means_summarise_its_draws():
    model = Model("Days ~ Eth + Sex", read_data("quine"))
    draws = np.random.default_rng(1).normal([3, -0.5, 0.2], 0.3, (2, 500, 3))
    means = FittedModel(model, draws.mean(axis=(0, 1)), draws=Draws(draws)).means("Eth", level=0.8)
    for row, values in ((means.table.iloc[1], draws @ [1, 1, 0.5]), (means.against().iloc[0], draws[..., 1])):
        expected = [np.exp(values).mean(), np.exp(values).std(ddof=1), *np.quantile(np.exp(values), [0.1, 0.9])]
        assert row[["estimate", "se", "lower", "upper"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("means", "df"), [(3, 1.0), (3, 4.5), (7, 2.0), (7, 30.0), (40, 9.0), (5, np.inf), (60, np.inf)]
)
def test_tukeys_distribution_is_scipys(means, df):
    t = np.resize([0.0, 0.5, 2.0, 3.3, 5.0], means * (means - 1) // 2)
    reach, p = adjusted(t, np.full(len(t), df), 0.9, "tukey")
    assert stats.studentized_range.sf(np.sqrt(2) * reach[0], means, df) == pytest.approx(0.1, rel=1e-4)
    assert p[:5] == pytest.approx(stats.studentized_range.sf(np.sqrt(2) * t[:5], means, df), rel=1e-4)


def test_names_stay_text_and_numbers_unrounded():
    frame = pd.DataFrame({"p": ["<b>", "<b>", "$x$", "$x$"], "y": [1, 2, 3, 7]})
    means = fit("y ~ p", frame).means("p", by=None)
    assert "<b>" not in means._repr_html_() + means.pairs()._repr_html_()
    assert means.pairs().estimate[0] == pytest.approx(10 / 3, rel=1e-5)
    assert means.plot().axes


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fit: fit.means("Food"), "Unknown predictor"),
        (lambda fit: fit.means("Nest"), "random groups"),
        (lambda fit: fit.means("SexParent", by="SexParent"), "twice"),
        (lambda fit: fit.means("SexParent", at={"FoodTreatment": "Fed"}), "Unknown level of FoodTreatment"),
        (lambda fit: fit.means("SexParent", at={"ArrivalTime": "late"}), "is a number"),
        (lambda fit: fit.means("SexParent", at={"BroodSize": 0}), "undefined"),
        (lambda fit: fit.means("SexParent", at={"BroodSize": 2}, offset=0), "offset"),
        (lambda fit: fit.means("SexParent", scale="zero"), "no zero part"),
        (lambda fit: fit.means("SexParent", level=95), "between 0 and 1"),
        (lambda fit: fit.means("SexParent").against("Chick"), "Unknown level of SexParent"),
        (lambda fit: fit.means("SexParent").against(adjust="tukey"), "all pairs"),
        (lambda fit: fit.means("SexParent").interaction(), "two predictors"),
        (lambda fit: fit.means("ArrivalTime").pairs(), "nothing to compare"),
        (lambda fit: fit.slopes("SexParent"), "no slope"),
        (lambda fit: fit.slopes("BroodSize"), "offset"),
    ],
)
def test_nonsense(owls, call, cause):
    with pytest.raises(InputError, match=cause):
        call(owls)


def test_a_broken_stick_has_a_slope_on_either_side_and_none_at_its_break():
    frame = pd.DataFrame({"x": np.arange(10.0), "y": [1, 3, 2, 5, 4, 7, 20, 16, 15, 9]})
    slopes = fit("y ~ x * I(x > 5)", frame, family="gaussian").slopes("x", at={"x": [2, 5, 8]}).table
    left, right = (np.polyfit(part.x, part.y, 1)[0] for part in (frame[:6], frame[6:]))
    assert slopes.estimate.tolist() == pytest.approx([left, np.nan, right], rel=1e-5, nan_ok=True)


def test_interaction_contrasts_of_unequal_factors():
    quine = read_data("quine")
    cells = quine.groupby(["Eth", "Age"]).Days.mean()
    found = fit("Days ~ Eth * Age", quine).means(["Age", "Eth"]).interaction().set_index("contrast").estimate
    assert len(found) == 6
    assert found["(F1 / F3) / (A / N)"] == pytest.approx(cells.A.F1 / cells.A.F3 / (cells.N.F1 / cells.N.F3), rel=1e-5)
