"""Models that the references lack, where an adapter could put a column, a term or a correlation in the wrong place."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from glmmbench import Model

STRUCTURES = {
    "three correlated columns": ("y ~ x + w + (x + w|g)", {}),
    "the smaller factor first": ("y ~ x + (1|h) + (1|g)", {}),
    "a lone slope before an intercept": ("y ~ x + (0 + x|g) + (1|h)", {}),
    "nested": ("y ~ x + (1|g/f)", {}),
    "no intercept": ("y ~ 0 + f + x + (1|g)", {}),
    "a raw year": ("y ~ year + (1|g)", {}),
    "no intercept in either part": ("inflated ~ 0 + f", {"zi": "~0 + f"}),
    "a hurdle with an offset in each part": (
        "inflated ~ x + offset(w / 9)",
        {"family": "truncated_poisson", "zi": "~x + offset(w / 2)"},
    ),
    "crossed gaussian": ("level ~ x + (1|h) + (1|g)", {"family": "gaussian"}),
}


@cache
def structure(name):
    rng, rows = np.random.default_rng(3), np.arange(600)
    x, w = rng.normal(size=(2, len(rows)))
    g, h, f = rows // 20, rows % 10, rows // 5 % 2
    covariance = np.array([[1, 0.6, -0.4], [0.6, 1, 0], [-0.4, 0, 1]]) * np.outer([0.6, 0.35, 0.2], [0.6, 0.35, 0.2])
    u = rng.multivariate_normal(np.zeros(3), covariance, 30)[g]
    eta = 1.5 + 0.3 * x + u[:, 0] + u[:, 1] * x + u[:, 2] * w + rng.normal(0, 0.25, 10)[h]
    frame = pd.DataFrame({"x": x, "w": w, "g": g, "h": h, "f": np.array(["a", "b"])[f], "year": 2000 + rows % 7})
    frame["y"], frame["level"] = rng.poisson(np.exp(eta)), rng.normal(eta, 0.5)
    frame["inflated"] = frame.y * (rng.random(len(rows)) > 0.3)
    formula, arguments = STRUCTURES[name]
    return Model(formula, frame, **arguments)


@pytest.mark.parametrize(
    "name",
    ["statsmodels", "glum", "glmm", "gpboost:tolerance=1e-9"]
    + [pytest.param(name, marks=pytest.mark.slow) for name in ("glmmtmb", "lme4", "blme")],
)
def test_an_outside_optimiser_agrees_with_laplace_or_declines(name, fit_by):
    wrong = {}
    for label in STRUCTURES:
        ours = fit_by("laplace", structure(label))
        assert ours.status == "ok", label
        theirs = fit_by(name, structure(label))
        if theirs.status == "unsupported":
            assert theirs.notes[0]
        elif not (np.abs(theirs.estimates - ours.estimates) < 0.25 * ours.se).all():
            wrong[label] = (theirs.status, theirs.estimates, ours.estimates)
    assert not wrong
