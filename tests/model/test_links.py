"""Each link's likelihood against SciPy, far into the tails, and its derivatives against differences."""

import numpy as np
import pytest
from scipy import special

from glmmbench.engine.rows import derivatives as rows
from glmmbench.model.distribution import Distribution
from glmmbench.model.families import get_family
from glmmbench.model.links import get_link, link_names

PAIRS = [
    *(("betabinomial", link, 0.3) for link in ("probit", "cloglog", "log", "identity")),
    *((family, link, 3.0) for family in ("nbinom1", "gaussian") for link in ("log", "identity", "sqrt", "inverse")),
]


@pytest.mark.parametrize("name", link_names())
def test_a_link_has_its_inverse_and_its_slope(name):
    link, mean = get_link(name), np.array([0.01, 0.4, 0.9])
    eta = link.forward(mean)
    np.testing.assert_allclose(link.inverse(eta), mean)
    np.testing.assert_allclose(link.slope(eta), (link.inverse(eta + 1e-6) - link.inverse(eta - 1e-6)) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize(("family", "link", "mean"), PAIRS)
def test_each_derivative_is_the_slope_of_the_one_before(family, link, mean):
    family, y = get_family(family, link), np.array([0.0, 1, 4, 0])
    predictors = {"cond": family.link.forward(mean * np.array([0.5, 1, 2, 3])), "zi": 0.2, "disp": np.linspace(0, 1, 4)}
    given = Distribution(family, np.full(4, 5.0), predictors)
    for kind in ["E", "EE", "EEE", "D", "ED", "EED", "DD", "EZ", "EEZ", "EZZ", "EZD"]:
        name = {"E": "cond", "Z": "zi", "D": "disp"}[kind[-1]]
        ahead, behind = (
            rows.derivatives(given.moved(**{name: step}), y, [getattr(rows, kind[:-1] or "L")])
            for step in (1e-6, -1e-6)
        )
        found = rows.derivatives(given, y, [getattr(rows, kind)])
        np.testing.assert_allclose(found, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-6, err_msg=kind)


@pytest.mark.parametrize(
    ("link", "eta", "log_success", "log_failure"),
    [
        ("probit", [-200, -35, -20, -5, 0, 7, 29, 31.0], special.log_ndtr, lambda eta: special.log_ndtr(-eta)),
        ("cloglog", [-200, -30, -1, 2, 5, 9.0], lambda eta: np.log(-np.expm1(-np.exp(eta))), lambda eta: -np.exp(eta)),
    ],
)
def test_the_tails_are_accurate(link, eta, log_success, log_failure):
    eta = np.array(eta)
    given = Distribution(get_family("binomial", link), np.ones(1), {"cond": eta})
    for y, expected in ((1.0, log_success), (0.0, log_failure)):
        value, slope = rows.derivatives(given, np.array([y]), [rows.L, rows.E])
        np.testing.assert_allclose(value, expected(eta), rtol=1e-11, atol=1e-15)
        np.testing.assert_allclose(slope, (expected(eta + 1e-5) - expected(eta - 1e-5)) / 2e-5, rtol=1e-6, atol=1e-12)


def test_a_mean_outside_the_family_has_no_likelihood():
    given = Distribution(get_family("poisson", "identity"), np.ones(1), {"cond": np.array([-1.0, 2.0])})
    assert np.isnan(rows.log_density(given, np.ones(2))).tolist() == [True, False]
