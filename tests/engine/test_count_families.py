"""What is particular to compois, genpois and quasibinomial. test_families.py has what all families share."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmmbench
from glmmbench import InputError, Model
from glmmbench.engine.rows import derivatives as rows
from glmmbench.model.distribution import Distribution
from glmmbench.model.families import get_family

from catalogue import read_data
from count_distributions import ConwayMaxwellPoisson, GeneralisedPoisson

# From two possible counts to the geometric limit, and on both sides of each change in how the sums are taken.
COMPOIS = [
    *[(mean, phi) for mean in (1e-6, 0.01, 0.9, 3.001, 7.3, 250.0) for phi in (0.003, 0.2, 1.0, 6.9, 7.0, 300.0, 1e7)],
    *[(3000.0, 83.0), (3000.0, 84.0), (3000.0, 5000.0), (1e6, 0.01), (1e6, 30.0)],
]


def at(name, mean, phi):
    return Distribution(get_family(name), np.ones(1), {"cond": np.log([mean]), "disp": np.log(phi)})


@pytest.mark.parametrize(("mean", "phi"), COMPOIS)
def test_compois_is_the_sum_over_every_count(mean, phi):
    given, reference = at("compois", mean, phi), ConwayMaxwellPoisson(mean, phi)
    variance = given.moments()[1][0]
    y = np.unique(np.maximum(np.floor(mean + np.sqrt(variance) * np.array([-2, 0, 0, 3])) + np.array([0, 0, 1, 0]), 0))
    rounding = 1e-9 + 1e-14 * mean / phi  # the reference's own
    np.testing.assert_allclose(rows.log_density(given, y), reference.logpmf(y), rtol=1e-9, atol=rounding)


@pytest.mark.parametrize(("mean", "phi"), [(0.01, 0.2), (2.4, 0.02), (40.0, 0.5), (40.0, 30.0), (3e4, 1e4), (1e6, 1e6)])
def test_the_derivatives_of_compois_hold_at_any_spread(mean, phi):
    given, y = at("compois", mean, phi), np.floor(mean * np.array([0, 0.9, 1.3])) + np.array([0, 0, 1])
    for kind in rows.NAMES[1 : rows.DD + 1]:
        channel, below = {"E": "cond", "D": "disp"}[kind[-1]], [rows.NAMES.index(kind[:-1] or "L")]
        up, down = (rows.derivatives(given.moved(**{channel: step}), y, below) for step in (1e-5, -1e-5))
        found = rows.derivatives(given, y, [rows.NAMES.index(kind)])
        np.testing.assert_allclose(found, (up - down) / 2e-5, rtol=1e-5, atol=1e-5, err_msg=kind)


@pytest.mark.parametrize(("name", "exact"), [("compois", ConwayMaxwellPoisson), ("genpois", GeneralisedPoisson)])
@pytest.mark.parametrize(("mean", "phi"), [(0.3, 0.7), (2.6, 0.1), (30.0, 0.4), (4.0, 25.0), (1e6, 0.3), (1e6, 9.0)])
def test_draws_have_the_probabilities(name, exact, mean, phi):
    draws = at(name, mean, phi).simulate(np.random.default_rng(1), 20_000).ravel()
    counts = np.arange(max(mean - 3e4, 0) // 1, mean + 3e4)
    below = np.exp(exact(mean, phi).logpmf(counts)).cumsum()
    drawn = np.searchsorted(np.sort(draws), counts, "right") / len(draws)
    assert np.abs(drawn - below / below[-1]).max() < stats.kstwo.isf(0.001, len(draws))


def test_compois_stops_at_the_geometric_and_says_so():
    counts = pd.DataFrame({"y": np.random.default_rng(1).negative_binomial(0.3, 0.05, 300)})
    fit = glmmbench.fit(Model("y ~ 1", counts, family="compois"))
    assert fit.status == "boundary"
    assert "Try nbinom2" in " ".join(fit.notes)
    assert fit.loglik == pytest.approx(stats.geom.logpmf(counts.y + 1, 1 / (1 + counts.y.mean())).sum(), abs=1e-4)


@pytest.mark.parametrize(("trials", "misleads"), [(2, True), (30, False)])
def test_genpois_says_when_its_probabilities_do_not_add_up(trials, misleads):
    counts = pd.DataFrame({"y": np.random.default_rng(1).binomial(trials, 0.7, 1000)})
    fit = glmmbench.fit(Model("y ~ 1", counts, family="genpois"))
    assert ("Use compois" in " ".join(fit.notes)) == (fit.status == "not_converged") == misleads


@pytest.mark.parametrize(
    ("response", "arguments", "expected"),
    [
        ("blotch", {}, (0.471952065, 0.0458087957, 9.77695883e-17)),
        ("blotch", {"weights": "w"}, (0.476622704, 0.0430751465, 2.80410388e-18)),
        ("cbind(blotch * w, 2.5)", {}, (0.276225651, 0.0253333286, 5.92482819e-18)),
    ],
)
def test_quasibinomial_is_that_of_glm(response, arguments, expected):
    """R 4.5's estimate, error and p-value for variety."""
    leaves = read_data("leafblotch").eval("w = site / 3 + 0.5", engine="python")
    row = glmmbench.fit(Model(f"{response} ~ variety + site", leaves, family="quasibinomial", **arguments)).rows()[1]
    assert (row["estimate"], row["se"]) == pytest.approx(expected[:2], rel=1e-4)
    assert row["p"] == pytest.approx(expected[2], rel=0.01, abs=0)


def test_quasibinomial_takes_no_percentages():
    with pytest.raises(InputError, match="If it is a percentage"):
        Model("I(100 * blotch) ~ site", read_data("leafblotch"), family="quasibinomial")
