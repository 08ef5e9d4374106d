"""Fits with a large fixed factor, against dense algebra."""

import numpy as np
import pandas as pd
import pytest

from glmmbench import Model
from glmmbench.compiled.eigen import eigen_room, syevd_address
from glmmbench.compiled.lapack import lapack_for
from glmmbench.engine.laplace.fit import fit_laplace
from glmmbench.engine.optimise import arrow


@pytest.mark.parametrize(("first", "last", "size"), [(1, 60, 60), (3, 63, 70), (60, 130, 135), (0, 50, 50)])
def test_solutions_and_axes_are_those_of_the_whole_matrix(first, last, size):
    rng = np.random.default_rng(0)
    matrix, vector = rng.normal(0, 0.02, (size, size)), rng.normal(size=size)
    matrix[first:last, first:last] = 0.0
    matrix = matrix + matrix.T + np.diag(rng.uniform(1, 9, size))
    solved, axes, curvatures = vector.copy(), np.triu(matrix), np.empty(size)
    room = np.empty(eigen_room(size) + size * (size + 1))
    assert arrow.solve(lapack_for(size), axes.ravel(), solved, room) == 1
    np.testing.assert_allclose(solved, np.linalg.solve(matrix, vector))
    assert arrow.conjugate_axes(lapack_for(size), syevd_address(), axes, curvatures, room) == 1
    np.testing.assert_allclose(axes @ matrix @ axes.T, np.diag(np.sort(curvatures)), atol=1e-12)
    np.testing.assert_allclose(np.linalg.norm(axes, axis=1), 1.0)
    for index in (0, last - 1):
        indefinite = matrix.copy()
        indefinite[index, index] = -1.0
        assert arrow.solve(lapack_for(size), indefinite.ravel(), solved, room) == 0


def plots(empty):
    """The `empty` levels have only zeros, so their estimates run off."""
    rng, rows = np.random.default_rng(1), 2400
    f, g, x = rng.integers(80, size=rows), rng.integers(30, size=rows), rng.normal(50, 3, rows)
    mean = np.exp(0.1 * (x - 40) + rng.normal(0, 0.3, 80)[f]) * rng.gamma(5, 0.2, rows)
    y = rng.poisson(mean) * ~np.isin(f, empty) * (rng.random(rows) > 0.15)
    return pd.DataFrame({"y": y, "x": x, "f": [f"f{level:02}" for level in f], "g": g.astype(str)})


@pytest.mark.parametrize(
    ("formula", "arguments", "empty"),
    [
        ("y ~ x + f", {}, []),
        ("y ~ 0 + f", {}, []),
        ("y ~ g + f + x", {"family": "gaussian"}, []),
        ("y ~ f * x", {"family": "nbinom2"}, []),
        ("y ~ x + f", {"family": "nbinom2", "zi": "~x"}, []),
        ("y ~ x + f", {}, [5, 17]),
        ("y ~ x + f", {}, [0, 17]),
    ],
)
def test_a_fit_is_the_one_that_dense_algebra_gives(formula, arguments, empty, monkeypatch):
    model = Model(formula, plots(empty), **arguments)
    found = fit_laplace(model)
    monkeypatch.setattr(arrow, "addresses", lambda syevd: (0, 0))
    expected = fit_laplace(model)
    assert found.status == expected.status == ("boundary" if empty else "ok")
    assert found.at_boundary == expected.at_boundary
    assert found.loglik == pytest.approx(expected.loglik, abs=1e-6)
    kept = np.isfinite(expected.se)
    np.testing.assert_allclose(found.estimates[kept], expected.estimates[kept], atol=1e-5)
    np.testing.assert_allclose(found.covariance[kept][:, kept], expected.covariance[kept][:, kept], 1e-4, 1e-8)


def test_the_covariance_is_the_inverse_of_the_information():
    model = Model("y ~ x + f", plots([]))
    fit, design = fit_laplace(model), model.cond.matrix
    information = design.T * np.exp(design @ fit.estimates) @ design
    np.testing.assert_allclose(fit.covariance, np.linalg.inv(information), 1e-4, 1e-9)
