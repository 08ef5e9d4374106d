"""The referee's objectives, against plain SciPy integration and R's answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit, log_expit, logsumexp

from glmmbench.judge.referee.coordinates import Coordinates
from glmmbench.judge.referee.factors import SeveralFactors
from glmmbench.judge.referee.quadrature import Quadrature, grouping_factors
from glmmbench.judge.referee.referee import Referee
from glmmbench.model.model import Model

from catalogue import POSTERIORS, REFERENCES, reference_model


def table(groups=4, each=4):
    rng = np.random.default_rng(3)
    rows = groups * each
    counts = rng.poisson(rng.gamma(2, 1.5, rows)) * (rng.random(rows) > 0.25)
    counts[:each] = 0  # with zero inflation, this group's integrand has two modes
    columns = {
        "x": rng.normal(size=rows),
        "g": np.repeat(list("abcdefgh"[:groups]), each),
        "area": rng.uniform(1, 2, rows),
    }
    return pd.DataFrame({"y": counts, "n": counts + rng.integers(1, 4, rows), **columns})


def exact_loglik(model, values):
    coordinates = Coordinates(model)
    with np.errstate(all="ignore"):
        return Quadrature(coordinates).value(coordinates.point(np.array(values, dtype=float)))


def over_normal(function, sd):
    def integrand(z):
        return function(sd * z) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    return integrate.quad_vec(integrand, -9, 9, epsabs=0, epsrel=1e-8)[0]


def inflated(y, density, zeta):
    return expit(zeta) * (y == 0) + expit(-zeta) * density


def by_group(frame, integral):
    return sum(
        np.log(integral(*(rows[name].to_numpy() for name in ("y", "x", "n", "area")))) for _, rows in frame.groupby("g")
    )


DENSITIES = {
    "poisson": lambda y, n, eta: stats.poisson.pmf(y, np.exp(eta)),
    "nbinom2": lambda y, n, eta: stats.nbinom.pmf(y, 1.7, 1.7 / (1.7 + np.exp(eta))),
    "nbinom1": lambda y, n, eta: stats.nbinom.pmf(y, np.exp(eta) / 1.7, 1 / 2.7),
    "truncated_poisson": lambda y, n, eta: (y > 0) * stats.poisson.pmf(y, np.exp(eta)) / -np.expm1(-np.exp(eta)),
    "binomial": lambda y, n, eta: stats.binom.pmf(y, n, expit(eta)),
    "betabinomial": lambda y, n, eta: stats.betabinom.pmf(y, n, 1.7 * expit(eta), 1.7 * expit(-eta)),
}


@pytest.mark.parametrize("family", DENSITIES)
def test_one_factor_matches_scipy(family):
    frame = table()
    response = "cbind(y, n - y)" if family.endswith("binomial") else "y"
    model = Model(f"{response} ~ x + offset(log(area)) + (1|g)", frame, family, zi="~x")
    values = [0.4, -0.3, -0.8, 0.5, 1.2, 1.7][: len(model.parameters)]

    def integral(y, x, n, area):
        eta, zeta = 0.4 - 0.3 * x + np.log(area), -0.8 + 0.5 * x
        return over_normal(lambda u: inflated(y, DENSITIES[family](y, n, eta + u), zeta).prod(), 1.2)

    assert exact_loglik(model, values) == pytest.approx(by_group(frame, integral), abs=2e-5)


def trapezoid_rule(points=241):
    z = np.linspace(-8, 8, points)
    return z, stats.norm.pdf(z)


def test_an_observation_effect_inside_a_factor_matches_scipy():
    frame, (z, weight) = table(), trapezoid_rule()
    model = Model("y ~ x + (1|g) + (1|obs)", frame, zi="~1")
    truth = {"sd((Intercept)|g)": 0.7, "sd((Intercept)|obs)": 0.9}

    def integral(y, x, n, area):
        mean = np.exp((0.4 - 0.3 * x)[:, None, None] + 0.7 * z[:, None] + 0.9 * z)
        rows = integrate.trapezoid(stats.poisson.pmf(y[:, None, None], mean) * weight, z)
        return integrate.trapezoid(inflated(y[:, None], rows, -0.8).prod(axis=0) * weight, z)

    values = [0.4, -0.3, -0.8, *(truth[term] for _, term in model.parameters[3:])]
    assert exact_loglik(model, values) == pytest.approx(by_group(frame, integral), abs=2e-5)


def test_correlated_slopes_match_scipy():
    frame, (z, weight) = table(), trapezoid_rule()
    intercept, slope = 0.9 * z[:, None], 0.5 * (-0.6 * z[:, None] + 0.8 * z)

    def integral(y, x, n, area):
        mean = np.exp(0.4 + intercept + (slope - 0.3) * x[:, None, None])
        return integrate.trapezoid(
            integrate.trapezoid(stats.poisson.pmf(y[:, None, None], mean).prod(0) * weight, z) * weight, z
        )

    found = exact_loglik(Model("y ~ x + (x|g)", frame), [0.4, -0.3, 0.9, 0.5, -0.6])
    assert found == pytest.approx(by_group(frame, integral), abs=2e-5)


def test_a_random_effect_in_the_zero_part_matches_scipy():
    frame, (z, weight) = table(), trapezoid_rule()

    def integral(y, x, n, area):
        density = stats.poisson.pmf(y[:, None, None], np.exp((0.4 - 0.3 * x)[:, None, None] + 0.9 * z[:, None]))
        rows = inflated(y[:, None, None], density, -0.8 + 1.5 * z)
        return integrate.trapezoid(integrate.trapezoid(rows.prod(0) * weight, z) * weight, z)

    found = exact_loglik(Model("y ~ x + (1|g)", frame, zi="~(1|g)"), [0.4, -0.3, -0.8, 0.9, 1.5])
    assert found == pytest.approx(by_group(frame, integral), abs=1e-4)


def test_the_optimum_and_its_errors_match_scipy():
    frame, (z, weight) = table(groups=8), trapezoid_rule()
    y, x = (frame[name].to_numpy().reshape(8, 4, 1) for name in "yx")

    def loss(values):
        rows = stats.poisson.pmf(y, np.exp(values[0] + values[1] * x + values[2] * z))
        return -np.log(integrate.trapezoid(rows.prod(axis=1) * weight, z)).sum() - stats.norm.logpdf(values[1], 0, 0.2)

    best = optimize.minimize(loss, [0, 0, 1], method="Nelder-Mead", options={"xatol": 1e-6, "fatol": 1e-9}).x
    steps = 1e-3 * np.eye(3)
    hessian = [
        [loss(best + a + b) - loss(best + a - b) - loss(best - a + b) + loss(best - a - b) for b in steps]
        for a in steps
    ]
    optimum = Referee(Model("y ~ x + (1|g)", frame, priors={"fixef[x]": "normal(0, 0.2)"})).exact
    assert optimum.values == pytest.approx(best, abs=1e-3)
    assert optimum.top.value == pytest.approx(-loss(best), abs=1e-4)
    assert optimum.se == pytest.approx(np.sqrt(np.diag(np.linalg.inv(np.array(hessian) / 4e-6))), rel=0.005)


@pytest.mark.parametrize(
    ("formula", "family", "zi"),
    [
        ("y ~ x + (x|g)", "nbinom2", "~x"),
        ("y ~ x + (1|g) + (1|obs)", "nbinom1", "~1"),
        ("y ~ x + (1|g)", "poisson", "~(1|g)"),
    ],
)
def test_derivatives_match_differences(formula, family, zi):
    coordinates = Coordinates(Model(formula, table(), family, zi=zi))
    quadrature = Quadrature(coordinates)
    point, direction = np.random.default_rng(1).uniform(0.3, 0.7, (2, coordinates.size))
    with np.errstate(all="ignore"):
        here, above, below = (quadrature.expand(point + step * direction, None) for step in (0, 2e-3, -2e-3))
    assert here.gradient @ direction == pytest.approx((above.value - below.value) / 4e-3, rel=2e-3)
    assert here.information @ direction == pytest.approx((below.gradient - above.gradient) / 4e-3, rel=5e-3, abs=5e-3)


def r_estimates(reference_id):
    return np.array([row["estimate"] for row in REFERENCES[reference_id]["coefficients"]])


def test_owls_has_its_known_exact_values():
    known = POSTERIORS["owls-zip-exact-loglik"]["loglik"]
    assert exact_loglik(reference_model("owls-zip"), r_estimates("owls-zip")) == pytest.approx(known, abs=1e-4)
    assert exact_loglik(reference_model("owls-lognormal"), r_estimates("owls-lognormal")) == pytest.approx(
        -1710.2, abs=0.05
    )


def test_the_optimum_is_lme4s_by_quadrature():
    optimum = Referee(reference_model("cbpp-quadrature")).exact
    assert optimum.values == pytest.approx(r_estimates("cbpp-quadrature"), abs=2e-3)


@pytest.mark.parametrize(
    ("reference_id", "scored_by"),
    [("quine-nbinom2", "closed form"), ("cbpp", "quadrature"), ("grouseticks", "quadrature over BROOD")],
)
def test_it_says_how_it_scored(reference_id, scored_by):
    assert Referee(reference_model(reference_id)).scored_by.startswith(scored_by)


def test_separation_leaves_the_other_errors_as_they_are():
    referee = Referee(reference_model("prussian-prior", priors=None))
    with np.errstate(all="ignore"):
        exact, laplace = referee.exact, referee.laplace
    assert 0 < exact.unbounded.sum() < 10
    assert laplace.unbounded.tolist() == exact.unbounded.tolist()
    assert laplace.se[:2] == pytest.approx(exact.se[:2], rel=0.02)


def pair_likelihoods(frame, values, shifts, points=161):
    """Each pair's log-likelihood at each shift of its predictor, by the trapezoid rule."""
    z = np.linspace(-8, 8, points)
    kinds, kind = np.unique(frame[["y", "x"]].to_numpy().reshape(-1, 4), axis=0, return_inverse=True)
    y, x = kinds[:, ::2, None, None], kinds[:, 1::2, None, None]
    rows = log_expit((2 * y - 1) * (values[0] + values[1] * x + shifts[:, None] + values[2] * z))
    return logsumexp(rows.sum(axis=1) + stats.norm.logpdf(z), b=z[1] - z[0], axis=-1)[kind.ravel()]


