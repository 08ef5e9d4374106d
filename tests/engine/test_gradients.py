"""Each objective's gradient against central differences of its own value, away from any optimum."""

import numpy as np
import pandas as pd
import pytest

from glmmbench import Model
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.log_prior import prior_table
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.optimise.penalty import Penalised, Spring
from glmmbench.engine.optimise.search import Search
from glmmbench.engine.optimise.starts import first_start
from glmmbench.engine.quadrature.objective import QuadratureObjective
from glmmbench.engine.quadrature.partial import PartialQuadrature
from glmmbench.engine.quadrature.refined import RefinedQuadrature

from catalogue import reference_model

SLOPES_IN_BOTH_PARTS = {"formula": "count ~ cover + mined + (DOP|site)", "zi": "~mined + (1|site)"}
ONE_FACTOR = [
    ("owls-zip", {}),
    ("owls-zinb1", {}),
    ("sleepstudy", {}),
    ("cbpp", {"family": "betabinomial", "zi": "~1"}),
    ("salamanders-zinb2", SLOPES_IN_BOTH_PARTS),
    ("salamanders-hurdle", SLOPES_IN_BOTH_PARTS | {"family": "truncated_nbinom2"}),
]
SEVERAL_FACTORS = [
    ("grouseticks", {}),
    ("salamanders-zinb2", {"formula": "count ~ mined + (cover|spp) + (1|site)", "zi": "~1 + (1|sample)"}),
]


def somewhere(objective):
    x = first_start(objective.prepared, Coordinates(objective.prepared))
    return x + np.random.default_rng(1).normal(0, 0.05, len(x))


def differences(function, x):
    return np.array([(function(x + step) - function(x - step)) / 2e-5 for step in 1e-5 * np.eye(len(x))])


def assert_gradient(objective, x):
    point = objective.evaluate(x, None, 1e-11)
    numeric = differences(lambda x: objective.evaluate(x, point, 1e-11).value, x)
    np.testing.assert_allclose(point.gradient, numeric, rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize(("name", "changes"), ONE_FACTOR + SEVERAL_FACTORS)
def test_laplace(name, changes):
    objective = LaplaceObjective(reference_model(name, **changes))
    assert_gradient(objective, somewhere(objective))


@pytest.mark.parametrize("nodes", [2, 3])
@pytest.mark.parametrize(("name", "changes"), ONE_FACTOR)
def test_quadrature_with_too_few_nodes_to_be_exact(name, changes, nodes):
    objective = QuadratureObjective(LaplaceObjective(reference_model(name, **changes)), nodes)
    assert_gradient(objective, somewhere(objective))


@pytest.mark.parametrize("kind", [PartialQuadrature, RefinedQuadrature])
@pytest.mark.parametrize(
    ("name", "changes", "slots"),
    [
        ("grouseticks", {"drop_rows": [row for row in range(1, 404) if row % 4]}, [1]),
        ("epilepsy", {}, [0]),
        (*SEVERAL_FACTORS[1], [2]),
        (*SEVERAL_FACTORS[1], [3]),
    ],
)
def test_quadrature_over_one_factor_given_the_others(kind, name, changes, slots):
    objective = kind(LaplaceObjective(reference_model(name, **changes)), slots, 24)
    x = Search(objective.laplace).best().optimum.point.x + 0.05
    point, direction = objective.evaluate(x, None, 0), np.random.default_rng(1).normal(size=len(x))
    ahead, behind = (objective.evaluate(x + step * direction, point, 0).value for step in (1e-4, -1e-4))
    assert point.gradient @ direction == pytest.approx((ahead - behind) / 2e-4, abs=1e-3)


def test_priors_and_springs():
    priors = {"fixef": "t(0, 2, 4)", "zi_prob": "beta(2, 3)", "ranef": "gamma(1, 2.5)", "ranef_cor": "lkj(3)"}
    model = reference_model("epilepsy", family="nbinom2", zi="~1", priors=priors | {"disp": "cauchy(0, 5)"})
    laplace = LaplaceObjective(model)
    objective = Penalised(laplace, Coordinates(laplace.prepared), prior_table(model.priors), (Spring(8, 0.5, 0.1),))
    assert_gradient(objective, somewhere(laplace))


@pytest.mark.parametrize("formula", ["y ~ poly(x, 9)", "y ~ x + f", "y ~ 0 + f + f:x"])
def test_without_random_effects_the_information_is_the_hessian(formula):
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"y": rng.poisson(1.5, 2500), "x": rng.normal(size=2500)})
    table["f"] = pd.Categorical(rng.integers(30, size=2500))
    objective = LaplaceObjective(Model(formula, table, family="nbinom1", zi="~x"))
    x = somewhere(objective)
    numeric = differences(lambda x: objective.evaluate(x, None, 1.0).gradient, x)
    np.testing.assert_allclose(objective.evaluate(x, None, 1.0).information, numeric, rtol=1e-6, atol=1e-5)
