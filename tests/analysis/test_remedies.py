"""A formula is changed as its writer would change it."""

import pytest

from glmmbench.analysis.remedies import Remedy


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("y ~ x*f + (x|g)", ("with_form", "x", "poly({}, 2)"), "y ~ poly(x, 2)*f + (x|g)"),
        ("y ~ x + I(x^2)", ("with_form", "x", "poly({}, 3)"), "y ~ poly(x, 3)"),
        ("y ~ f + offset(log(x))", ("with_form", "x", "log({})"), "y ~ f + offset(log(x)) + log(x)"),
        ("y ~ x + (1|g)", ("adding", "(1|g)"), "y ~ x + (1|g)"),
        ("y ~ x + (x|g)", ("with_slope", "scale(x)", "g"), "y ~ x + (x|g)"),
        ("y ~ x + (1|b/g)", ("with_slope", "x", "b"), "y ~ x + (1|b/g) + (0 + x|b)"),
    ],
)
def test_a_term_is_never_written_twice(before, change, after):
    assert getattr(Remedy(before, "poisson", None), change[0])(*change[1:]).formula == after
