"""The compiled posterior against its definition, written out with SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from glmmbench.engine.predictors import dispersion_of, linear_predictors
from glmmbench.engine.rows import log_density
from glmmbench.engine.sampling.adaptation import refit
from glmmbench.engine.sampling.density import GRADIENT, POSITION, VALUES, Geometry, evaluate
from glmmbench.engine.sampling.layout import effect_slots
from glmmbench.engine.sampling.scales import with_correlations, with_partial_correlations
from glmmbench.engine.sampling.target import approximate_posterior, scratch_for
from glmmbench.model.model import Model

from catalogue import reference_model

PRIORS = {"fixef": "normal(0, 2)", "fixef_zi": "uniform(-4, 3)", "ranef": "gamma(1, 3)", "ranef_cor": "lkj(2.5)"}


def tangled_model():
    """Three correlated columns, a crossed factor, a zero part with its own effect, and a dispersion."""
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"x": rng.normal(size=800), "w": rng.normal(size=800)})
    frame["g"], frame["h"] = rng.integers(5, size=800), rng.integers(3, size=800)
    frame["y"] = rng.poisson(rng.gamma(3, np.exp(0.3 * frame.x + 0.2 * frame.g) / 3)) * (rng.random(800) < 0.7)
    priors = PRIORS | {"disp": "halfnormal(5)"}
    return Model("y ~ x + (x + w|g) + (1|h)", frame, "nbinom2", "~ 1 + (1|h)", sampling_priors=priors)


def evaluated(target, geometry, position):
    point = np.zeros((3, len(position)))
    point[POSITION] = position
    return evaluate(target, geometry, scratch_for(target), point), point


def slopes(function, at):
    return np.array([(function(at + step) - function(at - step)) / 2e-5 for step in 1e-5 * np.eye(len(at))])


@pytest.mark.parametrize("name", ["tangled", "owls-zip", "epilepsy", "gopher", "quine-gaussian"])
def test_gradient_matches_differences(name):
    target, geometry = approximate_posterior(tangled_model() if name == "tangled" else reference_model(name))
    position = np.random.default_rng(1).standard_normal(len(geometry.centre))
    expected = slopes(lambda at: evaluated(target, geometry, at)[0], position)
    assert evaluated(target, geometry, position)[1][GRADIENT] == pytest.approx(expected, rel=1e-5, abs=1e-5)


def test_density_is_the_posterior_times_the_jacobian():
    model = tangled_model()
    target, geometry = approximate_posterior(model)

    def reported(position):
        return with_correlations(model, evaluated(target, geometry, position)[1][VALUES])

    def by_definition(position):
        values = reported(position)
        total = stats.norm(0, 2).logpdf(values[model.layout.cond]).sum() + stats.halfnorm(0, 5).logpdf(values[11])
        effects = []
        for (term, _, own), slots in zip(model.layout.blocks, effect_slots(model), strict=True):
            effects.append(values[slots].reshape(len(term.columns), -1).T)
            covariance, sds = term.covariance(values[own]), values[own][: len(term.columns)]
            total += stats.multivariate_normal(cov=covariance).logpdf(effects[-1]).sum()
            total += stats.gamma(3, scale=1 / 3).logpdf(sds).sum()
            total += 1.5 * np.linalg.slogdet(covariance / np.outer(sds, sds))[1]
        eta, zeta = linear_predictors(model, values, effects)
        total += log_density(model.family, model.y, model.trials, eta, zeta, dispersion_of(model, values)).sum()
        return total + np.linalg.slogdet(slopes(reported, position))[1]

    positions = np.random.default_rng(2).standard_normal((4, len(geometry.centre)))
    gaps = [evaluated(target, geometry, position)[0] - by_definition(position) for position in positions]
    assert np.ptp(gaps) < 1e-5


def test_partial_correlations_round_trip():
    model = tangled_model()
    values = np.linspace(0.1, 0.9, len(model.parameters))
    assert with_partial_correlations(model, with_correlations(model, values.copy())) == pytest.approx(values, abs=1e-4)


def test_refit_whitens_a_normal_and_keeps_each_point_in_place():
    rng = np.random.default_rng(4)
    axes = np.array([[2.0, 1.0, 0.5, -1.0], [0.0, 0.5, 1.0, 0.3], [0, 0, 0.4, 0], [0, 0, 0, 3.0]])
    mean, normals = np.array([1.0, -2.0, 0.5, 3.0]), rng.standard_normal((20_000, 4))
    positions, gradients = mean + normals @ axes, -normals @ np.linalg.inv(axes).T
    geometry, carry, widest = refit(Geometry(np.zeros(4), np.eye(2, 4), np.array([0.0, 0, 1, 1])), positions, gradients)
    moved = np.array([carry(position) for position in positions])
    assert geometry.centre + moved[:, :2] @ geometry.axes + geometry.scales * moved == pytest.approx(positions)
    assert moved.mean(axis=0) == pytest.approx(0, abs=0.03)
    assert np.cov(moved.T) == pytest.approx(np.eye(4), abs=0.05)
    assert widest == pytest.approx(1, abs=0.03)
