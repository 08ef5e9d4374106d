"""The Stan program's density and posteriors. Only the slow tests compile it."""

import os
import subprocess

import pytest
from engine.sampling.test_posteriors import OWLS_PRIORS, assert_moments

from glmmbench.contract.method import why_unsupported
from glmmbench.methods._shared.stan.cmdstan import SOURCE, compiled_program, find_cmdstan
from glmmbench.methods._shared.stan.data import StanData
from glmmbench.methods.stan import Stan, read_chain
from glmmbench.run.contract_test.probes import PROBES, probe_model

from catalogue import POSTERIORS, reference_model
from densities import DEPENDENT, dependent, log_posterior
from mixtures import MIXTURES, mixture

ON_THE_LINE = {"fixef[(Intercept)]": "t(1, 2, 4)", "fixef[x]": "uniform(-0.5, 2)", "fixef_zi": "cauchy(0, 0.5)"}
WITH_PRIORS = {
    "zero-inflated poisson, random intercept": ON_THE_LINE | {"ranef": "gamma(0.5, 3)"},
    "zero-inflated nbinom2": {"fixef": "uniform(-100, 100)", "zi_prob": "beta(2, 5)", "disp": "uniform(1, 9)"},
    "poisson, correlated slope": {"ranef": "halfnormal(3)", "ranef_cor": "lkj(2.5)"},
}
AT_THE_START = {"fixed_param": True, "adapt_engaged": False, "iter_sampling": 1, "sig_figs": 17, "show_progress": False}
MODELS = {
    "probes": lambda: map(probe_model, PROBES),
    "mixtures": lambda: map(mixture, MIXTURES),
    "dependent": lambda: map(dependent, DEPENDENT),
    "nested": lambda: [reference_model("grouseticks")],
    "priors": lambda: [
        *(probe_model(name).replace(sampling_priors=priors) for name, priors in WITH_PRIORS.items()),
        reference_model("survival-betabinomial", sampling_priors={"shapes": "halfnormal(31.6)"}),
    ],
}


@pytest.fixture
def home(monkeypatch, tmp_path):
    """An empty one, which is also all of PATH."""
    monkeypatch.delenv("CMDSTAN", raising=False)
    for name in ("PATH", "HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    return tmp_path


def install(folder, version):
    folder.mkdir(parents=True)
    (folder / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")


def test_cmdstan_is_found_where_its_installers_put_it(home, monkeypatch):
    assert "conda install -c conda-forge cmdstan" in Stan().unavailable()
    install(home / ".cmdstan" / "cmdstan-2.30.1", "2.30.1")
    assert "2.37 or later" in Stan().unavailable()
    install(home / "cmdstan", "2.38.0")
    assert Stan().versions() == {"CmdStan": "2.38.0"}
    install(home / "own", "2.40.0")
    monkeypatch.setenv("CMDSTAN", str(home / "own"))
    assert Stan().versions() == {"CmdStan": "2.40.0"}


def test_stanc_accepts_the_program(installed):
    installed("stan")
    ended = subprocess.run([find_cmdstan() / "bin" / "stanc", f"--o={os.devnull}", SOURCE], capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"", []),
        (b"# a\ndivergent__,reported.1\n", []),
        (b"divergent__,reported.1\n# b\n0,0.5\n1,0.25\n0,0.1", [0.5, 0.25]),
    ],
)
def test_a_stopped_chain_keeps_its_whole_lines(text, expected):
    chain = read_chain(StanData(probe_model("binomial rate"), []), text, 1.0)
    assert chain.parameters.ravel().tolist() == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "centred"), [*((kind, False) for kind in MODELS), ("dependent", True), ("priors", True), ("nested", None)]
)
def test_its_density_is_the_models(kind, centred, installed):
    method = installed("stan" if centred is None else f"stan:centred={centred}")
    program, wrong = compiled_program(find_cmdstan()), []
    for model in (model for model in MODELS[kind]() if not why_unsupported(method, model)):
        terms = method.centred_terms(model)
        data, gaps = StanData(model, terms), []
        for seed in (1, 2):
            point = data.starting_values(seed)
            for _, _, own in model.layout.blocks:  # correlations start at 0, which would test little
                point["moved"][own] += 0.1 * seed
            found = program.sample(data.values, chains=1, inits=point, **AT_THE_START)
            effects = [term[0] for term in data.effects(found.stan_variable("effects"))] if terms else []
            density = program.log_prob(point, data.values, jacobian=False, sig_figs=17)["lp__"][0]
            gaps.append(density - log_posterior(model, found.stan_variable("reported")[0], effects, terms))
        if not abs(gaps[0] - gaps[1]) < 1e-5:
            wrong.append((model, gaps))
    assert wrong == []


@pytest.mark.slow
def test_owls(fit_by):
    fit = fit_by("stan", reference_model("owls-zip", sampling_priors=OWLS_PRIORS), threads=2)
    assert_moments(fit, POSTERIORS["owls-zip"]["posterior"])
    assert fit.draws.effects[0].shape[2:] == (27, 1)


@pytest.mark.slow
def test_at_the_time_limit_it_returns_the_draws_that_it_has(fit_by):
    fit = fit_by("stan:draws=1000000", probe_model("poisson"), timeout=4)
    assert fit.out_of_time and 0 < fit.details["iterations"] < 1_000_000
