"""Simulation-based calibration: with the truth drawn from the prior, its rank among the draws must be uniform."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from glmmbench.contract import Settings
from glmmbench.model.model import Model
from glmmbench.run.discovery import load_method

GROUPS = 8
FRAME = pd.DataFrame({"x": np.tile(np.linspace(-1, 1, 6), GROUPS), "g": np.repeat(np.arange(GROUPS), 6), "n": 3})
PRIORS = {"fixef": "normal(0.5, 0.8)", "ranef": "halfnormal(0.8)"}


def ranks_of_the_truth(zero_inflated, seed):
    """For the parameters, one random effect, and the log-likelihood of the positive counts, which ties them up."""
    rng = np.random.default_rng([seed, zero_inflated])
    coefficients, sd, zero_share = rng.normal(0.5, 0.8, 2), abs(rng.normal(0, 0.8)), rng.beta(2, 5)
    effects = rng.normal(0, sd, GROUPS)

    def response(coefficients, effects):
        eta = coefficients[..., :1] + coefficients[..., 1:] * FRAME.x.to_numpy() + effects[..., FRAME.g]
        return stats.poisson(np.exp(eta)) if zero_inflated else stats.binom(3, 1 / (1 + np.exp(-eta)))

    y = response(coefficients, effects).rvs(random_state=rng)
    if zero_inflated:
        y *= rng.random(len(y)) > zero_share
        model = Model("y ~ x + (1|g)", FRAME.assign(y=y), zi="~1", sampling_priors=PRIORS | {"zi_prob": "beta(2, 5)"})
        truth = [*coefficients, np.log(zero_share / (1 - zero_share)), sd]
    else:
        model = Model("cbind(y, n - y) ~ x + (1|g)", FRAME.assign(y=y), "binomial", sampling_priors=PRIORS)
        truth = [*coefficients, sd]
    draws = load_method("mcmc:draws=250").fit(model, Settings(seed=seed)).draws
    parameters, drawn = draws.parameters.reshape(1000, -1), draws.effects[0].reshape(1000, GROUPS)
    fitted = response(parameters[:, :2], drawn).logpmf(y)[:, y > 0].sum(axis=1)
    truth += [effects[0], response(coefficients, effects).logpmf(y)[y > 0].sum()]
    return np.mean(np.column_stack([parameters, drawn[:, 0], fitted]) < truth, axis=0)


@pytest.mark.parametrize("replicates", [100, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("zero_inflated", [True, False])
def test_ranks_are_uniform(zero_inflated, replicates):
    ranks = np.array([ranks_of_the_truth(zero_inflated, seed) for seed in range(replicates)])
    # Folding the ranks shows a posterior that is too narrow or too wide.
    for quantity in np.vstack([ranks.T, np.abs(2 * ranks.T - 1)]):
        assert stats.kstest(quantity, "uniform").pvalue > 0.001
