"""Every family against SciPy, its derivatives against differences, and its draws against its moments."""

import numpy as np
import pytest
from scipy import special, stats

from glmmbench.engine.rows import derivatives as rows
from glmmbench.model.distribution import Distribution
from glmmbench.model.families import family_names, get_family

from count_distributions import ConwayMaxwellPoisson, GeneralisedPoisson


class PoissonGamma:
    """Tweedie's distribution by its definition, summed over the number of pieces."""

    def __init__(self, mean, phi, power):
        self.rate, self.shape = mean ** (2 - power) / (phi * (2 - power)), (2 - power) / (power - 1)
        self.scale = phi * (power - 1) * mean ** (power - 1)

    def logpdf(self, y):
        likeliest = (self.rate * (y / (self.scale * self.shape)) ** min(self.shape, 30)) ** (
            1 / (1 + min(self.shape, 30))
        )
        pieces = np.maximum(np.floor(likeliest) - 4000, 1) + np.arange(8000)[:, None]
        terms = stats.poisson.logpmf(pieces, self.rate) + stats.gamma.logpdf(
            y + (y == 0), pieces * self.shape, scale=self.scale
        )
        return np.where(y > 0, special.logsumexp(terms, axis=0), -self.rate)

    def moment(self, order):
        return sum(
            stats.poisson.pmf(j, self.rate) * stats.gamma.moment(order, j * self.shape, scale=self.scale)
            for j in range(1, 40)
        )


class OrderedBeta:
    """As in Kubinec (2023), Political Analysis 31."""

    def __init__(self, eta, phi, *cuts):
        self.above_zero, self.one = (special.expit(eta - special.logit(cut)) for cut in cuts)
        self.between = scipy_distribution("beta", eta, 1, phi)

    def logpdf(self, y):
        inner = np.log(self.above_zero - self.one) + self.between.logpdf(y)
        return np.select([y == 0, y == 1], [np.log1p(-self.above_zero), np.log(self.one)], inner)

    def moment(self, order):
        return self.one + (self.above_zero - self.one) * self.between.moment(order)


def scipy_distribution(name, eta, trials, dispersion, *shapes):
    mean, chance = np.exp(eta), special.expit(eta)
    match name.removeprefix("truncated_"):
        case "poisson" | "quasipoisson":
            return stats.poisson(mean)
        case "nbinom2":
            return stats.nbinom(dispersion, dispersion / (dispersion + mean))
        case "nbinom1":
            return stats.nbinom(mean / dispersion, 1 / (1 + dispersion))
        case "compois":
            return ConwayMaxwellPoisson(mean, dispersion)
        case "genpois":
            return GeneralisedPoisson(mean, dispersion)
        case "geometric":
            return stats.geom(1 / (1 + mean), loc=-1)
        case "binomial" | "quasibinomial":
            return stats.binom(trials.astype(int), chance)
        case "betabinomial":
            return stats.betabinom(trials.astype(int), chance * dispersion, (1 - chance) * dispersion)
        case "gaussian":
            return stats.norm(eta, dispersion / np.sqrt(trials))
        case "gamma":
            return stats.gamma(dispersion, scale=mean / dispersion)
        case "lognormal":
            ratio = 1 + (dispersion / mean) ** 2
            return stats.lognorm(np.sqrt(np.log(ratio)), scale=mean / np.sqrt(ratio))
        case "beta":
            return stats.beta(chance * dispersion, (1 - chance) * dispersion)
        case "tweedie":
            return PoissonGamma(mean, dispersion, *shapes)
        case "ordbeta":
            return OrderedBeta(eta, dispersion, *shapes)


def shapes_of(family):
    """Ascending, as cuts must be."""
    return [shape.support.value(free) for shape, free in zip(family.shapes, (-0.8, 1.3), strict=False)]


def distribution(name, trials, eta, zeta, dispersion, shapes=None):
    family = get_family(name)
    predictors = {"cond": eta, "zi": zeta, "disp": np.log(dispersion) if family.dispersion else None}
    for number, (shape, value) in enumerate(zip(family.shapes, shapes or shapes_of(family), strict=True), 1):
        predictors[f"shape{number}"] = shape.support.free(value)
    return Distribution(family, trials, {key: value for key, value in predictors.items() if value is not None})


def sample_rows(name, inflated):
    rng, family = np.random.default_rng(1), get_family(name)
    y = np.r_[np.zeros(12), rng.integers(1, 12, 25), 40, 300, 2500.0]
    if family.response.is_amount:
        y *= np.r_[rng.random(len(y) - 4), 1e-6, 1, 0.3, 0.1]
    elif family.response.is_density and family.response.is_share:
        y = np.r_[y[:-3] / 12, 1e-9, 1 - 1e-9, 0.5 if family.response.stays_below_one else 1]
    if family.truncated and not inflated:
        y = y[y > 0]
    return (
        y,
        y + rng.integers(1, 9, len(y)),
        rng.normal(0.5, 1.5, len(y)),
        rng.normal(size=len(y)) if inflated else None,
    )


