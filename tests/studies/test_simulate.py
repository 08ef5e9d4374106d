"""Simulation studies, held to what theory says of the mean of a normal sample and to two known results."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmmbench
from glmmbench.errors import InputError
from glmmbench.model.cases.case import load_case
from glmmbench.model.parameters import Parameter
from glmmbench.run.settings import run_settings
from glmmbench.studies.performance import accuracy
from glmmbench.studies.simulate import simulate
from glmmbench.studies.store import Setup
from glmmbench.studies.terms import changed, null_indices, term_named
from glmmbench.studies.truth import on_shared_rows, scenarios, true_values


def study(name, replicates, *methods, workers=1, resume=False, timeout=300.0, seed=1, **design):
    setup = Setup(run_settings(seed, threads=1, repeats=0, timeout=timeout), workers, name=name, resume=resume)
    return simulate(load_case("./normal"), setup, replicates, methods or ["average.py"], **design)


def summary(desk, name):
    return pd.read_csv(desk.folder / "results" / name / "summary.csv")


def test_the_command_finds_the_bias_coverage_and_power_that_theory_gives(desk):
    grid = ("--set", "(Intercept)=0,0.4")
    output = desk.run(
        "simulate", "./normal", "-m", "average.py", "--replicates", "1000", *grid, "--name", "a", "--workers", "2"
    )
    null, sd, effect, _ = summary(desk, "a").itertuples()
    power = stats.norm.sf(1.96 - 2) + stats.norm.cdf(-1.96 - 2)
    assert null.bias == pytest.approx(0, abs=3 * null.bias_mcse)
    assert (null.rmse, null.bias_mcse) == pytest.approx((0.2, 0.2 / 1000**0.5), rel=0.07)
    assert null.rmse_mcse == pytest.approx(0.2 / 2000**0.5, rel=0.2)
    assert (null.coverage, null.power) == pytest.approx((0.95, 0.05), abs=3 * null.coverage_mcse)
    assert effect.power == pytest.approx(power, abs=3 * effect.power_mcse)
    assert sd.bias == pytest.approx(stats.chi.mean(24) / 5 - 1, abs=3 * sd.bias_mcse)
    assert null.test_size == null.power
    assert "average is biased, at worst in sigma" in output
    page = (desk.folder / "reports" / "a" / "index.html").read_text("utf-8")
    assert page.count("<svg") >= 3
    assert "under shared load" in page


def test_power_stands_beside_the_size_of_the_same_term(desk):
    """Poisson intervals on clumped counts reject a true 0 far too often, which the power alone would hide."""
    frame = pd.DataFrame({"y": np.arange(40) % 7, "a": np.arange(40) % 2, "year": 2000 + np.arange(40) // 4})
    models = {family: glmmbench.Model("y ~ a + year", frame, family=family) for family in ("nbinom2", "poisson")}
    truth = {"(Intercept)": 3, "a": 0.5, "year": 0, "theta": 1}
    found = glmmbench.simulate(models, truth=truth, replicates=100, workers=1)
    table = found.table.set_index(["model", "term"])
    assert len(table) == 7
    assert table.test_size["nbinom2", "a"] < 0.15
    assert table.test_size["poisson", "a"] > 0.5  # the variance is 21 times the mean: 2 pnorm(-1.96 / sqrt(21)) = 0.67
    assert "a has a power of" in repr(found)
    assert "poisson by auto finds effects that are not there" in repr(found)

    unsized = glmmbench.simulate(glmmbench.fit(models["nbinom2"]), truth={"year": 0}, replicates=5, workers=1)
    assert "The size of the test of year is not above 5%" in repr(unsized)
    assert "Size was not measured for a," in repr(unsized)


def test_a_null_keeps_the_mean_where_the_data_are():
    frame = pd.DataFrame({"y": 1, "a": ["u", "v"] * 10, "year": 2000 + np.arange(20) // 2})
    model = glmmbench.Model("y ~ a * year", frame)
    values = np.array([-199.0, 100.0, 0.1, -0.05])
    for label, zeroed in (("a:year", [3]), ("year", [2, 3])):
        assert null_indices(model, term_named(model, label)) == zeroed
        null = changed(model, values, dict.fromkeys(zeroed, 0.0))
        assert not null[zeroed].any()
        means = [(model.cond.matrix @ each).reshape(10, 2).mean(axis=0) for each in (values, null)]
        assert means[1] == pytest.approx(means[0])


def test_results_depend_neither_on_the_workers_nor_on_resuming(desk):
    study("whole", 40, workers=2)
    study("parts", 15)
    first = desk.lines("parts")
    with (desk.folder / "results/parts/replicates.jsonl").open("a") as file:
        file.write('{"method": "aver')
    study("parts", 40, resume=True)
    assert desk.estimates("parts") == desk.estimates("whole")
    assert desk.lines("parts")[:15] == first
    assert [desk.lines(name)[0]["shared_load"] for name in ("whole", "parts")] == [True, False]

    finished = desk.lines("parts")
    study("parts", 5, resume=True)
    assert summary(desk, "parts").replicates[0] == 5
    study("parts", 40, resume=True)
    assert desk.lines("parts") == finished
    study("parts", 40, resume=True, seed=2)
    assert not {line["estimate"][0] for line in desk.lines("parts")} & {line["estimate"][0] for line in finished}


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("raise", "failed"),
        pytest.param("die", "failed", marks=pytest.mark.slow),
        pytest.param("hang", "timeout", marks=pytest.mark.slow),
    ],
)
def test_failed_replicates_are_counted_and_cost_no_others(desk, fault, status):
    found = study("a", 20, "average.py", f"average.py:fault={fault}", timeout=3.0 if fault == "hang" else 300.0)
    sound, faulty = desk.lines("a")[:20], desk.lines("a")[20:]
    assert [line["replicate"] for line in faulty] == list(range(20))
    assert 0 < found.broken == sum(line["status"] == status for line in faulty) < 10
    assert all(line["estimate"] in ([], twin["estimate"]) for line, twin in zip(faulty, sound, strict=True))
    row = summary(desk, "a").iloc[2]
    assert (row.replicates, row.estimates, row.failure_rate) == (20, 20 - found.broken, found.broken / 20)
    assert row.coverage <= 1 - row.failure_rate


@pytest.mark.slow
def test_a_set_up_that_dies_fails_every_replicate(desk):
    assert study("a", 300, "average.py:fault=setup").broken == 300
    assert "set-up failed" in desk.lines("a")[-1]["note"]


def test_a_replicate_without_an_interval_is_a_miss():
    estimates = np.array([1.0, 3.0, 5.0, np.nan])
    found = accuracy(Parameter("cond", "x"), 2.0, estimates, estimates - 1.5, estimates + 1.5)
    assert (found.estimates, found.intervals) == (3, 3)
    assert found.bias == pytest.approx((1, 2 / 3**0.5))
    assert found.rmse.value == pytest.approx((11 / 3) ** 0.5)
    assert found.coverage == pytest.approx((0.5, 0.25))
    assert (found.coverage_given_interval.value, found.power.value) == pytest.approx((2 / 3, 0.5))


def test_the_truth_is_restated_for_another_model():
    models = load_case("owls").models
    source = models["zip"]
    values = np.linspace(0.1, 0.8, len(source.parameters))

    def truth(name):
        return dict(zip(models[name].parameters, true_values(source, values, models[name]), strict=True))

    assert truth("brood-free")["cond", "log(BroodSize)"] == pytest.approx(1)
    assert truth("zi-sex")["zi", "SexParentMale"] == 0
    assert truth("zinb2")["cond", "(Intercept)"] == values[0]
    assert np.isnan(truth("zinb2")["disp", "theta"])


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        ("sigm=1", "Did you mean 'sigma'"),
        ("sigma=big", "finite numbers"),
        ("sigma=nan", "finite numbers"),
        ("sigma", "finite numbers"),
        ("sigma=0", "above 0"),
        ("sigma=" + ",".join(map(str, range(1, 1200))), "more than 1,000 points"),
    ],
    ids=lambda text: text[:12],
)
def test_a_bad_grid_is_refused(desk, assignment, words):
    with pytest.raises(InputError, match=re.escape(words)):
        study("a", 5, assignments=[assignment])
    assert not (desk.folder / "results").exists()


def test_a_study_that_cannot_be_done_is_refused(desk):
    quine = load_case("quine")
    with pytest.raises(InputError, match="cannot be fitted to responses from gaussian"):
        on_shared_rows("gaussian", {name: quine.models[name] for name in ("gaussian", "poisson")})
    with pytest.raises(InputError, match="no distribution to simulate from"):
        scenarios(quine, "quasipoisson")
    with pytest.raises(InputError, match="conjugate cannot fit"):
        study("a", 5, "conjugate")
    with pytest.raises(InputError, match="the limit is"):
        study("a", 10**9)


@pytest.mark.slow
def test_laplace_is_biased_on_binary_data_in_small_groups_and_quadrature_is_not(desk):
    desk.run("simulate", "small-groups", "-m", "laplace", "-m", "quadrature", "--replicates", "100", "--name", "a")
    laplace, quadrature = summary(desk, "a").query("component == 'ranef'").itertuples()
    assert laplace.bias < -10 * laplace.bias_mcse
    assert abs(quadrature.bias) < 3 * quadrature.bias_mcse


@pytest.mark.slow
def test_poisson_intervals_under_cover_on_overdispersed_counts(desk):
    desk.run("simulate", "quine", "--model", "nbinom2", "--model", "poisson", "--replicates", "300", "--name", "a")
    coverage = summary(desk, "a").query("component == 'cond'").groupby("model").coverage
    assert coverage.max()["poisson"] < 0.6
    assert coverage.min()["nbinom2"] > 0.88