def pairs_in_sites():
    return pd.read_csv(Path(__file__).parents[1] / "data" / "faults" / "pairs_in_sites.csv")


@pytest.mark.parametrize("sd", [4, 8, 15])
def test_binary_pairs_settle_at_a_large_sd(sd):
    frame, values = pairs_in_sites(), np.array([-sd / 2, 1.0, sd])
    coordinates = Coordinates(Model("y ~ x + (1|g)", frame, "binomial"))
    quadrature = Quadrature(coordinates)
    found = quadrature.expand(coordinates.point(values), None).value
    assert found == pytest.approx(pair_likelihoods(frame, values, np.zeros(1), 4001).sum(), abs=1e-4)
    assert quadrature.doubt == 0


def test_nested_factors_match_nested_integration():
    frame, z = pairs_in_sites(), np.linspace(-6, 6, 49)
    in_site = pd.get_dummies(frame.h[::2]).to_numpy(float).T

    def loss(values):
        sites = in_site @ pair_likelihoods(frame, values, values[3] * z)
        return -logsumexp(sites + stats.norm.logpdf(z), b=z[1] - z[0], axis=1).sum()

    best = optimize.minimize(loss, [-3, 1, 2, 0.5])
    with np.errstate(all="ignore"):
        optimum = Referee(Model("y ~ x + (1|g) + (1|h)", frame, "binomial")).best
    assert (np.abs(optimum.values - best.x) < 0.05 * optimum.se).all()
    assert optimum.top.value == pytest.approx(-best.fun, abs=0.02)


