"""Changes to the data that must leave the answer alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glmmbench
from glmmbench import Model
from glmmbench.engine.rows.table import Prepared

from catalogue import read_data

quick = settings(max_examples=8, derandomize=True, deadline=None, database=None)
METHODS = ["laplace", "quadrature", "em"]


def owls(method, change=lambda table: table):
    table = read_data("owls").assign(x=lambda table: table.ArrivalTime - 24, o=lambda table: np.log(table.BroodSize))
    fit = glmmbench.fit(Model("SiblingNegotiation ~ x + offset(o) + (1|Nest)", change(table), zi="~x"), method)
    assert fit.status == "ok"
    return fit


def assert_same(fit, other, expected=None):
    assert fit.loglik == pytest.approx(other.loglik, abs=1e-4)
    assert np.abs((fit.estimates - (other.estimates if expected is None else expected)) / fit.se).max() < 1e-3


@pytest.mark.parametrize("method", METHODS)
@quick
@given(shift=st.floats(-40, 40))
def test_an_offset_moves_its_own_intercept_alone(method, shift):
    plain = owls(method)
    moved = owls(method, lambda table: table.assign(o=table.o + shift))
    assert_same(moved, plain, plain.estimates - shift * np.eye(5)[0])


@pytest.mark.parametrize("method", METHODS)
@quick
@given(power=st.integers(-8, 8), origin=st.floats(-1e5, 1e5))
def test_a_predictor_may_have_any_units_and_origin(method, power, origin):
    plain, scale = owls(method), 10.0**power
    other = owls(method, lambda table: table.assign(x=(table.x + origin) * scale))
    assert other.loglik == pytest.approx(plain.loglik, abs=1e-4)
    slopes = [1, 3]
    assert np.abs((other.estimates[slopes] * scale - plain.estimates[slopes]) / plain.se[slopes]).max() < 1e-3
    np.testing.assert_allclose(other.se[slopes] * scale, plain.se[slopes], rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
@quick
@given(seed=st.integers(0, 1000))
def test_the_order_of_rows_and_the_names_of_groups(method, seed):
    def shuffle(table):
        return table.sample(frac=1, random_state=seed).assign(Nest=lambda table: table.Nest.str[::-1])

    assert_same(owls(method, shuffle), owls(method))


@quick
@given(power=st.integers(-6, 9), origin=st.floats(-1e4, 1e4))
def test_a_gaussian_response_may_have_any_units(power, origin):
    table, scale = read_data("sleepstudy"), 10.0**power
    plain, other = (
        glmmbench.fit(Model("y ~ Days + (Days|Subject)", table.assign(y=y), family="gaussian"))
        for y in (table.Reaction, (table.Reaction + origin) * scale)
    )
    assert other.status == "ok"
    assert other.loglik + len(table) * np.log(scale) == pytest.approx(plain.loglik, abs=1e-5)


@pytest.fixture(scope="module")
def large():
    rng, rows = np.random.default_rng(5), 60_000
    g, x = (rng.pareto(1.0, rows) * 300).astype(int) % 3000, rng.normal(size=rows)
    mean = np.exp(0.3 + 0.2 * x + rng.normal(0, 0.5, 3000)[g] + rng.normal(0, 0.3, 100)[g // 30])
    return pd.DataFrame({"y": rng.poisson(mean) * (rng.random(rows) > 0.2), "x": x, "g": g, "region": g // 30})


@pytest.mark.parametrize(
    ("random", "method"),
    [("", "laplace"), ("+ (1|g)", "laplace"), ("+ (1|region/g)", "laplace"), ("+ (1|g)", "quadrature:nodes=3")],
)
def test_the_thread_count(large, random, method):
    model = Model(f"y ~ x {random}", large, zi="~1")
    one, three = glmmbench.fit(model, method, threads=1), glmmbench.fit(model, method, threads=3)
    assert one.status == three.status == "ok"
    assert one.loglik == pytest.approx(three.loglik, abs=1e-7)
    np.testing.assert_allclose(one.estimates, three.estimates, atol=1e-8)
    np.testing.assert_allclose(one.se, three.se, rtol=1e-5)


@pytest.mark.parametrize("random", ["", "+ (1|g)"])
def test_threads_make_the_same_columns_orthonormal(large, random):
    model = Model(f"y ~ x * region + I(x^2) {random}", large)
    prepared, cond = Prepared(model, threads=3), model.layout.cond
    columns = prepared.table.columns[cond]
    assert prepared.threads == 3
    np.testing.assert_allclose(columns @ columns.T / model.nobs, np.eye(cond.stop), atol=1e-10)
    for column, mix in zip(columns, prepared.to_user[cond, cond].T, strict=True):
        np.testing.assert_allclose(column, prepared.in_order(model.cond.matrix @ mix), atol=1e-10)


@pytest.mark.parametrize("random", ["(1|g)", "(x|g)"])
def test_groups_that_fill_a_shard(large, random):
    """The dense solver keeps all rows together, so it never sums a group by itself."""
    table = large.assign(g=np.log2(large.g + 1).astype(int))
    assert table.g.value_counts().max() > len(table) / 10
    model = Model(f"y ~ x + {random}", table)
    whole, split = glmmbench.fit(model, "laplace-dense"), glmmbench.fit(model, "laplace-separable", threads=8)
    assert split.loglik == pytest.approx(whole.loglik, abs=1e-6)
    np.testing.assert_allclose(split.estimates[:3], whole.estimates[:3], atol=1e-5)
    np.testing.assert_allclose(split.se[:2], whole.se[:2], rtol=1e-3)


def test_a_large_factor_gives_each_level_its_own_mean(large):
    fit = glmmbench.fit(Model("y ~ 0 + factor(region)", large))
    totals = large.groupby("region").y.agg(["mean", "sum"])
    np.testing.assert_allclose(fit.estimates, np.log(totals["mean"]), atol=1e-6)
    np.testing.assert_allclose(fit.se, totals["sum"] ** -0.5, rtol=1e-3)
