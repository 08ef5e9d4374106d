"""Our samplers against posteriors that are known by other means."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from glmmbench.contract import Settings
from glmmbench.judge.chains import diagnose
from glmmbench.judge.criteria import information_criteria
from glmmbench.model.model import Model
from glmmbench.run.discovery import load_method

from catalogue import POSTERIORS, REFERENCES, read_data, reference_model

OWLS_PRIORS = {"fixef": "normal(0, 10)", "ranef": "uniform(0, 5)", "zi_prob": "uniform(0, 1)"}
DEATHS = "cbind(deaths, sampled - deaths)"
QUICK_REFERENCES = ["culcita", "epilepsy", "owls-zi-nest", "salamanders-hurdle", "sleepstudy"]


def sample(spec, model, seed=1):
    method = load_method(spec)
    assert method.supports(model) is None
    return diagnose(method.fit(model, Settings(seed=seed)))


def assert_moments(fit, expected, slack=0.0):
    """Means and SDs within four Monte Carlo errors, those of the reference included. `slack` is in SDs."""
    assert fit.status == "ok", fit.notes
    assert fit.diagnostics.min_ess >= 1000
    rows = {(row["component"], row["term"]): row for row in fit.posterior}
    for known in expected:
        row, extra = rows[known["component"], known["term"]], slack * known["sd"] + 5e-5
        error = np.hypot([row["mcse"], row["mcse_sd"]], known.get("mcse", 0))
        assert row["estimate"] == pytest.approx(known["mean"], abs=4 * error[0] + extra), known
        assert row["se"] == pytest.approx(known["sd"], abs=4 * error[1] + extra), known


def grid_moments(parameters, grids, weights):
    return [
        parameter._asdict()
        | {"mean": (mean := np.sum(weights * grid)), "sd": np.sum(weights * (grid - mean) ** 2) ** 0.5}
        for parameter, grid in zip(parameters, grids, strict=True)
    ]


@pytest.mark.parametrize("spec", ["mcmc:ess=10000", "gibbs", pytest.param("metropolis", marks=pytest.mark.slow)])
def test_owls(spec):
    assert_moments(
        sample(spec, reference_model("owls-zip", sampling_priors=OWLS_PRIORS)), POSTERIORS["owls-zip"]["posterior"]
    )


@pytest.mark.parametrize("spec", ["mcmc:ess=20000", "gibbs:ess=4000", "metropolis:ess=4000"])
def test_partial_pooling(spec):
    fit = sample(spec, reference_model("survival-betabinomial", sampling_priors={"shapes": "halfnormal(31.6228)"}))
    assert_moments(fit, POSTERIORS["survival-partial"]["posterior"])
    criteria = information_criteria(fit)
    assert "each row's rate" in criteria["likelihood"]
    assert criteria["dic"] == pytest.approx(46.7, abs=2)  # a published JAGS run


@pytest.mark.parametrize("spec", ["conjugate", "mcmc", "gibbs", "metropolis"])
@pytest.mark.parametrize("pooled", [True, False])
def test_rates_with_beta_priors(spec, pooled):
    frame = read_data("survival")
    formula = f"{DEATHS} ~ {1 if pooled else '0 + factor(site)'}"
    fit = sample(spec, Model(formula, frame, "binomial", sampling_priors={"fixef": "beta(1, 2)"}))
    counts = frame[["deaths", "sampled"]].sum().to_frame().T if pooled else frame
    exact = stats.beta(1 + counts.deaths, 2 + counts.sampled - counts.deaths)
    terms = ["rate"] if pooled else [f"rate[{site}]" for site in frame.site]
    moments = zip(terms, exact.mean(), exact.std(), strict=True)
    assert_moments(fit, [{"component": "derived", "term": term, "mean": mean, "sd": sd} for term, mean, sd in moments])
    if spec == "conjugate":
        assert [row["upper"] for row in fit.posterior[-len(terms) :]] == pytest.approx(exact.ppf(0.975))
        assert fit.estimates == pytest.approx(fit.draws.parameters.mean(axis=(0, 1)), abs=0.1)
        assert fit.se == pytest.approx(fit.draws.parameters.std(axis=(0, 1)), rel=0.1)


@pytest.mark.parametrize("spec", ["mcmc:ess=20000", "gibbs", "metropolis:ess=2000"])
def test_the_funnel_against_integration_on_a_grid(spec):
    frame = read_data("gopher")
    priors = {"fixef": "normal(0, 5)", "ranef": "halfnormal(1)"}
    model = Model("shells ~ offset(log(Area) + 0.02 * prev) + (1|Site)", frame, sampling_priors=priors)
    intercept, sd = np.meshgrid(np.linspace(-6, -1.5, 91), np.arange(0.01, 2.5, 0.02), indexing="ij")
    nodes = np.linspace(-7, 7, 141)
    eta = intercept[..., None] + sd[..., None] * nodes
    log_posterior = stats.norm(0, 5).logpdf(intercept) + stats.halfnorm.logpdf(sd)
    for _, site in frame.groupby("Site"):
        exposure = np.sum(site.Area * np.exp(0.02 * site.prev))
        log_posterior += special.logsumexp(site.shells.sum() * eta - exposure * np.exp(eta) - nodes**2 / 2, axis=-1)
    weights = special.softmax(log_posterior)
    fit = sample(spec, model)
    assert_moments(fit, grid_moments(model.parameters, (intercept, sd), weights))
    in_the_neck = np.mean(fit.draws.parameters[..., 1] < 0.04)
    assert in_the_neck == pytest.approx(
        weights[:, :2].sum(), abs=4 * np.sqrt(in_the_neck / fit.diagnostics.min_ess_tail)
    )


@pytest.mark.parametrize("spec", ["mcmc", "metropolis"])
def test_many_data_and_a_flat_prior_give_the_likelihood_fit_on_a_raw_year(spec):
    fit = sample(spec, reference_model("bbs", sampling_priors={"fixef": "normal(0, 316.23)"}))
    known = [row | {"mean": row["estimate"], "sd": row["se"]} for row in REFERENCES["bbs"]["coefficients"]]
    assert_moments(fit, known, slack=0.03)
    assert 0.15 < fit.details["acceptance_rate"] <= (0.4 if spec == "metropolis" else 1)


@pytest.mark.parametrize(
    ("name", "other"),
    [("gopher", "metropolis"), ("quine-nbinom2", "gibbs"), ("cbpp", "gibbs")]
    + [
        pytest.param(name, "gibbs", marks=pytest.mark.slow)
        for name in ("salamanders-hurdle", "owls-zi-nest", "sleepstudy-uncorrelated", "culcita-prior")
    ],
)
def test_samplers_agree(name, other):
    model = reference_model(name)
    precise = sample("mcmc:ess=10000", model)
    assert_moments(
        sample(other, model), [row | {"mean": row["estimate"], "sd": row["se"]} for row in precise.posterior]
    )


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK_REFERENCES else pytest.param(name, marks=pytest.mark.slow)
        for name, entry in REFERENCES.items()
        if entry["family"] != "quasipoisson"
    ],
)
def test_mcmc_converges_near_the_likelihood_fit(name):
    # The mean of prussian's zero intercept lies 2.45 SDs from its mode, which takes a long run to tell from 2.5.
    fit = sample("mcmc:ess=30000" if name == "prussian-prior" else "mcmc", reference_model(name))
    assert fit.status == "ok", fit.notes
    assert min(fit.diagnostics.min_ess, fit.diagnostics.min_ess_tail) >= 1000
    assert fit.diagnostics.divergences == 0
    for row, known in zip(fit.posterior, REFERENCES[name]["coefficients"], strict=True):
        assert abs(row["estimate"] - known["estimate"]) < 2.5 * row["se"], known


def test_nested_effects_against_the_normal_model_in_closed_form():
    """With the residual SD pinned by its prior, the marginal likelihood of the two SDs is a multivariate normal's."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"plot": np.arange(36) // 2, "site": np.arange(36) // 6})
    frame["y"] = rng.normal(size=36) + rng.normal(size=18)[frame["plot"]] + rng.normal(size=6)[frame.site]
    priors = {"fixef": "normal(0, 2)", "ranef": "halfnormal(1)", "disp": "uniform(0.999, 1.001)"}
    model = Model("y ~ (1|plot) + (1|site)", frame, "gaussian", sampling_priors=priors)
    grids = np.meshgrid(*[np.arange(0.04, 4, 0.08)] * 2, indexing="ij")
    shared = {name: np.equal.outer(*[frame[name].to_numpy()] * 2) for name in ("plot", "site")}
    groups = [block.term.group for block in model.layout.blocks]
    parts = [sd[..., None, None] ** 2 * shared[group] for sd, group in zip(grids, groups, strict=True)]
    covariance = np.eye(36) + 4 + sum(parts)
    solved = np.linalg.solve(covariance, frame.y.to_numpy())
    weights = special.softmax(
        -(solved @ frame.y.to_numpy() + np.linalg.slogdet(covariance)[1] + sum(np.square(grids))) / 2
    )
    fit = sample("mcmc:ess=10000", model)
    assert_moments(fit, grid_moments(model.parameters[1:3], grids, weights))
    for block, part, drawn in zip(model.layout.blocks, parts, fit.draws.effects, strict=True):
        by_row = np.einsum("ab,abij,abj->i", weights, part, solved)
        assert drawn.mean(axis=(0, 1))[block.term.codes, 0] == pytest.approx(by_row, abs=0.03)


def test_correlated_slopes_on_a_raw_year():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"g": np.repeat(np.arange(20), 12), "year": np.tile(np.arange(1995, 2007), 20)})
    slopes = rng.normal(0, 0.15, 20)
    frame["y"] = rng.poisson(np.exp(2 + rng.normal(0, 0.5, 20)[frame.g] + slopes[frame.g] * (frame.year - 2000)))
    fit = sample("mcmc", Model("y ~ year + (year|g)", frame))
    assert fit.status == "ok", fit.notes
    assert fit.estimates[3] == pytest.approx(slopes.std(), abs=3 * fit.se[3])
    assert np.corrcoef(fit.draws.effects[0].mean(axis=(0, 1))[:, 1], slopes)[0, 1] > 0.9
