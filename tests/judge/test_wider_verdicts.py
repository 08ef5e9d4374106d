"""The referee on other links, weights, dispersion formulas and shapes, against SciPy and R's answers in wider.json."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from engine.test_wider import FITTED, wider_model
from judge.test_referee import by_group, exact_loglik, over_normal, table
from judge.test_verdicts import verdict_on
from scipy import stats
from scipy.special import expit

from glmmbench.engine.laplace.fit import fit_laplace
from glmmbench.judge.referee.coordinates import Coordinates
from glmmbench.judge.referee.laplace import laplace_likelihood
from glmmbench.judge.referee.quadrature import Quadrature
from glmmbench.judge.referee.referee import Referee
from glmmbench.model.model import Model

from catalogue import read_data


def nbinom(y, mean, theta):
    return stats.nbinom.pmf(y, theta, theta / (theta + mean))


INTEGRANDS = {
    "cloglog": (
        {"family": "binomial", "link": "cloglog"},
        [],
        lambda y, x, n, area, eta: stats.binom.pmf(y, n, -np.expm1(-np.exp(eta))),
    ),
    "weights": (
        {"family": "nbinom2", "weights": "area"},
        [1.7],
        lambda y, x, n, area, eta: nbinom(y, np.exp(eta), 1.7) ** area,
    ),
    "disp": (
        {"family": "nbinom2", "disp": "~x + offset(area)"},
        [0.2, -0.6],
        lambda y, x, n, area, eta: nbinom(y, np.exp(eta), np.exp(0.2 - 0.6 * x + area)),
    ),
    "precisions": (
        {"family": "gaussian", "link": "log", "weights": "area", "disp": "~x"},
        [1.2, 0.1],
        lambda y, x, n, area, eta: stats.norm.pdf(y, np.exp(eta), np.exp(1.2 + 0.1 * x) / np.sqrt(area)),
    ),
}


@pytest.mark.parametrize("name", INTEGRANDS)
def test_one_factor_matches_scipy(name):
    (arguments, last, density), frame = INTEGRANDS[name], table()
    model = Model(f"{'cbind(y, n - y)' if name == 'cloglog' else 'y'} ~ x + (1|g)", frame, **arguments)

    def integral(y, x, n, area):
        return over_normal(lambda effect: density(y, x, n, area, 0.3 + 0.4 * x + effect).prod(), 0.5)

    assert exact_loglik(model, [0.3, 0.4, 0.5, *last]) == pytest.approx(by_group(frame, integral), abs=1e-5)


def test_a_weight_stays_inside_a_rows_own_integral():
    frame = table().assign(row=range(16))
    model = Model("y ~ 1 + (1|row)", frame, "nbinom2", weights="area", disp="~x")
    y, x, area = (frame[name].to_numpy() for name in ("y", "x", "area"))
    rows = over_normal(lambda effect: nbinom(y, np.exp(0.3 + effect), np.exp(0.2 - 0.6 * x)) ** area, 0.5)
    assert exact_loglik(model, [0.3, 0.5, 0.2, -0.6]) == pytest.approx(np.log(rows).sum(), abs=1e-5)
    assert Referee(Model("y ~ 1 + (1|row)", frame, zi="~1", weights="area")).exact is None


def test_a_weight_raises_the_whole_mixture():
    frame = table()
    model = Model("y ~ 1 + (1|g)", frame, zi="~1", weights="area")

    def integral(y, x, n, area):
        def rows(effect):
            return expit(-1) * (y == 0) + expit(1) * stats.poisson.pmf(y, np.exp(0.3 + effect))

        return over_normal(lambda effect: (rows(effect) ** area).prod(), 0.5)

    assert exact_loglik(model, [0.3, -1.0, 0.5]) == pytest.approx(by_group(frame, integral), abs=1e-5)


@pytest.mark.parametrize("name", FITTED)
def test_a_right_fit_passes_and_a_fault_in_its_last_parameter_is_caught(name):
    """test_wider.py holds these fits to R's."""
    fit = fit_laplace(wider_model(name))
    verdict = verdict_on(fit)
    assert verdict.verdict in ("agrees", "approximates") and verdict.ranked, verdict.reason
    assert verdict.own_gap < 0.01
    moved = fit.estimates.copy()
    last = max(set(range(len(moved))) - set(fit.at_boundary))
    moved[last] += 0.5 * fit.se[last]
    assert verdict_on(replace(fit, estimates=moved, loglik=None)).verdict == "differs"

    coordinates = Coordinates(fit.model)
    likelihood, point = Quadrature(coordinates), coordinates.point(moved)
    here = likelihood.expand(point, None)
    step = np.random.default_rng(1).normal(size=len(point)) * 0.01 / np.sqrt(1 + np.abs(here.information.diagonal()))
    above, below = likelihood.value(point + step), likelihood.value(point - step)
    assert here.gradient @ step == pytest.approx((above - below) / 2, rel=0.01, abs=1e-5)
    assert step @ here.information @ step == pytest.approx(2 * here.value - above - below, rel=0.01)


