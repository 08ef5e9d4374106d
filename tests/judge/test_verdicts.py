"""Verdicts on optimisers: faults are caught and named, and right answers pass."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from glmmbench.contract import Fit, Settings
from glmmbench.engine.em import em_steps, fit_em
from glmmbench.engine.laplace.fit import LaplaceEvaluator, fit_laplace
from glmmbench.engine.quadrature.fit import fit_quadrature
from glmmbench.judge.verdicts import Entry, Verdict, judge_model
from glmmbench.model.model import Model
from glmmbench.run.discovery import load_method

from catalogue import REFERENCES, read_data, reference_model

FAULTY = Path(__file__).parent / "plugins" / "faulty.py"
POOR_LAPLACE = {"owls-lognormal", "culcita", "culcita-prior", "grouseticks", "verbagg"}
FAR_LAPLACE = {"owls-lognormal", "culcita"}


def verdict_on(fit, aim="laplace"):
    return judge_model(fit.model, [Entry("method", aim, fit)])[0]


def verdict_on_r(reference_id):
    return "approximates" if reference_id in POOR_LAPLACE else "agrees"


def r_fit(reference_id):
    entry = REFERENCES[reference_id]
    estimates, se = (np.array([row.get(name, np.nan) for row in entry["coefficients"]]) for name in ("estimate", "se"))
    return Fit(reference_model(reference_id), estimates, se, entry.get("loglik"))


@pytest.mark.parametrize("reference_id", REFERENCES)
def test_rs_answers_pass(reference_id):
    verdict = verdict_on(r_fit(reference_id), "exact" if "nodes" in REFERENCES[reference_id] else "laplace")
    assert verdict.verdict == verdict_on_r(reference_id), verdict.reason
    assert verdict.ranked == (reference_id not in FAR_LAPLACE), verdict.reason


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("offset", "of (Intercept) is off by"),
        ("sign", "the zero part's (Intercept) is off by"),
        ("errors", "50% too small"),
        ("early", "missed the best fit"),
        ("constant", "it reports a log-likelihood"),
    ],
)
def test_a_faulty_plug_in_is_caught_with_no_other_method_to_compare(fault, words):
    verdict = verdict_on(load_method(f"{FAULTY}:fault={fault}").fit(reference_model("owls-zip"), Settings()))
    assert (verdict.verdict, verdict.ranked) == ("differs", False)
    assert words in verdict.reason


def test_a_majority_of_wrong_methods_does_not_outvote_the_right_one():
    model = reference_model("owls-zip")
    wrong = load_method(f"{FAULTY}:fault=early").fit(model, Settings())
    entries = [Entry(name, "laplace", wrong) for name in ("laplace", "laplace-dense", "laplace-sparse")]
    verdicts = judge_model(model, [*entries, Entry("glmmtmb", "laplace", r_fit("owls-zip"))])
    assert [verdict.verdict for verdict in verdicts] == ["differs", "differs", "differs", "agrees"]


@pytest.mark.parametrize("reference_id", ["owls-zinb2", "grouseticks"])
def test_it_rules_against_our_engine_though_it_starts_from_that_engines_fit(reference_id, monkeypatch):
    model = reference_model(reference_id)
    right = fit_laplace(model)
    short = right.estimates + 0.4 * right.se
    broken = replace(right, estimates=short, loglik=LaplaceEvaluator(model)(short)[0])
    monkeypatch.setattr("glmmbench.judge.referee.referee.fit_laplace", lambda model: broken)
    verdict = verdict_on(broken)
    assert verdict.verdict == "differs"
    assert verdict.own_gap == pytest.approx(REFERENCES[reference_id]["loglik"] - broken.loglik, abs=2e-3)


def test_laplaces_bias_is_told_apart_from_a_failure_to_converge():
    fit = r_fit("culcita")
    approximation = verdict_on(fit)
    assert approximation.own_gap < 0.01 < approximation.gap
    assert "Laplace" in approximation.reason
    assert verdict_on(fit, "exact").verdict == "differs"
    assert verdict_on(fit_quadrature(fit.model), "exact").verdict == "agrees"


def test_ems_fixed_point_is_told_apart_from_em_stopped_early():
    model = reference_model("owls-zinb2")
    fit = fit_em(model)
    verdict = verdict_on(fit, "em")
    assert (verdict.verdict, verdict.ranked) == ("approximates", True)
    assert "EM's approximation" in verdict.reason
    start = fit.estimates.copy()
    start[model.layout.zi] = -3
    assert verdict_on(replace(fit, estimates=em_steps(model, start, 4), loglik=None), "em").verdict == "differs"


def test_the_units_of_a_column_change_no_verdict():
    frame = read_data("owls").assign(ArrivalTime=lambda owls: 2e6 + 1e4 * owls.ArrivalTime)
    fit = fit_laplace(Model("SiblingNegotiation ~ ArrivalTime + (1|Nest)", frame, "nbinom2"))
    assert verdict_on(fit).verdict == "agrees"
    assert verdict_on(replace(fit, se=fit.se * [1, 1.1, 1, 1])).se_ratio == pytest.approx(1.1, abs=0.01)


def crossed_table():
    rng = np.random.default_rng(5)
    g, h = rng.integers(12, size=(2, 300))
    level = rng.choice(["a", "b", "none"], 300)
    mean = np.exp(1 + rng.normal(0, 0.5, 12)[g] + rng.normal(0, 0.5, 12)[h])
    return pd.DataFrame({"y": rng.poisson(mean) * (level != "none"), "level": level, "g": g, "h": h})


@pytest.mark.parametrize("effects", ["", "+ (1|g)", "+ (1|g) + (1|h)"])
def test_a_level_of_zeros_is_named_and_not_scored(effects):
    fit = fit_laplace(Model(f"y ~ level {effects}", crossed_table()))
    for gave_up_at in (-14.0, -35.0):
        estimates, se = fit.estimates.copy(), fit.se.copy()
        estimates[2], se[2] = gave_up_at, 800.0
        verdict = verdict_on(replace(fit, estimates=estimates, se=se, at_boundary=()))
        assert verdict.verdict == "agrees", verdict.reason
        assert "levelnone" in verdict.reason
        assert verdict.unscored == [2]
    assert verdict_on(replace(fit, se=fit.se / 2)).verdict == "differs"


def test_theta_at_infinity_is_compared_where_the_limit_is_finite():
    frame = pd.DataFrame({"y": np.random.default_rng(1).binomial(8, 0.5, 200)})
    model = Model("y ~ 1", frame, "nbinom2")
    estimate, se = np.log(frame.y.mean()), frame.y.sum() ** -0.5  # the Poisson fit
    for theta in (1e6, 1e10, np.inf):
        assert verdict_on(Fit(model, np.array([estimate, theta]), np.array([se, np.nan])), "exact").verdict == "agrees"
    assert verdict_on(Fit(model, np.array([estimate, 50.0]), np.array([se, np.nan])), "exact").verdict == "differs"


def test_a_variance_at_zero_may_be_given_as_any_tiny_number():
    fit = r_fit("gopher")
    verdicts = [verdict_on(replace(fit, estimates=np.append(fit.estimates[:-1], sd))).verdict for sd in (0, 1e-3, 0.2)]
    assert verdicts == ["agrees", "agrees", "differs"]


def test_it_declines_to_rank_where_laplace_has_spikes_and_quadrature_cannot_reach():
    model = Model("y ~ 1 + (1|g) + (1|h) + (1|obs)", crossed_table(), zi="~1")
    verdict = verdict_on(Fit(model, np.array([1.0, -0.7, 0.3, 0.5, 0.5]), loglik=-500.0))
    assert (verdict.verdict, verdict.ranked) == ("unchecked", False)
    assert "can't be checked" in verdict.reason


def test_a_fit_without_errors_or_that_doubts_itself_is_not_ranked():
    fit = r_fit("owls-zip")
    for changed in (replace(fit, se=None), replace(fit, status="not_converged")):
        verdict = verdict_on(changed)
        assert (verdict.verdict, verdict.ranked) == ("agrees", False)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300, 1e6, -1.0])
@pytest.mark.parametrize("reference_id", ["owls-zinb2", "epilepsy", "grouseticks"])
def test_nonsense_from_one_method_differs_and_harms_no_other(reference_id, value):
    right = r_fit(reference_id)
    wrong = replace(right, estimates=np.full(len(right.estimates), value))
    verdicts = judge_model(right.model, [Entry("wrong", "laplace", wrong), Entry("right", "laplace", right)])
    assert [verdict.verdict for verdict in verdicts] == ["differs", verdict_on_r(reference_id)]


def test_every_entry_gets_a_verdict_that_can_be_stored():
    fit = r_fit("owls-zip")
    entries = [
        Entry("a", "exact", Fit(fit.model, status="timeout")),
        Entry("b", "neighbour", fit),
        Entry("c", "laplace", fit),
    ]
    verdicts = judge_model(fit.model, entries)
    assert [verdict.verdict for verdict in verdicts] == ["out_of_time", "other_model", "agrees"]
    assert Verdict.from_dict(verdicts[2].as_dict()) == verdicts[2]


@pytest.fixture(scope="module")
def biased():
    frame = pd.read_csv(Path(__file__).parents[1] / "data" / "faults" / "pairs_in_sites.csv")
    return fit_laplace(Model("y ~ x + (1|g) + (1|h)", frame, "binomial"))


def test_laplaces_bias_is_seen_with_several_factors(biased):
    # Nested integration's optimum, from test_referee.py, moved by a tenth of a standard error.
    near = Fit(biased.model, np.array([-3.067, 0.88 + 0.035, 2.06, 0.29]), np.array([0.42, 0.29, np.nan, np.nan]))
    entries = [
        Entry("a", "laplace", biased),
        Entry("b", "exact", replace(biased, objective=None)),
        Entry("c", "exact", near),
    ]
    verdicts = judge_model(biased.model, entries)
    assert [verdict.verdict for verdict in verdicts] == ["approximates", "differs", "approximates"]
    assert (verdicts[0].distance > 5, verdicts[0].size, verdicts[0].ranked) == (True, "changes_conclusion", False)
    assert "the check itself" in verdicts[2].reason


def test_past_its_work_limit_it_calls_neither_laplace_right_nor_an_exact_fit_wrong(biased, monkeypatch):
    monkeypatch.setattr("glmmbench.judge.referee.factors._MOST_WORK", 0)
    right = Fit(biased.model, np.array([-3.067, 0.88, 2.06, 0.29]))
    entries = [
        Entry("a", "laplace", biased),
        Entry("b", "exact", replace(biased, objective=None)),
        Entry("c", "exact", right),
    ]
    verdicts = judge_model(biased.model, entries)
    assert [verdict.verdict for verdict in verdicts] == ["unchecked"] * 3
    assert "out of reach" in verdicts[0].scored_by


@pytest.mark.parametrize(
    ("objective", "aim", "expected"),
    [
        ("laplace", "exact", "approximates"),
        ("quadrature", "laplace", "differs"),
        ("laplace", "neighbour", "other_model"),
    ],
)
def test_a_fit_is_held_to_the_objective_that_it_states(objective, aim, expected):
    assert verdict_on(replace(r_fit("culcita"), objective=objective), aim).verdict == expected
