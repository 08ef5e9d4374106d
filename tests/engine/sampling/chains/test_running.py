"""Seeds, threads, limits and refusals."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from glmmbench.contract import Settings
from glmmbench.engine.sampling.chains.runner import Chain, running
from glmmbench.engine.sampling.chains.stopping import mixing
from glmmbench.errors import InputError
from glmmbench.judge.chains import diagnose
from glmmbench.model.model import Model
from glmmbench.run.discovery import load_method

from catalogue import reference_model


@pytest.mark.parametrize("spec", ["mcmc", "gibbs:draws=50", "metropolis:draws=50"])
def test_a_seed_repeats_whatever_the_threads(spec):
    model, method = reference_model("cbpp"), load_method(spec)
    one, three, other = (
        method.fit(model, Settings(seed=seed, threads=threads)).draws for seed, threads in [(5, 1), (5, 3), (6, 1)]
    )
    assert np.array_equal(one.parameters, three.parameters)
    assert np.array_equal(one.effects[0], three.effects[0])
    assert not np.array_equal(one.parameters[:, :50], other.parameters[:, :50])
    assert not np.array_equal(one.parameters[0], one.parameters[1])


@pytest.mark.parametrize("spec", ["mcmc", "gibbs", "metropolis"])
def test_running_out_of_time_is_not_converged(spec):
    fit = diagnose(load_method(spec).fit(reference_model("gopher"), Settings(timeout=1e-6)))
    assert fit.status == "not_converged"
    assert "time was up" in fit.notes[-1]


def test_thousands_of_effects_are_thinned_in_step_with_the_parameters():
    rng = np.random.default_rng(1)
    effects, groups = rng.normal(0, 0.7, 3000), np.repeat(np.arange(3000), 3)
    model = Model("y ~ (1|g)", pd.DataFrame({"g": groups, "y": rng.poisson(np.exp(1 + effects[groups]))}))
    fit = diagnose(load_method("mcmc").fit(model, Settings()))
    assert fit.status == "ok"
    assert fit.estimates == pytest.approx([1, 0.7], abs=0.05)
    draws = fit.draws
    assert draws.effects_thinning > 1
    assert np.corrcoef(draws.effects[0].mean(axis=(0, 1))[:, 0], effects)[0, 1] > 0.85
    sds = draws.parameters[:, :: draws.effects_thinning, 1]
    assert np.corrcoef(sds.ravel(), draws.effects[0].std(axis=(2, 3)).ravel())[0, 1] > 0.5


def test_gibbs_fails_on_a_raw_year_and_centring_cures_it():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"year": rng.integers(1990, 2010, 100)})
    frame["y"] = rng.poisson(np.exp(2 - 0.03 * (frame.year - 2000)))
    raw, centred = (
        diagnose(load_method("gibbs").fit(Model(formula, frame), Settings()))
        for formula in ("y ~ year", "y ~ center(year)")
    )
    assert (raw.status, centred.status) == ("not_converged", "ok")
    assert "(Intercept) and year have a correlation of -0.999" in raw.notes[0]


def test_draws_keep_to_a_prior_that_the_data_push_against():
    model = reference_model(
        "owls-poisson", sampling_priors={"ranef": "uniform(0.05, 0.1)", "fixef": "uniform(-0.3, 2)"}
    )
    fit = diagnose(load_method("mcmc").fit(model, Settings()))
    assert fit.status == "ok"
    assert 0.09 < fit.estimates[-1] < fit.draws.parameters[..., -1].max() <= 0.1
    assert -0.3 <= fit.draws.parameters[..., 1].min() < fit.estimates[1] < -0.28


@pytest.mark.parametrize(
    ("spec", "name", "reason"),
    [
        ("mcmc", "quine-quasipoisson", "no likelihood"),
        ("gibbs", "epilepsy", "correlated"),
        ("metropolis", "verbagg", "too slow"),
        ("conjugate", "cbpp", "without random effects"),
        ("conjugate", "survival-pooled", "beta prior"),
    ],
)
def test_refusals(spec, name, reason):
    assert reason in load_method(spec).supports(reference_model(name))


def test_a_set_number_of_draws_overrides_a_refusal_for_speed():
    model = reference_model("salamanders-zinb2")
    assert "too slow" in load_method("gibbs").supports(model)
    assert load_method("gibbs:draws=100").supports(model) is None


def test_long_chains_are_thinned_in_step_with_their_effects():
    class Counting(Chain):
        made = 0

        def advance(self, draws):
            self.made += draws
            return np.tile(np.arange(self.made - draws, self.made, dtype=float)[:, None], 20)

    with running(reference_model("cbpp"), load_method("gibbs:chains=16"), Settings()) as runner:
        draws = runner.sample([Counting(rng) for rng in runner.generators], 1e5, 5001, 5001)
    assert runner.thinning == 8
    assert draws.parameters[0, :, 0].tolist() == list(range(0, 5001, 8))
    assert np.array_equal(draws.effects[0][:, :, 0, 0], draws.parameters[:, :: draws.effects_thinning, 0])
    assert "budget" in runner.notes[0]


def test_options_are_checked():
    with pytest.raises(InputError, match="chains"):
        load_method("mcmc:chains=0")


def test_the_stopping_rule_sees_what_arviz_sees():
    noise = np.random.default_rng(3).standard_normal((4, 4, 1001))
    series = np.exp(
        [lfilter([1], [1, -memory], chains) for memory, chains in zip([-0.3, 0, 0.6, 0.9], noise, strict=True)]
    )
    bulk, tail, rhat = mixing(np.moveaxis(series, 0, -1))
    assert bulk == pytest.approx(array_stats.ess(series), rel=0.02)
    assert tail == pytest.approx(array_stats.ess(series, method="tail", prob=0.05), rel=0.02)
    assert rhat == pytest.approx(array_stats.rhat(series), abs=1e-3)
