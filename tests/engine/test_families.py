"""Every family against SciPy, its derivatives against differences, and its draws against its moments."""

import numpy as np
import pytest
from scipy import special, stats

from glmmbench.engine.rows import derivatives as rows
from glmmbench.model.distribution import Distribution
from glmmbench.model.families import family_names, get_family


def scipy_distribution(name, eta, trials, dispersion):
    mean, chance = np.exp(eta), special.expit(eta)
    match name.removeprefix("truncated_"):
        case "poisson" | "quasipoisson":
            return stats.poisson(mean)
        case "nbinom2":
            return stats.nbinom(dispersion, dispersion / (dispersion + mean))
        case "nbinom1":
            return stats.nbinom(mean / dispersion, 1 / (1 + dispersion))
        case "geometric":
            return stats.geom(1 / (1 + mean), loc=-1)
        case "binomial":
            return stats.binom(trials.astype(int), chance)
        case "betabinomial":
            return stats.betabinom(trials.astype(int), chance * dispersion, (1 - chance) * dispersion)
        case "gaussian":
            return stats.norm(eta, dispersion / np.sqrt(trials))


def distribution(name, trials, eta, zeta, dispersion):
    predictors = {"cond": eta, "zi": zeta, "disp": np.log(dispersion) if get_family(name).dispersion else None}
    return Distribution(
        get_family(name), trials, {key: value for key, value in predictors.items() if value is not None}
    )


def sample_rows(name, inflated):
    rng = np.random.default_rng(1)
    y = np.r_[np.zeros(12), rng.integers(1, 12, 25), 40, 300, 2500.0]
    if name.startswith("truncated") and not inflated:
        y = y[y > 0]
    return (
        y,
        y + rng.integers(1, 9, len(y)),
        rng.normal(0.5, 1.5, len(y)),
        rng.normal(size=len(y)) if inflated else None,
    )


KINDS = [
    (name, inflated) for name in family_names() for inflated in (False, True) if (name, inflated) != ("gaussian", True)
]


@pytest.mark.parametrize("dispersion", [0.03, 2.5, 400.0])
@pytest.mark.parametrize(("name", "inflated"), KINDS)
def test_log_density_matches_scipy(name, inflated, dispersion):
    y, trials, eta, zeta = sample_rows(name, inflated)
    reference = scipy_distribution(name, eta, trials, dispersion)
    expected = reference.logpdf(y) if name == "gaussian" else reference.logpmf(y)
    if name.startswith("truncated"):
        expected = np.where(y > 0, expected - reference.logsf(0), -np.inf)
    if inflated:
        expected = np.logaddexp(expected + special.log_expit(-zeta), np.where(y == 0, special.log_expit(zeta), -np.inf))
    actual = rows.log_density(distribution(name, trials, eta, zeta, dispersion), y)
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(("name", "inflated"), KINDS)
def test_each_derivative_is_the_slope_of_the_one_before(name, inflated):
    family, (y, trials, eta, zeta), step = get_family(name), sample_rows(name, inflated), 1e-5

    def line(kind, **moved):
        shifted_zeta = zeta + moved.get("Z", 0) if inflated else None
        dispersion = 1.7 * np.exp(moved.get("D", 0))
        index = getattr(rows, kind or "L")
        return rows.derivatives(
            distribution(name, trials, eta + moved.get("E", 0), shifted_zeta, dispersion), y, [index]
        )[0]

    for kind in ["E", "EE", "EEE", "D", "ED", "EED", "DD", "Z", "EZ", "ZZ", "ZD", "EEZ", "EZZ", "ZZZ", "EZD", "ZZD"]:
        if ("Z" in kind and not inflated) or ("D" in kind and not family.dispersion):
            continue
        slope = (line(kind[:-1], **{kind[-1]: step}) - line(kind[:-1], **{kind[-1]: -step})) / (2 * step)
        np.testing.assert_allclose(line(kind), slope, rtol=2e-6, atol=2e-6, err_msg=kind)


@pytest.mark.parametrize(
    ("name", "plain", "dispersion"),
    [("nbinom2", "poisson", 1e14), ("nbinom1", "poisson", 1e-14), ("betabinomial", "binomial", 1e16)],
)
def test_overdispersed_families_reach_their_limit(name, plain, dispersion):
    y, trials, eta, _ = sample_rows(name, False)
    lines = [rows.L, rows.E, rows.EE, rows.EEE, rows.D]
    limit = rows.derivatives(distribution(plain, trials, eta, None, np.nan), y, lines)
    np.testing.assert_allclose(
        rows.derivatives(distribution(name, trials, eta, None, dispersion), y, lines), limit, atol=1e-6
    )


@pytest.mark.parametrize("name", family_names())
def test_draws_and_moments_follow_the_distribution(name):
    family, eta, trials = get_family(name), np.full(100_000, 0.4), np.full(100_000, 7.0)
    reference = scipy_distribution(name, eta[0], trials[0], 1.6)
    raw = np.array([reference.moment(1), reference.moment(2)]) / (reference.sf(0) if family.truncated else 1)
    expected = raw[0], raw[1] - raw[0] ** 2
    np.testing.assert_allclose(np.ravel(family.moments(eta[:1], trials[:1], 1.6)), expected, rtol=1e-8)
    draws = family.simulate(np.random.default_rng(2), eta, trials, 1.6)
    np.testing.assert_allclose([draws.mean(), draws.var()], expected, rtol=0.04)


@pytest.mark.parametrize("name", ["negative.binomial", "NB", "negbin", "nbinom"])
def test_other_names_for_the_negative_binomial_lead_to_it(name):
    with pytest.raises(ValueError, match="Did you mean 'nbinom2'"):
        get_family(name)