KINDS = [
    (name, inflated)
    for name in family_names()
    for inflated in (False, True)
    if not (inflated and get_family(name).response.has_units)
]


@pytest.mark.parametrize("dispersion", [0.03, 2.5, 400.0])
@pytest.mark.parametrize(("name", "inflated"), KINDS)
def test_log_density_matches_scipy(name, inflated, dispersion):
    family, (y, trials, eta, zeta) = get_family(name), sample_rows(name, inflated)
    reference = scipy_distribution(name, eta, trials, dispersion, *shapes_of(family))
    expected = reference.logpdf(y) if family.response.is_density else reference.logpmf(y)
    if family.truncated:
        expected = np.where(y > 0, expected - reference.logsf(0), -np.inf)
    if inflated:
        expected = np.logaddexp(expected + special.log_expit(-zeta), np.where(y == 0, special.log_expit(zeta), -np.inf))
    actual = rows.log_density(distribution(name, trials, eta, zeta, dispersion), y)
    actual[actual < -1e299] = -np.inf
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-10)


def assert_slopes(given, y, tolerance=2e-6):
    """Every derivative in the channels that `given` has, against a difference of the one of the order below."""
    channels, step = dict(zip("EZDST", rows.CHANNELS, strict=True)), 1e-5
    for index, kind in enumerate(rows.NAMES):
        if kind != "L" and all(channels[letter] in given.predictors for letter in kind):
            below = [rows.NAMES.index(kind[:-1] or "L")]
            up, down = (rows.derivatives(given.moved(**{channels[kind[-1]]: h}), y, below) for h in (step, -step))
            found = rows.derivatives(given, y, [index])
            np.testing.assert_allclose(found, (up - down) / (2 * step), rtol=tolerance, atol=tolerance, err_msg=kind)


@pytest.mark.parametrize(("name", "inflated"), KINDS)
def test_each_derivative_is_the_slope_of_the_one_before(name, inflated):
    y, trials, eta, zeta = sample_rows(name, inflated)
    assert_slopes(distribution(name, trials, eta, zeta, 1.7), y)


@pytest.mark.parametrize("power", [1.01, 1.5, 1.99, 1.9999])
def test_tweedie_holds_from_one_piece_to_many_thousands(power):
    """Past ten million, the pieces' total shape costs SciPy's own densities their digits."""
    y, phi = np.geomspace(1e-3, 1e3, 40), np.geomspace(3, {1.01: 1e-2, 1.5: 1e-4}.get(power, 0.1), 40)
    eta = np.log(y) + np.sqrt(phi * y ** (power - 2)).clip(max=1)
    given = distribution("tweedie", np.ones(40), eta, None, phi, [power])
    expected = PoissonGamma(np.exp(eta), phi, power).logpdf(y)
    np.testing.assert_allclose(rows.log_density(given, y), expected, rtol=1e-8, atol=1e-7)
    assert_slopes(given.take(slice(10, None)), y[10:], 1e-5)


def test_tweedie_turns_into_gamma_at_a_power_of_two():
    y, trials, eta, _ = sample_rows("gamma", False)
    given = distribution("tweedie", trials, eta, None, 0.4, [2 - 1e-12])
    np.testing.assert_allclose(rows.log_density(given, y), stats.gamma.logpdf(y, 2.5, scale=0.4 * np.exp(eta)), 1e-9)
    np.testing.assert_allclose(rows.derivatives(given, y, [rows.FIRST[3], rows.SECOND[3, 3]]), 0, atol=1e-7)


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
    shapes = shapes_of(family)
    reference = scipy_distribution(name, eta[0], trials[0], 1.6, *shapes)
    raw = np.array([reference.moment(1), reference.moment(2)]) / (reference.sf(0) if family.truncated else 1)
    expected = raw[0], raw[1] - raw[0] ** 2
    np.testing.assert_allclose(np.ravel(family.moments(eta[:1], trials[:1], 1.6, *shapes)), expected, rtol=1e-8)
    draws = family.simulate(np.random.default_rng(2), eta, trials, 1.6, *shapes)
    np.testing.assert_allclose([draws.mean(), draws.var()], expected, rtol=0.04)


@pytest.mark.parametrize("name", ["negative.binomial", "NB", "negbin", "nbinom"])
def test_other_names_for_the_negative_binomial_lead_to_it(name):
    with pytest.raises(ValueError, match="Did you mean 'nbinom2'"):
        get_family(name)
