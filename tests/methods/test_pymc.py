"""The PyMC model's density without compiling it, and its posteriors against those known by other means."""

import numpy as np
import pytest
from engine.sampling.test_posteriors import OWLS_PRIORS, assert_moments
from scipy import stats

from glmmbench.contract import Settings
from glmmbench.contract.method import why_unsupported
from glmmbench.engine.rows.derivatives import log_density
from glmmbench.judge.chains import diagnose
from glmmbench.methods.pymc import PyMC
from glmmbench.model.distribution import Distribution
from glmmbench.run.contract_test.probes import PROBES, probe_model

from catalogue import POSTERIORS, reference_model
from densities import DEPENDENT, dependent, log_posterior
from mixtures import MIXTURES, mixture


def evaluated(model, centred=False, seed=1):
    """At a random point: the reported parameters, the effects, the log-likelihood, and the rest of the log density."""
    import pytensor

    from glmmbench.methods._shared.pymc_model import build

    built, rng = build(model, PyMC(centred=centred).centred_terms(model)), np.random.default_rng(seed)
    names = ["parameters", *(f"effects_{number}" for number in range(len(model.layout.blocks)))]
    outputs = built.replace_rvs_by_values([built[name] for name in names])
    outputs += [built.logp([built["y"]]), built.logp(jacobian=False)]
    function = pytensor.function(built.value_vars, outputs, mode=pytensor.Mode("py", None), on_unused_input="ignore")
    values, *effects, loglik, total = function(*(rng.normal(0, 0.3, value.type.shape) for value in built.value_vars))
    return values, effects, loglik, total - loglik


@pytest.mark.parametrize("probe", [name for name in PROBES if not why_unsupported(PyMC(), probe_model(name))])
def test_its_likelihood_is_the_models(probe):
    """So the zero part is the logit of P(structural zero), not of PyMC's psi, and its alpha is our theta."""
    assert_same_likelihood(probe_model(probe))


@pytest.mark.parametrize("name", [name for name in MIXTURES if not why_unsupported(PyMC(), mixture(name))])
def test_its_likelihood_where_features_meet(name):
    assert_same_likelihood(mixture(name))


def assert_same_likelihood(model):
    values, effects, loglik, _ = evaluated(model)
    rows = log_density(Distribution.of(model, values, effects), model.y)
    assert loglik == pytest.approx(rows.sum() if model.multipliers is None else rows @ model.multipliers, rel=1e-9)


def test_priors_are_on_the_users_scale():
    priors = {
        "fixef[(Intercept)]": "t(1, 2, 4)",
        "fixef[x]": "uniform(-0.5, 2)",
        "fixef_zi[(Intercept)]": "normal(-1, 3)",
        "fixef_zi[x]": "cauchy(0, 0.5)",
        "ranef": "gamma(0.5, 3)",
    }
    model = probe_model("zero-inflated poisson, random intercept").replace(sampling_priors=priors)
    values, [effects], _, rest = evaluated(model, centred=True)
    densities = [stats.t(4, 1, 2), stats.uniform(-0.5, 2.5), stats.norm(-1, 3), stats.cauchy(0, 0.5)]
    densities.append(stats.gamma(3, scale=0.5 / 3))
    expected = sum(density.logpdf(value) for density, value in zip(densities, values, strict=True))
    assert rest == pytest.approx(expected + stats.norm(0, values[-1]).logpdf(effects).sum(), rel=1e-6)


def test_correlated_effects_have_the_reported_covariance():
    model = probe_model("poisson, correlated slope").replace(
        sampling_priors={"fixef": "normal(0, 2)", "ranef": "halfnormal(3)", "ranef_cor": "lkj(2.5)"}
    )
    values, [effects], _, rest = evaluated(model, centred=True)
    expected = stats.norm(0, 2).logpdf(values[:2]).sum() + stats.halfnorm(0, 3).logpdf(values[2:4]).sum()
    expected += stats.beta(2.5, 2.5).logpdf((1 + values[4]) / 2)
    expected += (
        stats.multivariate_normal(cov=model.cond.random[0].structure.covariance(values[2:])).logpdf(effects).sum()
    )
    assert rest == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("name", DEPENDENT)
def test_dependent_effects_have_the_structures_correlation(name, centred):
    assert_same_density(dependent(name), centred)


def test_a_term_that_is_centred_on_its_parent_keeps_its_density():
    model = reference_model("grouseticks")
    assert PyMC().centred_terms(model) == [True, False, False]  # broods, chicks and the broods' locations
    assert_same_density(model, None)


def assert_same_density(model, centred):
    found, expected = [], []
    for seed in (1, 2):
        values, effects, loglik, rest = evaluated(model, centred, seed)
        found.append(loglik + rest)
        expected.append(log_posterior(model, values, effects, PyMC(centred=centred).centred_terms(model)))
    assert np.diff(found) == pytest.approx(np.diff(expected), abs=1e-3)


@pytest.mark.slow
def test_owls(fit_by):
    fit = fit_by("pymc", reference_model("owls-zip", sampling_priors=OWLS_PRIORS), threads=2)
    assert_moments(fit, POSTERIORS["owls-zip"]["posterior"])
    assert fit.draws.effects[0].shape[2:] == (27, 1)
    # ArviZ's own summary would give rounded 89% intervals.
    draws, row = fit.draws.parameters[..., 1], fit.posterior[1]
    assert (row["lower"], row["upper"]) == pytest.approx(np.quantile(draws, [0.025, 0.975]), rel=1e-12)


@pytest.mark.slow
def test_partial_pooling_and_the_time_limit(installed):
    model = reference_model("survival-betabinomial", sampling_priors={"shapes": "halfnormal(31.6228)"})
    method = installed("pymc:draws=4000")
    method.prepare(model)
    assert_moments(diagnose(method.fit(model, Settings())), POSTERIORS["survival-partial"]["posterior"])

    method.draws = 1_000_000
    stopped = method.fit(model, Settings(timeout=3))
    assert stopped.out_of_time and 0 < stopped.details["iterations"] < 1_000_000
    assert "time limit" in stopped.notes[0]
