"""Designs and effects in words: the rows and the values that they stand for, and the nonsense that is refused."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit, ndtri

import glmmbench
from glmmbench.studies.power.design import read_design
from glmmbench.studies.power.effects import read_effects
from glmmbench.studies.power.sources import source_of
from glmmbench.studies.truth import by_label

FORMULA = "count ~ treatment + (1|plot)"
DESIGN = "12 plots; 5 visits per plot; treatment = control, burnt between plots"
EFFECTS = "mean = 10; treatment = +50%; sd(plot) = 0.4"


def rows(words):
    return read_design(words, ["plot", "block", "year"]).table(np.random.default_rng(1))


def truth(formula, design, effects, **options):
    source = source_of(formula, design, None, options)
    (stated,) = read_effects(effects).values()
    return by_label(source.model, source.population(source.own_size, stated).values)


@pytest.mark.parametrize(
    "words",
    [
        DESIGN,
        "12 plots, 5 visits each, treatment: control, burnt among plots.",
        "treatment = control vs burnt\n6 plots per treatment\n5 visits in each plot",
    ],
)
def test_a_treatment_between_plots_gives_each_plot_one_level(words):
    table = rows(words)
    assert table.treatment.cat.categories.tolist() == ["control", "burnt"]
    assert sorted(map(tuple, pd.crosstab(table["plot"], table.treatment).to_numpy())) == [(0, 5)] * 6 + [(5, 0)] * 6


def test_a_factorial_in_blocks_is_complete_in_each_block():
    table = rows(
        "3 blocks; 4 plots per block; fire = no, yes between plots; fence = no, yes between plots; "
        "year = 0 to 4 within plots; cover = normal(50, 10) per plot; rain = uniform(0, 1); area = 2"
    )
    assert table.groupby(["block", "fire", "fence", "year"], observed=False).size().tolist() == [1] * 60
    by_plot = table.groupby("plot", observed=False).nunique().drop_duplicates().to_dict("records")
    assert by_plot == [{"block": 1, "fire": 1, "fence": 1, "year": 5, "cover": 1, "rain": 5, "area": 1}]
    assert table.cover.nunique() == 12


def test_crossed_units_are_shared():
    assert rows("4 plots; 3 years across plots").nunique().tolist() == [4, 3]
    assert rows("4 plots; 3 years per plot").nunique().tolist() == [4, 12]


@pytest.mark.parametrize("effect", ["treatment = +50%", "treatment=x1.5", "burnt = to 15", "burnt = 0.4054651 link"])
def test_an_effect_may_be_said_in_several_ways(effect):
    values = truth(FORMULA, DESIGN, f"mean = 10, {effect}, sd(plots) = 40%")
    assert list(values.values()) == pytest.approx([math.log(10), math.log(1.5), math.log(1 + 0.4**2) ** 0.5])


def test_the_mean_is_that_of_the_first_year_and_the_usual_covariate():
    design = "30 plots; year = 2020 to 2024 within plots; cover = normal(50, 10); area = 2"
    values = truth("y ~ year + cover + offset(log(area))", design, {"mean": 8, "year": "-5%", "cover": "x1.01"})
    assert 2 * math.exp(np.dot(list(values.values()), [1, 2020, 50])) == pytest.approx(8)


def test_each_predictor_has_its_own_link():
    design = "30 tanks; dose = low, high between tanks; n = 20"
    values = truth("dead ~ dose", design, "mean = 20%; dose = to 40%", family="binomial", link="probit", weights="n")
    assert list(values.values()) == pytest.approx([ndtri(0.2), ndtri(0.4) - ndtri(0.2)])
    effects = "mean = 2; zeros = 0.2; zi:dose = x3; theta = 4; disp:dose = to 2"
    values = truth("y ~ 1", design, effects, family="nbinom2", zi="~dose", disp="~dose")
    assert list(values.values()) == pytest.approx([math.log(2), logit(0.2), *np.log([3, 4, 0.5])])


def test_a_pilot_keeps_its_treatments_in_proportion_at_any_size():
    frame = pd.DataFrame({"plot": np.arange(12).repeat(3), "treatment": np.repeat(["a", "b"], 18)})
    frame["count"] = np.random.default_rng(1).poisson(5 + frame["plot"] % 5 * 3)
    fit = glmmbench.fit(glmmbench.Model(FORMULA, frame))
    source = source_of(fit, None, "plots", {})
    for size in (6, 12, 16, 30):
        model, values, *_ = source.population(size, {"treatment": "x2"})
        assert (len(model.layout.blocks[0].term.levels), model.cond.matrix[:, 1].mean()) == (size, 0.5)
        assert values == pytest.approx([fit.estimates[0], math.log(2), fit.estimates[2]])
    by_rows = source_of(fit, None, "rows", {}).population(60, {}).source
    assert np.bincount(by_rows.layout.blocks[0].term.codes).tolist() == [5] * 12


def test_an_effect_stated_for_a_pilot_replaces_its_interactions():
    frame = pd.DataFrame({"y": [2, 4, 3, 12], "a": [*"uvuv"], "b": [*"ppqq"]})
    source = source_of(glmmbench.Model("y ~ a * b", pd.concat([frame] * 2)), None, None, {})
    assert np.exp(source.population(8, {"a": "x3"}).values) == pytest.approx([2, 3, 1.5, 1], rel=1e-5)


def test_a_pilot_without_spread_between_groups_must_be_given_one():
    frame = pd.DataFrame({"plot": np.arange(8).repeat(2), "treatment": [*"aabb"] * 4, "count": [4, 6] * 8})
    source = source_of(glmmbench.Model(FORMULA, frame), None, None, {})
    with pytest.raises(glmmbench.InputError, match=re.escape("puts sd(plot) at 0")):
        source.population(8, {"treatment": "x2"})
    assert source.population(8, {"treatment": "x2", "sd(plot)": "0.3"}).values[2] == 0.3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"design": None}, "needs a design"),
        ({"design": "twelve plots"}, "Cannot read 'twelve plots'"),
        ({"design": DESIGN.replace(" per plot", "")}, "'5 visits per plot' if each has its own"),
        ({"design": DESIGN.replace(" between plots", "")}, "between plots' if each gets one value"),
        ({"design": DESIGN.replace("between", "within")}, "between visits' if each of those gets one"),
        ({"design": DESIGN.replace("plot", "site")}, "The formula uses plot, which the design does not state"),
        ({"design": DESIGN.replace("12 plots", "12 plots per visit")}, "goes in a circle"),
        ({"design": DESIGN.replace("12", "999999999")}, "the limit is"),
        ({"design": f"{DESIGN}; count = 3"}, "which is the response"),
        ({"model": "count ~ treatment", "effects": "mean = 10; treatment = x2"}, "no replicates"),
        ({"model": "cbind(dead, alive) ~ treatment", "family": "binomial"}, "how many trials"),
        ({"model": "count ~ 1 + (1|plot)"}, "no fixed term to test"),
        ({"model": "owls"}, "A pilot brings its own design"),
        ({"family": "nbinom2"}, "theta, the dispersion"),
        ({"family": "quasipoisson"}, "no distribution"),
        ({"design": f"{DESIGN}; w = 3", "weights": "w"}, "count as several"),
        ({"effects": "mean = 10; treatment = x2"}, "sd(plot), the SD between groups on the log scale"),
        ({"effects": EFFECTS.replace("+50%", "1.5")}, "unclear with the log link"),
        ({"effects": EFFECTS.replace("+50%", "50%")}, "unclear with the log link"),
        ({"effects": EFFECTS.replace("+50%", "-100%")}, "a fall less than 100%"),
        ({"effects": EFFECTS.replace("+50%", "x1")}, "nothing to detect"),
        ({"effects": EFFECTS.replace("+50%", "x2, x3")}, "put 'or' between them"),
        ({"effects": EFFECTS.replace("+50%", "x1e30")}, "cannot be drawn from"),
        ({"effects": EFFECTS.replace("treatment", "treatmnt")}, "Did you mean 'treatment'"),
        ({"effects": EFFECTS.replace("0.4", "4")}, "on the log scale"),
        ({"effects": EFFECTS.replace("0.4", "-1")}, "must be 0 or more"),
        ({"effects": EFFECTS.replace("10", "0")}, "must be above 0"),
        ({"family": "binomial"}, "a chance between 0 and 1"),
        ({"sizes": [2, 12]}, "With 2 plots"),
        ({"sizes": [7.5]}, "whole numbers"),
        ({"vary": "treatment"}, "Choose from: plot, visits"),
        ({"test": "plot"}, "Unknown term 'plot'"),
        ({"levels": {"treatment": "burnt"}}, "Its first level is the baseline"),
        ({"target": 80}, "between 0 and 1"),
        (
            {
                "model": "count ~ treatment * year + (1|plot)",
                "design": "12 plots; treatment = a, b between plots; year = 2020 to 2024 within plots",
                "effects": "mean = 10; treatment:year = -5%; sd(plot) = 0.4",
            },
            "count year from 0",
        ),
        (
            {
                "model": "count ~ treatment + fence",
                "design": "treatment = a, b; 4 blocks; 1 plot per block and treatment; fence = no, yes between plots",
            },
            "confounds",
        ),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_nonsense_is_refused_before_any_work(tmp_path, change, words):
    with pytest.raises(glmmbench.InputError, match=re.escape(words)):
        glmmbench.power(**{"model": FORMULA, "design": DESIGN, "effects": EFFECTS, "out": tmp_path} | change)
    assert not (tmp_path / "results").exists()
