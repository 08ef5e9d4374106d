"""The mean over groups, new observations and totals. R's values are from glmmTMB 1.1.14 and lm."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import glmmbench
from glmmbench import InputError, Model

from catalogue import read_data

CBPP = "cbind(incidence, size - incidence) ~ period + (1|herd)"
MINED = pd.DataFrame({"mined": ["no", "yes"], "cover": [0.0, 1.5]})


def fitted(formula, data, family="poisson", method="laplace", **options):
    return glmmbench.fit(Model(formula, read_data(data), family, **options), method)


def over_normal(function, mean, sd):
    return integrate.quad(lambda z: function(mean + sd * z) * stats.norm.pdf(z), -12, 12, points=[-mean / sd])[0]


def test_the_mean_over_groups_on_a_log_link_is_the_lognormals():
    fit = fitted("count ~ cover + (cover|site)", "salamanders")

    def log_mean(values):
        intercept, slope, sd, sd_slope, correlation = values
        x = MINED.cover.to_numpy()
        return intercept + slope * x + (sd**2 + 2 * correlation * sd * sd_slope * x + (sd_slope * x) ** 2) / 2

    found = fit.predict(MINED, random_effects="average")
    gradient = np.column_stack([log_mean(fit.estimates + 1e-20j * unit).imag * 1e20 for unit in np.eye(5)])
    np.testing.assert_allclose(found.estimate, np.exp(log_mean(fit.estimates)), rtol=1e-8)
    np.testing.assert_allclose(found.se / found.estimate, np.diag(gradient @ fit.covariance @ gradient.T) ** 0.5, 1e-6)


@pytest.mark.parametrize("sd", [0.3, 2.0, 12.0])
def test_the_mean_over_groups_of_a_chance_is_its_integral(sd):
    fit = replace(fitted(CBPP, "cbpp", "binomial"), estimates=np.array([-1.0, -0.5, sd]))
    found = fit.predict({"period": [2]}, random_effects="average").estimate[0]
    assert found == pytest.approx(over_normal(special.expit, -2.0, sd), rel=1e-7)


def test_both_parts_of_a_hurdle_are_averaged():
    fit = fitted("count ~ 1 + (1|site)", "salamanders", "truncated_poisson", zi="~ 1 + (1|site)")

    def mean(values):
        positive = over_normal(lambda eta: np.exp(eta) / -np.expm1(-np.exp(eta)), values[0], values[2])
        return positive * (1 - over_normal(special.expit, values[1], values[3]))

    found = fit.predict(MINED, random_effects="average").iloc[0]
    gradient = np.array([mean(fit.estimates + step) - mean(fit.estimates - step) for step in 1e-4 * np.eye(4)]) / 2e-4
    assert found.estimate == pytest.approx(mean(fit.estimates), rel=1e-7)
    assert found.se == pytest.approx((gradient @ fit.covariance @ gradient) ** 0.5, rel=1e-5)


@pytest.mark.parametrize(
    ("model", "options", "count", "effects", "expected"),
    [  # the sum of predict(cov.fit = TRUE), and the root of the sum of its covariance
        (("count ~ mined + (1|site)", "salamanders"), {"zi": "~mined"}, 40, True, (56.986014, 2.9932726)),
        (("count ~ mined + (1|site)", "salamanders"), {"zi": "~mined"}, 40, False, (55.238465, 5.0597617)),
        (("Reaction ~ Days + (Days|Subject)", "sleepstudy", "gaussian"), {}, 25, True, (6731.6447, 123.72704)),
        (("count ~ spp + (1|site) + (1|sample)", "salamanders"), {}, 40, True, (48.558768, 4.9680728)),
    ],
)
def test_totals(model, options, count, effects, expected):
    found = fitted(*model, **options).total(read_data(model[1])[:count], random_effects=effects)
    assert (found.estimate[0], found.se[0]) == pytest.approx(expected, rel=1e-3)


def test_a_total_of_poisson_counts_has_the_root_of_their_sum_as_its_error():
    found = fitted("Days ~ Eth * Sex", "quine").total(by=["Sex", "Eth"], weights=2)
    sums = read_data("quine").groupby(["Sex", "Eth"]).Days.sum()
    assert list(zip(found.Sex, found.Eth, strict=True)) == sums.index.tolist()
    np.testing.assert_allclose(found[["estimate", "se"]], 2 * np.column_stack([sums, sums**0.5]), rtol=1e-5)
    np.testing.assert_allclose(found.upper, 2 * sums * np.exp(1.959964 / sums**0.5), rtol=1e-5)


def test_a_total_of_one_row_is_its_prediction():
    fit, rows = fitted(CBPP, "cbpp", "binomial"), read_data("cbpp").assign(cell=range(56))
    for effects in (True, False, "average"):
        each = fit.predict(rows, random_effects=effects)[["estimate", "se"]].mul(rows["size"], axis=0)
        np.testing.assert_allclose(
            fit.total(rows, by="cell", weights="size", random_effects=effects)[each.columns], each
        )


def test_a_new_normal_observation_has_the_interval_of_least_squares():
    fit = fitted("Reaction ~ Days", "sleepstudy", "gaussian", "auto")
    found = fit.predict({"Days": [0, 9]}, interval="prediction", level=0.9)
    np.testing.assert_allclose(found[["lower", "upper"]], [(171.75730, 331.05291), (265.96287, 425.25849)], rtol=1e-6)


def test_a_new_count_from_a_well_known_mean_has_the_familys_quantiles():
    table = pd.DataFrame({"y": np.random.default_rng(1).negative_binomial(3, 0.2, 20_000)})
    fit = glmmbench.fit(Model("y ~ 1", table, "nbinom2"))
    mean, theta = np.exp(fit.estimates[0]), fit.estimates[1]
    law, found = stats.nbinom(theta, theta / (theta + mean)), fit.predict(table[:1], interval="prediction", level=0.8)
    np.testing.assert_allclose(found[["lower", "upper"]].iloc[0], law.ppf([0.1, 0.9]), atol=1)
    assert (found.estimate[0], found.se[0]) == pytest.approx((law.mean(), law.std()), rel=0.03)


@pytest.mark.parametrize("effects", [True, "average"])
def test_intervals_hold_the_stated_share_of_new_observations(effects):
    """In the fitted groups, and in new ones."""
    rng = np.random.default_rng(2)
    groups = rng.normal(0, 0.8, 1200)

    def survey(codes):
        x = rng.normal(size=len(codes))
        dead = rng.binomial(200, special.expit(0.5 * x + groups[codes]))
        return pd.DataFrame({"g": codes, "x": x, "n": 200, "dead": dead})

    fit = glmmbench.fit(Model("cbind(dead, n - dead) ~ x + (1|g)", survey(np.arange(600) % 400), "binomial"), "laplace")
    new = survey(np.arange(800) % 400 if effects is True else np.arange(400, 1200))
    found = fit.predict(new, random_effects=effects, interval="prediction", weights="n", level=0.8)
    assert (new.dead / 200).between(found.lower, found.upper).mean() == pytest.approx(0.81, abs=0.045)


def test_a_sampler_agrees_with_the_optimiser():
    fit = fitted("count ~ mined + (1|site)", "salamanders")
    sampled, rows = fit.update(method="mcmc"), read_data("salamanders")[:40]
    np.testing.assert_allclose(sampled.total(rows), fit.total(rows), rtol=0.07)
    intercept, _, sd = sampled.draws.parameters.reshape(-1, 3).T
    mean = sampled.predict(MINED, random_effects="average").estimate[0]
    assert mean == pytest.approx(np.exp(intercept + sd**2 / 2).mean(), rel=0.03)  # from a part of the draws
    for effects in (True, False, "average"):
        new = [
            each.predict(rows[:6], random_effects=effects, interval="prediction", level=0.8) for each in (sampled, fit)
        ]
        np.testing.assert_allclose(*(each[["lower", "upper"]] for each in new), atol=1)
    half = sampled.confint(terms="minedyes", level=0.5)
    assert [half.lower[0], half.upper[0]] == np.quantile(sampled.draws.parameters[..., 1], [0.25, 0.75]).tolist()
    np.testing.assert_allclose(sampled.residuals("pearson"), fit.residuals("pearson"), rtol=0.1, atol=0.1)


def test_nonsense_is_refused():
    fit, rows = fitted(CBPP, "cbpp", "binomial"), pd.DataFrame({"period": [1, 2], "herd": [1, 99], "n": [3, 2.5]})
    for call, message in [
        (lambda: fit.total(rows), "no fitted herd.*'average'"),
        (lambda: fit.total(rows.assign(period=[1, None])), "row 2"),
        (lambda: fit.total(by="heard"), "Did you mean 'herd'"),
        (lambda: fit.total(weights=-1), "from 0 up"),
        (lambda: fit.predict(rows, interval="prediction"), "number of trials"),
        (lambda: fit.predict(rows, interval="prediction", weights="n"), r"whole numbers of trials.*row 2 \(2.5\)"),
        (lambda: fit.predict(scale="link", interval="prediction"), "scale of the response"),
        (lambda: fit.predict(random_effects="marginal"), "True, False or 'average'"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
