"""A fit's update is the fit of the model that would be typed afresh."""

import inspect

import numpy as np
import pytest

import glmmbench
from glmmbench import InputError, Model
from glmmbench.formula.update import updated

from catalogue import read_data

OLD = "y ~ a * b + offset(log(n)) + (1|g)"


@pytest.mark.parametrize(
    ("old", "change", "expected"),
    [  # as R's update.formula has them, but for the order of offsets and random terms
        (OLD, "~ . - a:b", "y ~ a + b + offset(log(n)) + (1 | g)"),
        (OLD, ". ~ . - b:a + log(x)", "y ~ a + b + log(x) + offset(log(n)) + (1 | g)"),
        (OLD, "~ . - (1 | g) + (a|g) - offset(log(n))", "y ~ a + b + a:b + (a | g)"),
        (OLD, "log(. + 1) ~ . - a*b", "log(y + 1) ~ 1 + offset(log(n)) + (1 | g)"),
        (OLD, "z ~ x", "z ~ x"),
        (OLD, "~ x + (1|h)", "y ~ x + (1|h)"),
        ("y ~ a + b + (1|g)", "~ .^2", "y ~ a + b + a:b + (1 | g)"),
        ("y ~ a", "~ . - 1", "y ~ 0 + a"),
        ("y ~ 0 + a", "~ . + b", "y ~ 0 + a + b"),
        ("y ~ .", "~ . - b", "y ~ a + `c d`"),
        ("~1", "~ . + a", "~ a"),
    ],
)
def test_formulas(old, change, expected):
    assert updated(old, change, ["y", "a", "b", "c d"]) == expected


def test_a_term_that_is_not_there_cannot_be_taken_away():
    with pytest.raises(InputError, match=r"no term x\. It has a, b, a:b, offset"):
        updated(OLD, "~ . - x", [])


def test_every_argument_is_remembered():
    model = Model("Days ~ Eth", read_data("quine"))
    assert {*model.arguments, "frame", "drop_rows", "keep_rows"} == inspect.signature(Model).parameters.keys()


def test_an_update_keeps_the_other_arguments_and_the_method():
    table = read_data("salamanders")
    shared = {"levels": {"mined": "yes"}, "drop_rows": [2, 5], "weights": "sample"}
    priors = {"fixef": "normal(0, 2)", "fixef[cover]": "normal(0, 0.1)"}
    fit = glmmbench.fit(Model("count ~ mined + cover", table, zi="~1", priors=priors, **shared), "laplace")
    again = fit.update("~ . - cover + spp", family="nbinom2", zi="~ . + mined")
    afresh = Model("count ~ mined + spp", table, "nbinom2", "~ mined", {"fixef": "normal(0, 2)"}, **shared)
    assert again.model.fingerprint == afresh.fingerprint
    np.testing.assert_allclose(again.estimates, glmmbench.fit(afresh, "laplace").estimates)
    assert again.method == "laplace" and "Left out rows 2, 5 on purpose." in str(again)
    assert fit.update(drop_rows=[7]).nobs == len(table) - 3
    assert fit.update(zi=None, priors=None).model.features == Model("count ~ mined", table, **shared).features


def test_a_link_stays_until_another_is_named():
    model = Model("cbind(incidence, size - incidence) ~ period", read_data("cbpp"), "binomial(link = 'probit')")
    assert model.rebuilt(family="betabinomial").family.link == "probit"
    assert model.rebuilt(family="binomial(cloglog)").family.link == "cloglog"
    assert model.rebuilt(link=None).family.link == "logit"


def test_priors_that_were_bound_or_replaced_are_kept():
    priors = {"fixef[minedyes]": "t(0, 1, 3)", "ranef": "gamma(1, 2.5)", "zi_prob": "beta(2, 3)", "ranef_cor": "lkj(2)"}
    plain = Model("count ~ mined + (cover|site)", read_data("salamanders"), zi="~ (1|site)")
    stated = plain.replace(priors=priors)
    assert stated.rebuilt().priors == plain.replace(priors=stated.priors).rebuilt().priors == stated.priors != ()


def test_nonsense_is_refused():
    model = Model("Days ~ Eth", read_data("quine"))
    with pytest.raises(InputError, match="Did you mean 'family'"):
        glmmbench.fit(model).update(famly="nbinom2")
    with pytest.raises(InputError, match="changed after it was built"):
        glmmbench.fit(model.subset(np.arange(100))).update("~ . + Sex")
