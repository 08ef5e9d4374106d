"""One scale of error for every method, and words that match it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from judge.test_sampler_verdicts import judged, owls, sampler
from judge.test_verdicts import r_fit, verdict_on
from scipy import optimize

from glmmbench.contract import Draws, Fit, Settings
from glmmbench.engine.em import fit_em
from glmmbench.engine.laplace.fit import fit_laplace
from glmmbench.judge.chains import diagnose
from glmmbench.judge.verdicts import Entry, judge_model
from glmmbench.judge.verdicts.record import SIZE_WORDS
from glmmbench.model.cases.case import load_case
from glmmbench.model.model import Model
from glmmbench.run.answers import checked, diagnosed
from glmmbench.run.discovery import load_method

from catalogue import reference_model

DATA = Path(__file__).parents[1] / "data"
SIZES = [(0.057, "no_matter"), (0.5, "noticeable"), (2.0, "changes_conclusion")]


def moved(distance):
    """The fit of owls with one estimate moved by so many standard errors, and the others following it."""
    fit = fit_laplace(reference_model("owls-zip"))
    shift = distance * fit.covariance[1] / fit.se[1]
    return Fit(fit.model, fit.estimates + shift, fit.se)


@pytest.mark.parametrize("aim", ["exact", "laplace", "approximation"])
@pytest.mark.parametrize(("distance", "size"), SIZES)
def test_every_aim_has_the_same_distance_and_size(aim, distance, size):
    verdict = verdict_on(moved(distance), aim)
    assert (verdict.distance, verdict.size) == (pytest.approx(distance, abs=0.01), size)
    if size == "no_matter":
        assert (verdict.verdict, verdict.ranked) == ("agrees", True)
    else:
        assert verdict.verdict == ("approximates" if aim == "approximation" else "differs")
        assert verdict.ranked == (aim == "approximation" and size == "noticeable")
        assert SIZE_WORDS[size] in verdict.reason


@pytest.mark.parametrize(("shift", "size"), SIZES)
def test_an_approximation_with_draws_is_on_that_scale_and_is_no_witness(shift, size):
    rough = [sampler(name, seed, shift=shift, aim="approximation") for seed, name in ((2, "b"), (3, "c"))]
    exact, verdict, _ = judged(sampler("a", 1), *rough)
    assert exact.verdict == "agrees"
    assert (verdict.verdict, verdict.size) == ("agrees" if size == "no_matter" else "approximates", size)
    assert verdict.ranked == (size != "changes_conclusion")


def test_an_approximate_posterior_without_draws_is_held_to_the_samplers():
    exact, shifted = sampler("a", 1), sampler("b", 2, shift=0.5).fit
    rough = Fit(shifted.model, shifted.estimates, shifted.se, objective="posterior")
    verdict = judged(exact, Entry("b", "approximation", rough))[1]
    assert (verdict.verdict, verdict.gap, verdict.distance) == ("approximates", None, pytest.approx(0.5, abs=0.1))


@pytest.mark.parametrize(("factor", "size"), [(1.03, "no_matter"), (0.89, "noticeable"), (0.5, "changes_conclusion")])
def test_a_standard_error_counts_by_how_far_it_moves_the_interval(factor, size):
    fit = r_fit("quine-nbinom2")
    verdict = verdict_on(replace(fit, se=fit.se * factor), "exact")
    assert verdict.size == size
    assert verdict.distance == pytest.approx(1.96 * (max(factor, 1 / factor) - 1), abs=0.01)


def test_estimates_that_are_each_close_can_be_far_together():
    rng = np.random.default_rng(1)
    fit = fit_laplace(
        Model("y ~ year", pd.DataFrame({"y": rng.poisson(5, 200), "year": rng.integers(2000, 2020, 200)}))
    )
    verdict = verdict_on(Fit(fit.model, fit.estimates + np.array([0.05 * fit.se[0], 0]), fit.se), "approximation")
    assert (verdict.error < 0.1, verdict.size) == (True, "changes_conclusion")


def test_a_flat_likelihood_does_not_hide_how_far_em_is():
    fit, right = fit_em(reference_model("salamanders-zinb2")), r_fit("salamanders-zinb2")
    verdict = verdict_on(fit, "em")
    assert verdict.distance == pytest.approx(np.nanmax(np.abs(fit.estimates - right.estimates) / right.se), rel=0.1)
    assert (verdict.size, verdict.ranked) == ("changes_conclusion", False)


def test_errors_that_treat_an_uncertain_variance_as_known_are_measured_and_named():
    fit = fit_laplace(reference_model("culcita"))
    count = fit.model.is_coefficient.sum()
    known = np.sqrt(np.linalg.inv(np.linalg.inv(fit.covariance)[:count, :count]).diagonal())
    usual, verdict = verdict_on(fit), verdict_on(replace(fit, se=np.append(known, np.nan)))
    assert verdict.distance > usual.distance + 0.5
    assert "variance as known" in verdict.reason and "variance as known" not in usual.reason


def test_errors_by_the_expected_information_are_right_in_a_glm():
    """As statsmodels' IRLS gives them, and R's glm.nb. Here the slope's is 36% below the observed information's."""
    fit = fit_laplace(load_case("mites").models["independent"])
    family = sm.families.NegativeBinomial(alpha=1 / fit.estimates[-1])
    expected = np.append(sm.GLM(fit.model.y, fit.model.cond.matrix, family).fit().bse, fit.se[-1])
    assert expected[1] < 0.7 * fit.se[1]
    assert verdict_on(replace(fit, se=expected)).verdict == "agrees"
    assert verdict_on(replace(fit, se=0.8 * expected)).verdict == "differs"


def test_a_few_wild_draws_do_not_excuse_the_sd_that_they_inflate():
    entry = sampler("wild", 3)
    draws = entry.fit.draws.parameters.copy()
    draws[0, :2, 1] += 37 * entry.fit.se[1]
    wild = entry._replace(fit=diagnose(Fit(entry.fit.model, draws=Draws(draws))))
    verdict = judged(sampler("a", 1), sampler("b", 2), wild)[2]
    assert (wild.fit.status, verdict.verdict, verdict.size) == ("ok", "differs", "changes_conclusion")


def test_samplers_that_share_code_have_one_vote():
    ours = [sampler(name, seed, shift=0.35)._replace(implementation="ours") for seed, name in enumerate("abc")]
    verdicts = judged(*ours, sampler("d", 4), sampler("e", 5))
    assert [verdict.verdict for verdict in verdicts] == ["differs"] * 3 + ["agrees"] * 2


def test_samplers_that_share_code_do_not_confirm_each_other():
    ours = [sampler(name, seed, owls(True))._replace(implementation="ours") for seed, name in enumerate("ab")]
    assert [verdict.verdict for verdict in judged(*ours)] == ["unchecked"] * 2


def test_an_entry_at_its_defaults_is_judged_but_has_no_vote():
    untuned = [
        sampler(name, seed, shift=shift)._replace(competes=False) for name, seed, shift in (("b", 2, 0.4), ("c", 3, 0))
    ]
    verdicts = judged(sampler("a", 1), *untuned)
    assert [(each.verdict, each.ranked) for each in verdicts] == [
        ("agrees", True),
        ("differs", False),
        ("agrees", True),
    ]


def test_a_sampler_whose_budget_ended_is_out_of_time_unless_it_converged():
    entries = [sampler("a", 1), sampler("b", 2, drift=2)]
    verdicts = judged(*(entry._replace(fit=replace(entry.fit, out_of_time=True)) for entry in entries))
    assert [verdict.verdict for verdict in verdicts] == ["agrees", "out_of_time"]


@pytest.mark.parametrize("name", ["mcmc", "gibbs"])
def test_our_samplers_say_when_their_time_ran_out(name):
    model = reference_model("owls-zip")
    fit = diagnosed(checked(load_method(name).fit(model, Settings(timeout=0.0)), model))
    assert judge_model(model, [Entry(name, "posterior", fit)])[0].verdict == "out_of_time"


# lme4 2.0.6: glmer(r ~ x + (1|g), family = negative.binomial(1) or binomial("cloglog")). In R, its logLik is Laplace's
# formula with the expected weights to 1e-4, and is 0.19 and 0.82 from that with the observed weights.
@pytest.mark.parametrize(
    ("response", "arguments", "estimates", "se", "loglik"),
    [
        ("y", {"family": "geometric"}, [-0.0458039, 0.5694367, 1.0764688], [0.2117826, 0.1145513], -335.46979),
        (
            "b",
            {"family": "binomial", "link": "cloglog"},
            [-0.4020789, 0.6672788, 0.9145334],
            [0.1917333, 0.1539114],
            -119.28018,
        ),
    ],
)
def test_lme4_is_scored_on_laplace_with_expected_weights(response, arguments, estimates, se, loglik):
    model = Model(f"{response} ~ x + (1|g)", pd.read_csv(DATA / "expected_weights.csv"), **arguments)
    fit = Fit(model, np.array(estimates), np.array([*se, np.nan]), loglik, objective=load_method("lme4").objective)
    verdict = verdict_on(fit)
    assert verdict.ranked, verdict.reason
    assert (verdict.own_gap, verdict.se_ratio) == (pytest.approx(0, abs=1e-3), pytest.approx(1, abs=0.01))
    assert verdict_on(replace(fit, objective=None)).verdict == "differs"
    assert verdict_on(replace(fit, estimates=fit.estimates + np.array([0.1, 0, 0]), loglik=None)).verdict == "differs"


def test_a_long_survey_of_plots_in_blocks_that_hardly_differ_is_confirmed():
    rng = np.random.default_rng(2)
    frame = pd.MultiIndex.from_product([range(24), range(12)], names=["plot", "year"]).to_frame(index=False)
    frame = frame.assign(block=frame["plot"] // 4, treatment=(frame["plot"] % 4).astype(str))
    spread = rng.normal(0, 0.25, 24)
    spread -= spread.reshape(6, 4).mean(axis=1).repeat(4)
    frame["n"] = rng.poisson(40 * np.exp(spread[frame["plot"]] + rng.normal(0, 0.4, 12)[frame.year]))

    def fitted(block_effect):
        table = frame.assign(effort=np.exp(block_effect * (-1) ** frame.block))
        return fit_laplace(Model("n ~ treatment*factor(year) + offset(log(effort)) + (1|block/plot)", table))

    fit = fitted(optimize.brentq(lambda effect: fitted(effect).estimates[-1] - 0.011, 0, 0.5, xtol=1e-6))
    verdict = verdict_on(fit)
    assert (verdict.verdict, verdict.ranked) == ("agrees", True), verdict.reason


def test_a_fit_by_quadrature_can_cast_doubt_on_a_laplace_that_the_referee_cannot_check():
    fit = fit_laplace(load_case("mites").models["spatial"])
    for distance, expected in ((0.05, ["approximates"] * 2), (2.0, ["unchecked"] * 2)):
        shift = distance * fit.covariance[0] / fit.se[0]
        integrated = replace(fit, estimates=fit.estimates + shift, loglik=None, objective="quadrature")
        verdicts = judge_model(fit.model, [Entry("a", "laplace", fit), Entry("b", "exact", integrated)])
        assert [(verdict.verdict, verdict.distance) for verdict in verdicts] == [(name, None) for name in expected]
