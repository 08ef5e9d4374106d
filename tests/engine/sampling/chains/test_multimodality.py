"""A stated prior that the data contradict: the right mode, and the right weights, against integration on a grid."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from glmmbench import Model, fit
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.optimise.search import Search
from glmmbench.engine.sampling.chains.multimodality import posterior_modes

TWO_MODES = pd.read_csv(Path(__file__).parents[3] / "data/faults/two_modes.csv")
GROUPS = TWO_MODES.groupby("g").y
MEANS, WITHIN = GROUPS.mean().to_numpy(), (9 * GROUPS.var()).sum()  # 20 groups of 10


def grouped(**priors):
    weak = {"ranef": "t(0, 2.7, 3)", "disp": "t(0, 2.7, 3)"}
    return Model("y ~ 1 + (1|g)", TWO_MODES, "gaussian", priors=priors, sampling_priors=weak)


def log_likelihood(level, sd, sigma):
    """The closed form for a balanced one-way design."""
    variance, between = sd**2 + sigma**2 / 10, 20 * (MEANS.var() + (MEANS.mean() - level) ** 2)
    return -10 * np.log(variance) - between / (2 * variance) - 180 * np.log(sigma) - WITHIN / (2 * sigma**2)


def assert_integrated(found, axes, log_density):
    """Means and SDs within four Monte Carlo errors of those on a grid."""
    grids = np.meshgrid(*axes, indexing="ij", sparse=True)
    density = log_density(*grids)
    weights = np.exp(density - density.max())
    for widths in np.meshgrid(*map(np.gradient, axes), indexing="ij", sparse=True):
        weights = weights * widths
    weights /= weights.sum()
    assert found.status == "ok", found.notes
    for row, grid in zip(found.coefficients.itertuples(), grids, strict=True):
        mean = np.sum(weights * grid)
        assert row.estimate == pytest.approx(mean, abs=4 * row.mcse)
        assert row.se == pytest.approx(np.sum(weights * (grid - mean) ** 2) ** 0.5, abs=4 * row.mcse_sd)


@pytest.mark.parametrize(("method", "width"), [("mcmc", 3), ("mcmc", 3.2), ("mcmc", 3.3), ("metropolis", 3.2)])
def test_samplers_weigh_the_modes(method, width):
    """The mode at the data holds 0.001%, 38% and 99% of the mass. With a width of 3 the mean is 5.74 (SD 3.28)."""
    levels = np.concatenate([np.arange(-12, 40, 0.25), np.arange(40, 44, 0.02)])
    assert_integrated(
        fit(grouped(fixef=f"normal(0, {width})"), method, seed=1),
        [levels, np.geomspace(0.03, 200, 200), np.linspace(0.75, 1.3, 30)],
        lambda level, sd, sigma: (
            log_likelihood(level, sd, sigma)
            + stats.norm.logpdf(level, 0, width)
            + stats.t.logpdf(sd, 3, 0, 2.7)
            + stats.t.logpdf(sigma, 3, 0, 2.7)
        ),
    )


@pytest.mark.parametrize(("method", "width"), [("gibbs", 3), ("mcmc", 3.42)])
def test_a_neglected_mode_is_not_ok(method, width):
    """Gibbs stays by the data. Under the wider prior the far mode is too light to visit, and yet doubles the SD."""
    found = fit(grouped(fixef=f"normal(0, {width})"), method, seed=1)
    assert found.status == "not_converged"
    assert any("more than one mode" in note for note in found.notes)


@pytest.mark.parametrize("method", ["laplace", "quadrature"])
@pytest.mark.parametrize(
    ("priors", "log_prior"),
    [
        ({"fixef": "normal(0, 3)"}, lambda level, sd, sigma: stats.norm.logpdf(level, 0, 3)),
        ({"fixef": "normal(0, 4)"}, lambda level, sd, sigma: stats.norm.logpdf(level, 0, 4)),
        ({"fixef": "t(41, 0.001, 5)"}, lambda level, sd, sigma: stats.t.logpdf(level, 5, 41, 0.001)),
        ({"ranef": "t(5, 0.01, 10)"}, lambda level, sd, sigma: stats.t.logpdf(sd, 10, 5, 0.01)),
        ({"ranef": "t(0, 0.001, 8)"}, lambda level, sd, sigma: stats.t.logpdf(sd, 8, 0, 0.001)),
        ({"disp": "t(3, 0.01, 40)"}, lambda level, sd, sigma: stats.t.logpdf(sigma, 40, 3, 0.01)),
    ],
)
def test_optimisers_find_the_highest_mode(method, priors, log_prior):
    def loss(values):
        return -log_likelihood(*values) - log_prior(*values)

    starts = [(42, 0.5, 1), (5, 37, 1), (41, 1, 1), (42, 5, 1), (42, 0, 1), (42, 0.1, 3)]
    options = {"xatol": 1e-6, "fatol": 1e-8}
    bounds = [(None, None), (0, None), (0.1, None)]
    peaks = [optimize.minimize(loss, start, method="Nelder-Mead", bounds=bounds, options=options) for start in starts]
    found = fit(grouped(**priors), method)
    assert found.status in ("ok", "boundary")
    assert loss(found.estimates) == pytest.approx(min(peak.fun for peak in peaks), abs=1e-3)


def two_slopes(successes, prior):
    frame = pd.DataFrame({"a": [1, 0], "b": [0, 1], "y": successes, "n": 50})
    return Model("cbind(y, n - y) ~ 0 + a + b", frame, "binomial", priors={"fixef": prior})


def test_a_heavy_tailed_prior_on_each_of_two_slopes_gives_four_modes():
    model = two_slopes([41, 40], "cauchy(0, 0.0001)")
    at_the_data = sorted(tuple(mode.fit.estimates > 1) for mode in posterior_modes(model))
    assert at_the_data == [(False, False), (False, True), (True, False), (True, True)]
    assert any("has 4 modes" in note for note in fit(model, "mcmc", seed=1).notes)


@pytest.mark.parametrize("seed", [1, 2])
def test_four_modes_get_their_weights(seed):
    model, positive = two_slopes([47, 46], "t(0, 0.035, 7)"), np.geomspace(1e-7, 6, 500)
    assert len(posterior_modes(model)) == 4
    assert_integrated(
        fit(model, "mcmc", seed=seed),
        [np.concatenate([-positive[::-1], positive])] * 2,
        lambda a, b: 47 * a + 46 * b + sum(stats.t.logpdf(x, 7, 0, 0.035) - 50 * np.logaddexp(0, x) for x in (a, b)),
    )


def test_without_a_conflict_there_is_one_search():
    search = Search(LaplaceObjective(grouped(fixef="normal(40, 3)", ranef="gamma(1e8, 2.5)")))
    search.best()
    assert len(search.optima) == 1