def test_crossed_factors_match_importance_sampling():
    rng = np.random.default_rng(2)
    g, h = np.divmod(np.arange(160), 4)
    y = rng.random(160) < expit(rng.normal(0, 2, 40)[g] + rng.normal(0, 0.7, 4)[h])
    model = Model("y ~ 1 + (1|g) + (1|h)", pd.DataFrame({"y": y.astype(int), "g": g, "h": h}), "binomial")
    z, proposal = np.linspace(-6, 6, 41), stats.norm(0, 0.9)
    effects = proposal.ppf(stats.qmc.Sobol(4, seed=1).random(1 << 13))
    patterns, counts = np.unique(2 * y.reshape(40, 4) - 1, axis=0, return_counts=True)
    log_weights = (stats.norm.logpdf(effects) - proposal.logpdf(effects)).sum(axis=1)
    for signs, count in zip(patterns, counts, strict=True):
        rows = expit(signs[:, None] * (0.2 + 0.7 * effects[:, :, None] + 2 * z))
        log_weights += count * np.log(integrate.trapezoid(rows.prod(axis=1) * stats.norm.pdf(z), z))
    coordinates = Coordinates(model)
    found = SeveralFactors(coordinates, grouping_factors(model)[0]).value(coordinates.point(np.array([0.2, 2, 0.7])))
    assert found == pytest.approx(logsumexp(log_weights) - np.log(len(effects)), abs=0.03)


@pytest.mark.parametrize(
    ("formula", "family", "zi"),
    [("y ~ x + (1|g) + (x|h)", "nbinom2", "~x"), ("y ~ x + (1|g) + (1|h) + (1|obs)", "poisson", None)],
)
def test_the_curvature_with_several_factors_matches_differences_of_the_value(formula, family, zi):
    model = Model(formula, table(8, 6).assign(h=np.arange(48) % 5), family, zi=zi)
    likelihood = SeveralFactors(Coordinates(model), grouping_factors(model)[0])
    point, direction = np.random.default_rng(1).uniform(0.3, 0.7, (2, len(model.parameters)))
    with np.errstate(all="ignore"):
        here = likelihood.expand(point, None)
        above, below = (likelihood.value(point + step * direction) for step in (0.02, -0.02))
    assert here.gradient @ direction == pytest.approx((above - below) / 0.04, rel=2e-3)
    assert direction @ here.information @ direction == pytest.approx((2 * here.value - above - below) / 4e-4, rel=0.01)
