"""Which model the results are about, and that the answer's sentences hold the numbers of the tables below it."""

import re

import numpy as np
import pandas as pd
import pytest

from glmmbench import InputError, Model
from glmmbench.model.cases.case import case_from_data, case_from_models, case_names
from glmmbench.report.exhibits.references import REFERENCES

from catalogue import read_data

NUMBER = r"(−?[\d,.]*\d(?:e[−+]\d+)?)"


def value(text):
    return float(text.replace("−", "-").replace(",", ""))


@pytest.mark.parametrize(
    ("families", "options", "chosen"),
    [
        (["poisson", "nbinom2"], {}, "nbinom2"),
        (["gaussian", "poisson", "nbinom2"], {}, "nbinom2"),
        (["poisson", "quasipoisson"], {}, "quasipoisson"),
        (["poisson", "nbinom2"], {"choose": "poisson"}, "poisson"),
        (["poisson", "nbinom2"], {"priors": {"fixef": "normal(0, 3)"}}, "poisson"),
    ],
)
def test_the_chosen_model_alone_is_checked(exhibits_of, families, options, chosen):
    found = exhibits_of(case_from_data(read_data("quine"), "Days ~ Eth", families, **options))
    assert (found["answer"].model, found["answer"].method) == (chosen, "auto")
    assert {each.model for each in found.values() if each.passed is not None or each.key == "effects"} == {chosen}
    (why,) = (point for point in found["answer"].points if point.link == "aic")
    assert why.text == found["aic"].reading and why.warning == ("choose" in options)


