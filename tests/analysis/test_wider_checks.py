"""Checks and advice under other links, weights, dispersion formulas and continuous families."""

import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit

import glmmbench
from glmmbench import Model
from glmmbench.analysis.checks.deviance import deviances
from glmmbench.analysis.checks.outliers import tail_probability
from glmmbench.analysis.columns import Columns
from glmmbench.analysis.estimate import refit
from glmmbench.analysis.residuals import simulate_residuals

MIXED = "y ~ x + kind + (1|site)"


def design(seed, rows=180):
    rng = np.random.default_rng(seed)
    site = np.arange(rows) % 15
    frame = pd.DataFrame({"x": rng.uniform(-1, 1, rows), "kind": rng.choice(["a", "b"], rows), "site": site})
    frame["w"] = rng.integers(1, 9, rows)
    return frame, (0.5 * frame.x + 0.3 * (frame.kind == "b") + rng.normal(0, 0.3, 15)[site]).to_numpy(), rng


def tweedie(rng, mean):
    events = rng.poisson(2 * mean**0.5)
    return rng.gamma(np.maximum(events, 1), mean**0.5 / 2) * (events > 0)


RIGHT = {
    "weights": ({"weights": "w"}, lambda rng, eta, frame: rng.poisson(np.exp(1 + eta))),
    "precisions": ({"family": "gaussian", "weights": "w"}, lambda rng, eta, frame: rng.normal(eta, frame.w**-0.5)),
    "disp": ({"family": "gaussian", "disp": "~x"}, lambda rng, eta, frame: rng.normal(eta, np.exp(frame.x))),
    "sqrt": ({"link": "sqrt"}, lambda rng, eta, frame: rng.poisson((3 + eta) ** 2)),
    "gamma": ({"family": "gamma"}, lambda rng, eta, frame: rng.gamma(2, 1e-4 * np.exp(eta))),
    "beta": ({"family": "beta"}, lambda rng, eta, frame: rng.beta(8 * expit(eta), 8 * expit(-eta))),
    "tweedie": ({"family": "tweedie"}, lambda rng, eta, frame: tweedie(rng, np.exp(eta))),
}


def outcomes(model):
    return glmmbench.fit(model).check().table.dropna(subset="passed")


@pytest.mark.parametrize("seeds", [1, pytest.param(40, marks=pytest.mark.slow)])
def test_false_alarms_are_rare(seeds):
    tables = []
    for arguments, draw in RIGHT.values():
        for frame, eta, rng in map(design, range(seeds)):
            tables.append(outcomes(Model(MIXED, frame.assign(y=draw(rng, eta, frame)), **arguments)))
    passed = pd.concat(tables).passed
    assert len(passed) > 60 * seeds
    assert (~passed).sum() <= stats.binom.ppf(0.99, len(passed), 0.01)


def test_a_table_of_frequencies_is_checked_as_its_observations():
    rng = np.random.default_rng(1)
    x = rng.integers(3, size=3000)
    for noise, failed in ((0.0, False), (0.5, True)):
        rows = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(x / 2 + rng.normal(0, noise, 3000)))})
        checks = glmmbench.fit(Model("y ~ x", rows.value_counts().reset_index(), weights="count")).check()
        assert (bool(checks.failed), checks["dispersion"].failed) == (failed, failed)
    assert checks["dispersion"].remedy.weights == "count"


FAULTS = {
    "too even": ("poisson", "dispersion", "--family compois", lambda rng, x: rng.binomial(12, np.exp(x / 5) / 1.5)),
    "spread": ("gaussian", "residuals-spread", "--disp '~x'", lambda rng, x: rng.normal(x, np.exp(x))),
    "link": ("poisson", "residuals-fitted", "--link identity", lambda rng, x: rng.poisson(42 + 40 * x)),
    "amounts": ("gaussian", "quantile-residuals", "--family gamma", lambda rng, x: rng.gamma(1.5, np.exp(1 + x))),
    "biomass": ("gaussian", "quantile-residuals", "--family tweedie", lambda rng, x: tweedie(rng, np.exp(2 * x))),
    "cover": ("gaussian", "rootogram", "--family beta", lambda rng, x: rng.beta(2 * expit(x), 2 * expit(-x))),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_advice_runs_and_mends_the_planted_fault(fault):
    family, key, cure, draw = FAULTS[fault]
    frame, _, rng = design(1, 400)
    frame = frame.assign(y=draw(rng, frame.x))
    advice = outcomes(Model("y ~ x", frame, family)).set_index("key").advice[key]
    assert cure in advice
    formula, *words = shlex.split(advice.partition("passes the check: ")[2])
    options = {option[2:]: text for option, text in zip(words[::2], words[1::2], strict=True)}
    assert outcomes(Model(formula, frame, **options)).set_index("key").passed[key]


@pytest.mark.parametrize("family", ["gamma", "beta"])
def test_continuous_tails_are_scipys(family):
    frame, eta, rng = design(2)
    model = Model("y ~ x", frame.assign(y=RIGHT[family][1](rng, eta, frame)), family)
    estimate = refit(model)
    mean, size = estimate.moments[0], estimate.values[-1]
    law = stats.gamma(size, scale=mean / size) if family == "gamma" else stats.beta(mean * size, (1 - mean) * size)
    tails, residuals = (
        np.where(model.y < mean, law.cdf(model.y), law.sf(model.y)),
        simulate_residuals(estimate, Columns(model)),
    )
    assert [tail_probability(residuals, row) for row in range(20)] == pytest.approx(tails[:20], rel=2e-3)


@pytest.mark.filterwarnings("ignore:The .* link function")
@pytest.mark.parametrize(
    ("arguments", "theirs"),
    [
        ({"link": "sqrt"}, sm.families.Poisson(sm.families.links.Sqrt())),
        ({"family": "gaussian"}, sm.families.Gaussian()),
        ({"family": "gaussian", "link": "log"}, sm.families.Gaussian(sm.families.links.Log())),
    ],
)
def test_weighted_deviances_are_statsmodels(arguments, theirs):
    frame, eta, rng = design(3)
    frame["y"] = rng.poisson(500 * np.exp(eta))
    expected = sm.GLM(frame.y, sm.add_constant(frame.x), theirs, var_weights=frame.w).fit()
    found = deviances(refit(Model("y ~ x", frame, weights="w", **arguments)))
    assert found == pytest.approx((expected.deviance, expected.null_deviance), rel=1e-5)
