"""Power, held to the noncentral t and F, and to the simulations in power_counts.R."""

import json

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from scipy import stats

import glmmbench
from glmmbench.model.distribution import simulate_response
from glmmbench.studies.performance import Figure
from glmmbench.studies.power.curve import Point, needed, sizes_to_try
from glmmbench.studies.power.sources import source_of

PLOTS = "12 plots; 5 visits per plot; treatment = control, burnt between plots"


def f_power(noncentrality, df, tested=1):
    """With one degree of freedom tested, this is the two-sided noncentral t."""
    return stats.ncf.sf(stats.f.isf(0.05, tested, df), tested, df, noncentrality)


def assert_near(shares, expected, *replicates):
    errors = np.sqrt(expected * (1 - expected) * sum(1 / count for count in replicates))
    assert np.all(np.abs(shares - expected) < 3 * errors), (shares, expected)


def test_the_command_finds_the_plots_that_the_noncentral_t_needs(desk):
    effects = "mean = 10; treatment = 2; sd(plot) = 1; sigma = 1.5"
    options = ("--family", "gaussian", "--design", PLOTS, "--effects", effects, "--replicates", "300", "--name", "a")
    output = desk.run("power", "y ~ treatment + (1|plot)", *options)
    table = pd.read_csv(desk.folder / "results/a/summary.csv")

    def exact(n):
        return f_power(2**2 * n / 4 / (1 + 1.5**2 / 5), n - 2)

    assert_near(table.power, exact(table.n), 300)
    assert_near(table.test_size, 0.05, 300)
    assert table.rows.tolist() == (5 * table.n).tolist()
    assert exact(12) < 0.8 < exact(14)
    assert any(f"\n{n} plots are needed for 80% power" in output for n in (14, 16))
    page = (desk.folder / "reports/a/index.html").read_text("utf-8")
    assert "plots are needed for 80% power" in page
    assert page.count("<svg") >= 2


def test_a_factor_within_blocks_has_the_power_of_the_noncentral_f():
    design, effects = "5 blocks; dose = none, low, high within blocks", {"mean": 0, "dose": [1, 2], "sigma": 1}
    found = glmmbench.power("y ~ block + dose", design, effects, family="gaussian", sizes=[3, 6], replicates=400)
    table = found.table
    assert_near(table.power, f_power(2 * table.n, 2 * (table.n - 1), tested=2), 400)
    assert_near(table.test_size, 0.05, 400)
    assert table.power_mcse.tolist() == pytest.approx(np.sqrt(table.power * (1 - table.power) / 400))
    assert found.needed.columns.tolist() == ["scenario", "n", "lower", "upper"]
    shown = BeautifulSoup(found._repr_html_(), "html.parser")
    assert shown.img["src"].startswith("data:image/png")
    assert "Size (false positives)" in shown.table.text
    assert found.plot().axes


def test_counts_have_the_power_that_glm_gives_and_curves_share_their_null():
    design = "20 plots; treatment = a, b between plots"
    found = glmmbench.power("y ~ treatment", design, "mean = 4; treatment = x1.5 or x3", sizes=[20], replicates=600)
    small, large = found.table.itertuples()
    assert_near(small.power, 0.5129, 600, 10_000)
    assert (large.scenario, large.test_size) == ("treatment = x3", small.test_size)
    assert len(found.study.info.design["scenarios"]) == 3
    assert "80% power is not reached: with 20 plots" in repr(found)


@pytest.mark.slow
def test_clumped_counts_in_plots_have_the_power_that_glmmtmb_gives():
    effects = "mean = 10; treatment = +50%; sd(plot) = 0.4; theta = 5"
    found = glmmbench.power("y ~ treatment + (1|plot)", PLOTS, effects, family="nbinom2", sizes=[24], replicates=2000)
    assert_near(found.table.power, 0.509, 2000, 1000)
    assert_near(found.table.test_size, 0.05, 2000)


@pytest.mark.slow
def test_power_is_averaged_over_a_random_covariate():
    effects = "mean = 0; x = 1; sigma = 1"
    found = glmmbench.power(
        "y ~ x", "8 plots; x = normal(0, 1)", effects, family="gaussian", sizes=[8], replicates=2000
    )
    assert_near(found.table.power, stats.chi2(7).expect(lambda spread: f_power(spread, 6)), 2000)


def test_the_p_value_is_that_of_anova():
    model = ("y ~ a * b + (1|plot)", "8 plots; a = u, v between plots; b = p, q, r within plots")
    effects = {"mean": "9", "a": "x2", "a:b": "x1.2, x0.9", "sd(plot)": "0.5"}
    found = glmmbench.power(*model, effects, test="a", sizes=[8], replicates=1, seed=3, workers=1)
    design, values, *_ = source_of(*model, None, {}).population(8, effects)
    rng = np.random.default_rng(np.random.SeedSequence(3, spawn_key=(0,)))
    rng.integers(2**31 - 1)  # the method's seed comes first
    table = glmmbench.fit(design.with_response(simulate_response(design, values, rng))).anova()
    first = json.loads((found.folder / "replicates.jsonl").read_text().splitlines()[0])
    assert first["p"] == pytest.approx(table.set_index("term").p["a"])
    null = found.study.info.design["scenarios"][1]["truth"]
    assert [null[name] for name in ("av", "av:bq", "av:br")] == [0, 0, 0]


def test_a_search_from_a_pilot_resumes_without_fitting_again(tmp_path):
    frame = pd.DataFrame({"y": [3, 5, 4, 6, 2, 5, 7, 4, 6, 5], "treatment": [*"aaaaabbbbb"]})
    options = {"effects": "treatment = x1.6", "replicates": 60, "workers": 1, "out": tmp_path, "name": "a"}
    first = glmmbench.power(glmmbench.Model("y ~ treatment", frame), **options)
    lines = (first.folder / "replicates.jsonl").read_text()
    assert first.table.power.min() < 0.8 < first.table.power.max()
    assert glmmbench.power(glmmbench.Model("y ~ treatment", frame), **options, resume=True).table.equals(first.table)
    assert (first.folder / "replicates.jsonl").read_text() == lines


def test_the_number_needed_is_read_between_the_sizes():
    """A z test of half an SD between two groups needs 4 (1.96 + 0.8416)² / 0.25 = 125.6 in all."""

    def curve(*sizes):
        return [Point(n, n, 1000, Figure(stats.norm.cdf(n**0.5 / 4 - 1.96)), Figure(), 0, "") for n in sizes]

    n, lower, upper = needed(curve(60, 100, 150), 0.8, step=2)
    assert n == 126
    assert 116 <= lower < n < upper <= 136
    assert needed(curve(20, 40), 0.8, 2) == (None, None, None)
    assert np.prod(sizes_to_try(curve(20, 40), 0.8, 0.05)) ** 0.5 == pytest.approx(125.6, abs=0.1)
    assert sizes_to_try(curve(60, 100, 150), 0.8, 0.05) == []
    exactly = [*curve(40), curve(50)[0]._replace(power=Figure(0.8))]
    assert (needed(exactly, 0.8, 1).n, sizes_to_try(exactly, 0.8, 0.05)) == (50, [])