def test_a_lower_aic_of_another_response_or_other_rows_does_not_win(exhibits_of, said):
    frame = read_data("quine").assign(weeks=lambda rows: rows.Days // 7)
    models = {
        "days": Model("Days ~ Eth", frame, "nbinom2"),
        "weeks": Model("weeks ~ Eth", frame, "nbinom2"),
        "weeks-plain": Model("weeks ~ 1", frame, "nbinom2"),
        "fewer": Model("Days ~ Eth", frame, "nbinom2", drop_rows=range(1, 20)),
    }
    found = exhibits_of(case_from_models(models))
    assert found["answer"].model == "days" and "cannot rank “days”" in said(found, "Why this one")
    assert {row[1] for row in found["effects-by-model-table"].table.rows} == {"days", "fewer"}


def test_an_unknown_model_cannot_be_chosen():
    with pytest.raises(InputError, match="nbinom2"):
        case_from_data(read_data("quine"), "Days ~ Eth", ["poisson", "nbinom2"]).choosing("nbinom")


def test_a_close_rival_that_changes_a_conclusion_is_a_warning(exhibits_of):
    """x and z are nearly one, so x is clear only without z."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    frame = pd.DataFrame({"x": x, "z": x + rng.normal(0, 0.05, 200), "y": rng.poisson(np.exp(1 + 0.2 * x))})
    found = exhibits_of(case_from_data(frame, ["y ~ x", "y ~ x + z"], choose="m1-poisson"))
    point = found["answer"].points[-1]
    assert point.warning and "In “m2-poisson”, the effect of x is not clear." in point.text
    assert not found["effects-by-model"].folded


def test_a_trend_is_compared_however_each_model_writes_it(exhibits_of):
    rng = np.random.default_rng(1)
    year = np.repeat(np.arange(1990, 2020), 5)
    frame = pd.DataFrame({"year": year, "y": rng.poisson(np.exp(2 - 0.03 * (year - 1990)))})
    found = exhibits_of(case_from_data(frame, ["y ~ year", "y ~ I((year - 1990)/10)", "y ~ poly(year, 2)"]))
    plain, decades, curve = (row[3] for row in sorted(found["effects-by-model-table"].table.rows))
    assert plain == decades == pytest.approx(curve, abs=0.002) == pytest.approx(np.exp(-0.03), abs=0.01)


def test_near_separation_does_not_hide_an_effect(built_in, cells):
    found = built_in("culcita")
    assert cells(found["terms"], "ttt")["Test"] == "likelihood ratio" and cells(found["terms"], "ttt")["p"] < 0.001
    assert cells(found["answer"], "ttt: both against none")["Upper 95%"] < 1
    assert "Hauck" in found["methods"].paragraph and "whole term" in found["contrasts"].reading
    assert "In “prior”, the effect of ttt lies outside" in found["effects-by-model"].reading


def test_a_curve_is_described_by_the_extremes_of_its_plot(analyse):
    rng, year = np.random.default_rng(1), np.repeat(np.arange(1990, 2020), 5)
    frame = pd.DataFrame({"year": year, "y": rng.poisson(np.exp(3 - ((year - 1999) / 15) ** 2))})
    found = analyse(frame, "y ~ poly(year, 2)")
    stated = re.search(rf"falls from {NUMBER} at year = {NUMBER} to {NUMBER} at year = 2019", found["answer"].reading)
    curve = found["effects"].panels[0].layers[-1]
    assert [*map(value, stated.groups())] == pytest.approx([max(curve.y), 1999, min(curve.y)], rel=0.005)


@pytest.mark.parametrize("curve", ["s(x)", "poly(x, 3)"])
def test_a_clear_curve_is_in_the_headline_wherever_it_is_written(analyse, curve):
    rng = np.random.default_rng(1)
    x, z = rng.uniform(size=(2, 100))
    frame = pd.DataFrame({"x": x, "z": z, "y": rng.poisson(np.exp(1.5 + 0.6 * z + np.sin(6 * x)))})
    reading = analyse(frame, f"y ~ z + {curve}")["answer"].reading
    assert "more of z" in reading and "follows a curve in x" in reading


def test_criteria_that_disagree_are_each_named(exhibits_of, sampled):
    case, rng = case_from_data(read_data("quine"), ["Days ~ 1", "Days ~ Eth"], "nbinom2"), np.random.default_rng(0)
    fits = {}
    for place, (name, model) in enumerate(case.models.items()):
        criteria = {"dic": 100.0 + place, "waic": 100.0 - place, "loo": 100.0 - place, "likelihood": "marginal"}
        fits[name] = {"mcmc": sampled(model, rng.normal(3, 0.01, (4, 1000, len(model.parameters))), criteria=criteria)}
    reading = exhibits_of(case, fits)["criteria-by-model"].reading
    assert "DIC favours “m1-nbinom2”, but WAIC and LOO favour “m2-nbinom2”" in reading


@pytest.mark.parametrize("name", case_names(default_only=True))
def test_the_answer_says_what_the_tables_hold(name, built_in):
    found = built_in(name)
    answer, points = found["answer"], {point.label: point for point in found["answer"].points}
    assert all(point.link in found for point in answer.points)

    listed = [row[1:4] for row in answer.table.rows] if answer.table else []
    assert all(ends in [row[2:5] for row in found["ratios"].table.rows] for ends in listed)
    if stated := re.search(rf"of {NUMBER} \(95% interval {NUMBER} to {NUMBER}\)", answer.reading):
        size, lower, upper = ends = [*map(value, stated.groups())]
        assert any(row == pytest.approx(ends, rel=0.006) for row in listed)
        none = float("a ratio" in answer.reading)
        assert lower > none if " higher " in answer.reading else upper < none
        if percent := re.search(rf"{NUMBER}% (higher|lower)", answer.reading):
            assert value(percent[1]) == pytest.approx(100 * abs(size - 1), rel=0.06)

    if "terms" in found:
        clear = [row[0] for row in found["terms"].table.rows if row[-1] is not None and row[-1] < 0.05]
        assert points["Terms"].text.startswith(found["terms"].reading)
        assert len(clear) > 6 or all(f"{term} (p" in found["terms"].reading for term in clear)
        assert found["terms"].reading.count(" (p ") <= len(clear)
        assert clear or answer.reading.startswith("No predictor")

    outcomes = [each.passed for each in found.values() if each.passed is not None]
    count = f"fails {outcomes.count(False)} of {len(outcomes)}" if False in outcomes else f"all {len(outcomes)}"
    assert count in points["Checks"].text and f"{len(outcomes)} checks" in found["methods"].paragraph
    advice = [each.advice.partition("the check: ")[2] for each in found.values() if each.advice and not each.folded]
    assert len({*filter(None, advice)}) == len([*filter(None, advice)])

    if lead := re.search(rf"It leads “(.+?)” by {NUMBER}", found["aic"].reading):
        first, second = found["aic"].table.rows[:2]
        assert (first[0], second[0]) == (answer.model, lead[1])
        assert value(lead[2]) == pytest.approx(second[1] - first[1], rel=0.01)

    years = re.findall(r"[a-z.] \(?(\d{4})\)", found["methods"].paragraph)
    assert {*years} <= {re.search(r"\d{4}", work)[0] for (work,) in found["methods"].table.rows}
    assert all(work in REFERENCES.values() for (work,) in found["methods"].table.rows)
