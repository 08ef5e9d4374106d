"""Diagnostics and information criteria, on draws whose properties are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

from glmmbench.contract import Draws, Fit
from glmmbench.errors import InputError
from glmmbench.judge.chains import diagnose
from glmmbench.judge.criteria import information_criteria
from glmmbench.model.model import Model
from glmmbench.results.arrays import to_arviz

FRAME = pd.DataFrame({"y": [0, 2, 1, 4, 3, 2, 5, 1], "x": range(8), "g": list("aabbccdd")})
MODEL = Model("y ~ x + (1|g)", FRAME)


def independent(chains=4, length=2000):
    """Standard normals, then normal(1, 1), then a unit exponential."""
    rng = np.random.default_rng(1)
    size = (chains, length)
    return np.stack([rng.normal(size=size), rng.normal(1, 1, size), rng.exponential(size=size)], axis=-1)


def slow(series):
    return lfilter([0.1], [1, -0.995], series)


def judged(parameters, **more):
    return diagnose(Fit(MODEL, draws=Draws(parameters, **more), notes=("from the method",), details={"own": 1}))


def test_summaries_of_independent_draws():
    fit = judged(independent())
    assert (fit.status, fit.notes, fit.details["own"]) == ("ok", ("from the method",), 1)
    assert diagnose(fit) is fit
    _, slope, sd = fit.posterior
    assert (slope["lower"], slope["upper"]) == pytest.approx(stats.norm(1).interval(0.95), abs=0.1)
    assert slope["p"] == pytest.approx(2 * stats.norm.cdf(-1), abs=0.03)
    assert (slope["ess"], slope["ess_tail"], slope["mcse"]) == pytest.approx((8000, 8000, 8000**-0.5), rel=0.12)
    assert abs(slope["geweke_z"]) < 3
    assert (sd["hpd_lower"], sd["hpd_upper"], sd["upper"]) == pytest.approx((0, -np.log(0.05), -np.log(0.025)), abs=0.2)
    assert np.isnan(sd["p"])


def test_geweke_sees_an_unfinished_warm_up():
    draws = independent()
    draws[:, :200, 0] += 0.5
    assert judged(draws).posterior[0]["geweke_z"] > 8


def test_one_chain_is_enough():
    assert judged(independent(chains=1)).status == "ok"


def apart(draws):
    draws[0, :, 1] += 10


def stuck(draws):
    draws[:, :, 1] = 0.5


def ridge(draws):
    draws[..., 1] = slow(draws[..., 0])
    draws[..., 0] = 0.05 * draws[..., 0] - draws[..., 1]


def funnel(draws):
    draws[..., 2] = np.exp(2 * slow(draws[..., 0]))


def confounded(draws):
    draws[..., 0] = slow(draws[..., 0])


def not_a_number(draws):
    draws[1, 7, 0] = np.nan


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (apart, "different places"),
        (stuck, "never moved"),
        (ridge, "x is not centred"),
        (funnel, "sd((Intercept)|g) comes close to 0"),
        (confounded, "random effects of g"),
        (not_a_number, "not finite"),
    ],
)
def test_failures_name_their_cause(spoil, cause):
    spoil(draws := independent())
    fit = judged(draws)
    assert fit.status == "not_converged"
    assert cause in fit.notes[0]


@pytest.mark.parametrize(("length", "cause"), [(80, "too few draws"), (3, "Only 3 draws")])
def test_short_chains_do_not_pass(length, cause):
    fit = judged(independent(length=length))
    assert fit.status == "not_converged"
    assert cause in fit.notes[0]


@pytest.mark.parametrize(("divergences", "status"), [(3, "ok"), (400, "not_converged")])
def test_divergences_are_reported(divergences, status):
    fit = judged(independent(), divergences=divergences)
    assert fit.status == status
    assert f"{divergences} of 8000 transitions diverged" in fit.notes[0]


def test_draws_open_in_arviz():
    import arviz

    fit = judged(independent(), effects=(np.zeros((4, 1000, 4, 1)),), effects_thinning=2)
    data = to_arviz(fit)
    assert float(arviz.ess(data)["cond"].sel(cond_term="x")) == pytest.approx(fit.posterior[1]["ess"])
    assert list(data.random_effects["level_0"].values) == list("abcd")
    assert (data.posterior["cond"].values == fit.draws.parameters[..., :2]).all()
    with pytest.raises(InputError, match="no draws"):
        to_arviz(Fit(MODEL))


def test_criteria_against_exact_leave_one_out():
    """Under a gamma(1, 1) prior a Poisson mean's posterior is gamma, and a left-out count is negative binomial."""
    rng = np.random.default_rng(2)
    y = rng.poisson(3, 60)
    means = rng.gamma(1 + y.sum(), 1 / 61, (4, 500, 1))
    criteria = information_criteria(Fit(Model("y ~ 1", pd.DataFrame({"y": y})), draws=Draws(np.log(means))))
    exact = -2 * stats.nbinom(1 + y.sum() - y, 60 / 61).logpmf(y).sum()
    assert (criteria["loo"], criteria["waic"]) == pytest.approx((exact, exact), abs=0.3)
    assert criteria["dic"] == pytest.approx(2 - 2 * stats.poisson(y.mean()).logpmf(y).sum(), abs=0.6)
    assert criteria["loo_unreliable"] == 0
    assert criteria["likelihood"] == "poisson, conditional on the parameters alone"


def test_criteria_are_conditional_on_the_effects_that_belong_to_each_draw():
    parameters = independent() * [1, 0, 1]
    cancelling = -np.broadcast_to(parameters[:, ::2, :1, None], (4, 1000, 4, 1))
    criteria = information_criteria(Fit(MODEL, draws=Draws(parameters, (cancelling,), 2)))
    deviance = -2 * stats.poisson(1).logpmf(FRAME.y).sum()
    assert [criteria[name] for name in ("dic", "waic", "loo")] == pytest.approx([deviance] * 3)
    assert "conditional on the random effects" in criteria["likelihood"]
    assert information_criteria(Fit(MODEL, draws=Draws(parameters))) == {}


def test_a_method_s_own_figure_for_its_ess_does_not_spare_it_the_diagnosis():
    fit = diagnose(Fit(MODEL, draws=Draws(np.sort(independent(), axis=1)), details={"min_ess": 5000}))
    assert fit.status == "not_converged" and fit.diagnostics.min_ess < 400
