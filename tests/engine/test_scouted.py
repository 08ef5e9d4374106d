"""The search with a scout, against the exact objective alone."""

import numpy as np
import pandas as pd
import pytest

from glmmbench import Model
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.laplace.scouted import Scouted
from glmmbench.engine.optimise.result import to_fit
from glmmbench.engine.optimise.search import Search
from glmmbench.engine.restricted.few_groups import for_few_groups


def ratings(rows):
    """`tied` is nearly the same within each lecturer, so the dropped entries matter to its coefficient."""
    rng = np.random.default_rng(3)
    student, lecturer, x = rng.integers(900, size=rows), rng.integers(200, size=rows), rng.normal(size=(4, rows))
    eta = 0.3 * x[0] + rng.normal(0, 0.5, 900)[student] + rng.normal(0, 0.4, 200)[lecturer]
    eta += rng.normal(0, 0.3, 8)[lecturer % 8] + rng.normal(0, 0.2, 900)[student] * x[0]
    columns = {"s": student, "d": lecturer, "dept": lecturer % 8, "tied": lecturer % 8 + 0.1 * x[3]}
    columns |= {"y": rng.poisson(np.exp(eta + 0.5)), "zeros": rng.poisson(np.exp(eta + 1)) * (rng.random(rows) > 0.2)}
    return pd.DataFrame(columns | {"x1": x[0], "x2": x[1], "x3": x[2]})


@pytest.mark.parametrize(
    ("formula", "rows", "arguments", "most_points"),
    [
        ("y ~ x1 + x2 + x3 + (1|s) + (1|d)", 9000, {}, 8),
        ("y ~ x1 + x2 + x3 + tied + (x1|s) + (1|dept/d)", 9000, {}, None),
        ("y ~ x1 + x2 + x3 + (1|s) + (1|d)", 2000, {"family": "nbinom2"}, None),
        ("zeros ~ x1 + x2 + x3 + (1|s) + (1|d)", 5000, {"zi": "~1"}, None),
    ],
)
def test_a_scout_changes_no_result(formula, rows, arguments, most_points):
    model = Model(formula, ratings(rows), **arguments)
    exact = LaplaceObjective(model)
    searches = Search(Scouted(exact)), Search(LaplaceObjective(model))
    found, expected = (to_fit(search, search.best(), {}) for search in searches)
    assert found.status == expected.status == "ok"
    assert found.loglik == pytest.approx(expected.loglik, abs=1e-6)
    assert np.abs((found.estimates - expected.estimates) / expected.se).max() < 1e-3
    assert np.abs((found.covariance - expected.covariance) / np.outer(expected.se, expected.se)).max() < 3e-4
    for own, other in zip(found.effects, expected.effects, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-4)
    assert most_points is None or exact.evaluations <= most_points


def test_a_scout_changes_no_allowance_for_few_groups():
    """The intercept's information is a small difference of large sums, which a loose solution would swamp."""
    model, fits = Model("y ~ x1 + tied + (1|s) + (1|dept/d)", ratings(9000)), []
    for search in Search(Scouted(LaplaceObjective(model))), Search(LaplaceObjective(model)):
        found = search.best()
        fits.append(for_few_groups(to_fit(search, found, {}), search, found).coefficients)
    np.testing.assert_allclose(fits[0].se, fits[1].se, rtol=2e-3)
    np.testing.assert_allclose(1 / fits[0].df[:3], 1 / fits[1].df[:3], atol=2e-3)