@pytest.mark.parametrize(
    ("formula", "data", "arguments"),
    [
        ("I(1e4 * Reaction) ~ Days + (1|Subject)", "sleepstudy", {"family": "gaussian", "link": "inverse"}),
        ("I(1e-4 * Reaction) ~ Days + (1|Subject)", "sleepstudy", {"family": "gaussian", "weights": "1e6 * Subject"}),
        ("I(round(100 * Reaction)) ~ Days + (1|Subject)", "sleepstudy", {"family": "nbinom2", "link": "identity"}),
        ("TICKS ~ 1 + (1|LOCATION) + (1|YEAR)", "grouseticks", {"family": "nbinom2", "disp": "~ I(1e3 * HEIGHT)"}),
        ("count ~ mined", "salamanders", {"family": "quasipoisson", "weights": "sample"}),
    ],
)
def test_units_change_no_verdict(formula, data, arguments):
    fit = fit_laplace(Model(formula, read_data(data), **arguments))
    verdict = verdict_on(fit)
    assert verdict.verdict in ("agrees", "approximates") and verdict.ranked, verdict.reason
    assert verdict_on(replace(fit, se=fit.se * 1.2)).verdict == "differs"


@pytest.mark.parametrize("term", ["(1|g) + (1|h)", "ar1(t|g)", "ar1(t|h) + (1|row)"])
def test_a_gaussian_model_s_coefficients_have_the_information_of_least_squares(term):
    """From the engine, from the referee's own dense algebra, and from the engine with ties."""
    rng, rows = np.random.default_rng(6), np.arange(300)
    frame = pd.DataFrame({"g": rows % 10, "h": rows % 7, "t": rows // 10, "row": rows // 2, "w": 1 + rows % 3})
    frame["x"], frame["y"] = rng.normal(5, 2, (2, 300))
    model = Model(f"y ~ x + {term}", frame if "row" not in term else pd.concat([frame] * 4), "gaussian", weights="w")
    values = np.array([4.0, 0.3, *[0.6] * (len(model.parameters) - 2)])
    covariance = np.diag(0.36 / model.weights)
    for each, _, _ in model.layout.blocks:
        tied = each.structure.correlation([0.6]) if each.structure.name else np.eye(len(each.levels))
        covariance += 0.36 * tied[np.ix_(each.codes, each.codes)]
    coordinates = Coordinates(model)
    found = laplace_likelihood(coordinates).expand(coordinates.point(values), None)
    design = coordinates.designs["cond"][1]
    assert found.information[:2, :2] == pytest.approx(design.T @ np.linalg.solve(covariance, design), 1e-6, 1e-5)


def test_the_referee_gives_up_on_a_range_without_end():
    frame = pd.DataFrame({"t": np.arange(40.0)})
    frame["y"] = frame.t / 4 + np.random.default_rng(1).normal(size=40)
    fit = fit_laplace(Model("y ~ ou(t)", frame, "gaussian", reml=True))
    assert fit.status == "boundary" and verdict_on(fit).verdict == "unchecked"
