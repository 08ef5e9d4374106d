"""A variance that no data could give is refused, and its near neighbours that data can give are not."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmmbench
from glmmbench import InputError, Model

FAULTS = Path(__file__).parents[1] / "data" / "faults"
ROW, RNG = np.arange(120), np.random.default_rng(1)
DATA = pd.DataFrame({"y": RNG.poisson(3, 120), "x": RNG.normal(size=120), "g": ROW // 6, "pair": ROW // 2}).assign(
    hit=lambda table: table.y > 2,
    name=lambda table: "site" + (19 - table.g).astype(str),
    trt=np.where(ROW < 60, "control", "treated"),
    side=np.where(ROW % 2, "left", "right"),
    height=lambda table: np.sqrt(table.g),
    year=2000 + ROW % 6,
    tank=ROW // 60,
)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("hit ~ x + (1|obs)", {"family": "binomial"}, "one row per group"),
        ("hit ~ x + (1|g) + (1|obs)", {"family": "binomial"}, "obs has one row per group"),
        ("hit ~ x + (0 + x|obs)", {"family": "binomial"}, "one row per group"),
        ("hit ~ x + (1|g/year)", {"family": "binomial"}, "year:g has one row per group"),
        ("hit ~ side + (side|pair)", {"family": "binomial"}, "too few rows in each group"),
        ("y ~ side + (side|pair)", {"family": "gaussian"}, "residual SD"),
        ("y ~ (0 + factor(year)||g)", {"family": "gaussian"}, "residual SD"),
        ("y ~ x", {"zi": "~(1|obs)"}, "whether a single row is a zero"),
        ("y ~ trt + (trt|g)", {}, "varies within the groups of g"),
        ("y ~ trt + (0 + trt|g)", {}, "varies within the groups of g"),
        ("y ~ (1|g) + (0 + trt||g)", {}, "varies within the groups of g"),
        ("y ~ (1|g) + (1|name)", {}, "g and name group the rows alike"),
        ("y ~ (1|g/trt)", {}, "trt:g and g group the rows alike"),
        ("y ~ name + (1|name)", {}, "name is in the model twice"),
        ("y ~ name + (1|g)", {}, "g is in the model twice"),
        ("y ~ trt + (1|tank)", {}, "only one group"),
        ("y ~ name:x + (0 + x|g)", {}, "in the model twice"),
        ("y ~ x", {"zi": "~name + (1|g)"}, "in the model twice"),
        ("x ~ factor(pair) * side", {"family": "gaussian"}, "as many coefficients as rows"),
    ],
)
def test_what_is_not_identified_is_refused(formula, options, cause):
    with pytest.raises(InputError, match=f"not identified.*{cause}"):
        Model(formula, DATA, **options)


@pytest.mark.parametrize(
    ("formula", "family", "variances"),
    [
        ("y ~ x + (1|obs) + (1|g/pair)", "poisson", 3),
        ("cbind(y, 20 - y) ~ (1|obs)", "binomial", 1),
        ("hit ~ (1|g/pair)", "binomial", 2),
        ("hit ~ (x|pair)", "binomial", 3),
        ("y ~ side + (side|pair)", "poisson", 3),
        ("y ~ (year|g)", "gaussian", 3),
        ("y ~ (year||g)", "gaussian", 2),
        ("y ~ trt + (0 + trt||g)", "poisson", 2),
        ("y ~ name + (0 + x|g)", "poisson", 1),
        ("y ~ year + (1|year)", "poisson", 1),
    ],
)
def test_what_is_identified_is_taken(formula, family, variances):
    assert sum(parameter.component == "ranef" for parameter in Model(formula, DATA, family).parameters) == variances


def test_a_large_table_is_judged_on_all_its_rows():
    rows = np.arange(30_000)
    table = pd.DataFrame({"y": rows % 3, "g": rows // 10, "trt": rows // 10 % 2})
    with pytest.raises(InputError, match="not identified"):
        Model("y ~ trt + (trt|g)", table)
    assert (
        len(Model("y ~ trt + (trt|g)", table.assign(trt=np.where(rows < 20_000, table.trt, rows % 2))).parameters) == 5
    )


def test_a_site_that_is_fixed_and_random_is_named():
    with pytest.raises(InputError, match="site is in the model twice"):
        Model("y ~ site + (1|site)", FAULTS / "fixed_and_random.csv")


def test_a_slope_on_what_is_constant_in_each_group_is_explained():
    assert "height does not vary within any group of g" in Model("y ~ height + (height|g)", DATA).notes[-1]


@pytest.mark.parametrize("name", ["plot", "plot no"])
def test_reused_labels_are_said_to_be_crossed_and_the_advice_runs(name):
    table = pd.read_csv(FAULTS / "reused_labels.csv").rename(columns={"plot": name})
    note = Model(f"y ~ (1|block) + (1|`{name}`)", table).notes[-1]
    assert "are crossed" in note
    nested = Model("y ~ " + re.search(r"write (.*)\.", note)[1], table)
    assert len(nested.cond.random[0].levels) == len(table.groupby(["block", name]))


def test_nested_groups_are_said_to_be():
    assert Model("y ~ (1|pair) + (1|g)", DATA).notes[-1] == "pair is nested in g."


def test_few_groups_are_pointed_out():
    assert "year has only 2 groups" in Model("y ~ (1|year)", FAULTS / "two_years.csv").notes[-1]


@pytest.mark.parametrize("method", ["laplace", "quadrature"])
def test_a_model_with_random_effects_alone(method):
    """Balanced groups of 6 about a known mean of 0 have closed forms for both variances."""
    fit = glmmbench.fit(Model("y ~ -1 + (1|g)", DATA, "gaussian"), method)
    within = DATA.groupby("g").y.var().mean()
    between = (DATA.groupby("g").y.mean() ** 2).mean() - within / 6
    assert fit.status == "ok"
    np.testing.assert_allclose(fit.estimates, np.sqrt([between, within]), rtol=1e-5)
    assert np.isfinite(fit.predict(DATA[:3])).all(axis=None)
