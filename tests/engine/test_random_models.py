"""Never `ok` at a worse optimum than glmmTMB's.

glmmtmb_optima.json and glmmtmb_wider_optima.json hold, for each seed on which glmmTMB 1.1.14 converged with a
positive-definite Hessian, the sum of the response and the log-likelihood that it reached.
"""

import json
from pathlib import Path

import pytest

import glmmbench

from random_models import random_model, random_wider_model

OPTIMA = json.loads((Path(__file__).parent / "glmmtmb_optima.json").read_text())
WIDER_OPTIMA = json.loads((Path(__file__).parent / "glmmtmb_wider_optima.json").read_text())
SPIKED = "274"
"""Here the Laplace value rises from glmmTMB's answer all the way into a spike, so we find no optimum and say so."""
RUGGED = "19"
"""We reach glmmTMB's optimum, but its Tweedie power is 1.05, and below 1.1 we do not call a fit converged."""


@pytest.mark.parametrize("batch", range(5))
def test_we_reach_every_optimum_that_glmmtmb_does(batch):
    assert not shortfalls(random_model, list(OPTIMA.items())[batch::5], excused=SPIKED)


@pytest.mark.parametrize("batch", [0, *(pytest.param(batch, marks=pytest.mark.slow) for batch in range(1, 5))])
def test_and_with_other_families_links_dispersion_formulas_and_weights(batch):
    assert not shortfalls(random_wider_model, list(WIDER_OPTIMA.items())[batch::5], excused=RUGGED)


@pytest.mark.parametrize("seed", ["190", "353"], ids=["a negative mean at the start", "a step past a mean of zero"])
def test_a_link_whose_predictor_must_keep_clear_of_zero(seed):
    assert not shortfalls(random_wider_model, [(seed, WIDER_OPTIMA[seed])])


def shortfalls(make, optima, excused=None):
    worse = {}
    for seed, (total, loglik) in optima:
        model = make(int(seed))
        assert model.y.sum() == pytest.approx(total), "these are other data than glmmTMB was given"
        fit = glmmbench.fit(model, "laplace")
        gave_up = fit.status not in ("ok", "boundary") and not (seed == excused and fit.status == "not_converged")
        if gave_up or fit.loglik < loglik - 1e-3:
            worse[seed] = (fit.status, fit.loglik, loglik)
    return worse
