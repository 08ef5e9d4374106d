"""The sparse solver's own order and its panels, against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from engine.test_fields import survey
from engine.test_wider import wider_model

from glmmbench import Model
from glmmbench.engine.laplace.fit import fit_laplace
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.laplace.pattern import analyse
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.optimise.starts import first_start


def crossed(spread, family="poisson"):
    """Each of 700 observers visits sites within `spread` of home. The sites' labels say nothing of where they are."""
    rng, observer = np.random.default_rng(0), np.arange(700).repeat(6)
    site = (observer * 5 // 7 + rng.integers(spread, size=len(observer))) % 500
    eta = rng.normal(0, 0.4, 700)[observer] + rng.normal(0, 0.4, 500)[site]
    table = pd.DataFrame({"observer": observer, "site": rng.permutation(500)[site], "y": rng.poisson(np.exp(1 + eta))})
    return Model("y ~ (1|observer) + (1|site)", table, family)


def herd(size=60, generations=10):
    """Random mating, with the oldest animals first: the worst order to take them in."""
    rng, count = np.random.default_rng(0), size * generations
    animal = np.arange(1, count + 1)
    first = (animal - 1) // size * size - size + 1
    dam, sire = (np.where(first > 0, first + 2 * rng.integers(size // 2, size=count) + sex, 0) for sex in (0, 1))
    pedigree, table = pd.DataFrame({"animal": animal, "dam": dam, "sire": sire}), pd.DataFrame({"animal": animal})
    return Model("y ~ (1|gr(animal, cov = A))", table.assign(y=rng.poisson(2, count)), known={"A": pedigree})


CASES = {
    "pedigree": herd,
    "neighbouring crossed factors": lambda: crossed(20),
    "field": lambda: Model("count ~ matern(east, north, exact = FALSE) + (1|year)", survey(450, years=2)),
}


@pytest.mark.parametrize("name", CASES)
def test_a_reordered_factor_is_cheaper_and_gives_what_the_dense_one_does(name):
    model = CASES[name]()
    sparse, dense = (LaplaceObjective(model, solver) for solver in ("sparse", "dense"))
    inputs = sparse.table.effects, model.layout.effect_count, True, sparse.solver.ties.effects
    assert analyse(*inputs, may_reorder=True).cost < analyse(*inputs, may_reorder=False).cost
    assert len(sparse.solver.panels.bounds) or name != "field"
    x = first_start(sparse.prepared, Coordinates(sparse.prepared))
    found, expected = (objective.evaluate(x, None, 1e-10) for objective in (sparse, dense))
    assert found.value == pytest.approx(expected.value, abs=1e-6)
    np.testing.assert_allclose(found.gradient, expected.gradient, atol=1e-5)
    np.testing.assert_allclose(found.information, expected.information, atol=1e-4)


def test_the_gaussian_engine_takes_the_new_order_too():
    model = crossed(20, "gaussian").replace(reml=False)
    by_products = fit_laplace(model)
    by_rows = fit_laplace(model, "dense", start=by_products.estimates)
    assert by_products.loglik == pytest.approx(by_rows.loglik, abs=1e-6)
    for found, expected in zip(by_products.effects, by_rows.effects, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_order_stays_where_nothing_fills_or_everything_does():
    assert not len(LaplaceObjective(wider_model("bluetits-animal")).solver.numbers)
    assert not len(LaplaceObjective(crossed(500)).solver.numbers)


@pytest.mark.parametrize(("items", "formula"), [(20, "(1|subject) + (1|item)"), (70, "(1|subject) + (x|item)")])
def test_densely_crossed_factors_make_a_strip_that_gives_what_the_dense_solver_does(items, formula):
    rng = np.random.default_rng(0)
    subject, item = np.divmod(np.flatnonzero(rng.random(150 * items) < 0.7), items)
    eta = rng.normal(size=150)[subject] + rng.normal(size=items)[item]
    table = pd.DataFrame({"subject": subject, "item": item, "x": rng.normal(size=len(eta))})
    model = Model(f"y ~ x + {formula}", table.assign(y=rng.logistic(eta) > 0), "binomial")
    sparse, dense = (LaplaceObjective(model, solver) for solver in ("sparse", "dense"))
    assert sparse.solver.is_strip
    x = first_start(sparse.prepared, Coordinates(sparse.prepared))
    found, expected = (objective.evaluate(x, None, 1e-10) for objective in (sparse, dense))
    assert found.value == pytest.approx(expected.value, abs=1e-6)
    np.testing.assert_allclose(found.gradient, expected.gradient, atol=1e-6)
    np.testing.assert_allclose(found.information, expected.information, atol=1e-6)
