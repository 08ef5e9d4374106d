"""The numbers behind the checks. `tests/report/exhibits` plants a fault for each."""

import numpy as np
import pytest
from scipy import stats

from glmmbench.analysis.checks.distribution import Dispersion, Zeros
from glmmbench.analysis.checks.influence import one_step_shifts
from glmmbench.analysis.checks.offset import OffsetSlope
from glmmbench.analysis.checks.outliers import tail_probability
from glmmbench.analysis.checks.suite import check_model
from glmmbench.analysis.columns import Columns
from glmmbench.analysis.estimate import refit
from glmmbench.analysis.residuals import (
    LEVEL,
    SIMULATIONS,
    simulate_residuals,
    simulated_p,
    simulated_range,
)
from glmmbench.model.model import Model

from surveys import FORMULA, survey


def test_ranks_and_tails_follow_the_fitted_distribution():
    frame, eta, rng = survey(4)
    model = Model("y ~ x + kind", frame.assign(y=rng.poisson(np.exp(eta))), "nbinom2")
    estimate = refit(model)
    residuals, theta = simulate_residuals(estimate, Columns(model)), estimate.values[-1]
    law = stats.nbinom(theta, theta / (theta + np.exp(model.cond.matrix @ estimate.values[:-1])))
    slack = 4 * 0.5 / SIMULATIONS**0.5
    assert np.all((law.cdf(model.y - 1) - slack < residuals.uniform) & (residuals.uniform < law.cdf(model.y) + slack))
    tails = np.where(model.y < law.mean(), law.cdf(model.y), law.sf(model.y - 1))
    assert [tail_probability(residuals, row) for row in range(20)] == pytest.approx(tails[:20], rel=1e-3)


@pytest.mark.parametrize("terms", ["(1|site)", "(1|site) + (1|year)"])
def test_one_step_shifts_are_close_to_refits(terms):
    frame, eta, rng = survey(5, sites=30, years=30)
    frame["wet"] = rng.normal(size=30)[frame.year]  # belongs to the crossed factor, whose effects take up its score
    eta = eta + rng.normal(0, 0.5, 30)[frame.year] * ("year" in terms)
    model = Model(f"y ~ x + wet + offset(log(area)) + kind + {terms}", frame.assign(y=rng.poisson(np.exp(eta))))
    estimate, codes = refit(model), model.cond.random[0].codes
    refits = [refit(model.subset(codes != site)).values - estimate.values for site in range(6)]
    assert np.abs((one_step_shifts(estimate, codes)[:6] - np.array(refits)[:, :4]) / estimate.se[:4]).max() < 0.06


def test_the_range_that_is_shown_is_the_range_that_passes():
    simulated = np.arange(float(SIMULATIONS))
    passing = [value for value in simulated if simulated_p(value, simulated) > LEVEL]
    assert simulated_range(simulated) == (passing[0], passing[-1])


def test_checks_give_numbers_and_a_remedy():
    frame, eta, rng = survey(1)
    y = rng.poisson(np.exp(eta - 0.6 * np.log(frame.area)))
    model = Model(FORMULA, frame.assign(y=y))
    checks = {type(check): check for check in check_model(simulate_residuals(refit(model), Columns(model)))}
    offset = checks[OffsetSlope]
    assert offset.failed
    assert offset.slope == pytest.approx(0.4, abs=offset.reach)
    assert offset.remedy.formula == "y ~ x + kind + log(area) + (1|site)"
    assert checks[Zeros].observed == (y == 0).sum()
    assert checks[Dispersion].too_wide
    assert checks[Dispersion].remedy.family == "poisson"  # the cause is mended, and not hidden in a wider family
