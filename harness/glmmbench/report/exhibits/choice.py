"""Several models of one response, side by side."""

from typing import Any

import numpy as np

from glmmbench.analysis import choice
from glmmbench.analysis.checks.distribution import Dispersion, NegativeCounts, Rootogram, Uniformity, Zeros
from glmmbench.analysis.checks.suite import Summary
from glmmbench.analysis.checks.variance_mean import Variance
from glmmbench.analysis.estimate import Estimate, response_name
from glmmbench.analysis.samples import Cure, Samples, parameter_draws
from glmmbench.inference.terms.nesting import Nesting, same_data, same_restriction
from glmmbench.model.model import Model
from glmmbench.report.exhibits.checks import rootogram_panel
from glmmbench.report.exhibits.layers import finding
from glmmbench.report.exhibits.writeup import integration_in_words
from glmmbench.results.exhibit import Exhibit, Panel, table
from glmmbench.wording import capitalised, listed, number, p_value

MOST_ROOTOGRAMS = 6
_SCORES = {"dic": "DIC", "p_dic": "pD", "waic": "WAIC", "loo": "LOO", "loo_unreliable": "Rows where LOO is unreliable"}
_CHECKS = {
    NegativeCounts: "negative counts", Dispersion: "dispersion", Zeros: "zeros", Rootogram: "rootogram",
    Uniformity: "quantile residuals", Variance: "variance",
}  # fmt: skip


def aic_table(models: dict[str, Model], estimates: dict[str, Estimate], overdispersed: set[str]) -> Exhibit | None:
    sets = choice.aic_rankings(estimates)
    if sum(map(len, sets)) < 2:
        return None
    ranked = [members for members in sets if len(members) > 1]
    cells: dict[str, list[Any]] = {}
    sentences = []
    for place, members in enumerate(ranked, start=1):
        for name, (aic, gap, weight) in members.items():
            note = f"set {place}" if ranked[1:] else ""
            cells[name] = [estimates[name].fit.loglik, aic, round(gap, 2), round(weight, 3), note]
        among = f"among the {len(members)} models of {models[name].nobs:,} rows, " if ranked[1:] else ""
        sentences.append(capitalised(among + _winner(members, overdispersed)))
    for name in models:
        if name not in estimates:
            cells[name] = [None] * 4 + ["the fit did not converge"]
        elif not choice.has_aic(estimates[name]):
            reason = "fitted with priors, not by maximum likelihood"
            cells[name] = [None] * 4 + ["a quasi-likelihood has no AIC" if models[name].family.quasi else reason]
        elif name not in cells:
            reason = _why_alone(models[name], [models[other] for members in sets for other in members if other != name])
            cells[name] = [estimates[name].fit.loglik, estimates[name].fit.aic, None, None, f"not ranked: {reason}"]
    caution = "Models are ranked only against those with the same rows, response and kind of likelihood."
    notes = [caution] if sets[1:] else []
    if how := next(filter(None, (integration_in_words(estimate.fit) for estimate in estimates.values())), ""):
        notes.append(f"In all these models, random effects are integrated out by {how}.")
    rows = [
        [name, *ranking, loglik, len(models[name].parameters), models[name].nobs, family_label(models[name]), note]
        for name, (loglik, *ranking, note) in cells.items()
    ]
    listing = table(["Model", "AIC", "ΔAIC", "Weight", "Log-likelihood", "Parameters", "Rows", "Family", "Note"], rows)
    reading = " ".join(sentences) or f"No two of these models can be compared by AIC.{_unequal_rows(models)}"
    return finding("choice", "aic", "AIC", reading, table=listing, paragraph=" ".join(notes), leading=bool(ranked))


def _why_alone(model: Model, others: list[Model]) -> str:
    if not (sharing := [other for other in others if same_data(model, other)]):
        if any(np.array_equal(model.y, other.y) and np.any(model.weights != other.weights) for other in others):
            return "no other has its weights"
        return "no other has its rows and response"
    if any(same_restriction(model, other) for other in sharing):
        return "a density and a probability differ in scale"
    return "a REML fit compares only with REML fits of the same fixed effects"


def _unequal_rows(models: dict[str, Model]) -> str:
    counts = [f"{count:,}" for count in sorted({model.nobs for model in models.values()})]
    advice = f" They have {listed(counts)} rows: drop the rows that any of them lacks, and make them all again."
    return advice if counts[1:] else ""


def _winner(ranking: dict[str, choice.Rank], overdispersed: set[str]) -> str:
    best, second, *_ = ranking
    lead = f"{number(ranking[second].gap)} below {second}"
    # An idle parameter costs exactly 2, and rounding must not decide how that is worded.
    close = _within_2([name for name, rank in ranking.items() if name != best and rank.gap < 2.005])
    is_clear = ranking[second].gap > 10 and best not in overdispersed
    if best in overdispersed:
        close = f"{lead}, but that model is overdispersed, and AIC then favours needless terms"
    return f"the lowest AIC is that of {best}, {close or lead}{': a clear win' if is_clear else ''}."


def _within_2(names: list[str]) -> str:
    return f"but {listed(names)} {'are' if names[1:] else 'is'} within 2" if names else ""


def family_label(model: Model) -> str:
    family, words = model.family, [model.family.name]
    words += [f"{family.link} link"] if family.chosen_link else []
    words += ["hurdle" if family.truncated else "zero-inflated"] if model.zi else []
    return ", ".join(words + (["dispersion formula"] if "disp" in model.predictors else []))


def likelihood_ratios(estimates: dict[str, Estimate], overdispersed: set[str]) -> Exhibit | None:
    rows, needed, spare, void = list[list[Any]](), list[str](), list[str](), list[str]()
    for small, large, statistic, nested, p in choice.likelihood_ratio_tests(estimates, overdispersed):
        outcome = [None, "no test: overdispersed"] if p is None else [float(f"{p:.3g}"), _reference(nested)]
        rows.append([small, large, round(statistic, 3), nested.df, *outcome])
        if p is None:
            void.append(f"{large} against {small}")
        else:
            (needed if p < 0.05 else spare).append(f"{large} over {small} ({p_value(p)})")
    if not rows:
        return None
    sentences = [f"The data favour {listed(needed, 3)}."] if needed else []
    if spare:
        sentences.append(f"{'They' if needed else 'The data'} give no clear support to {listed(spare, 3)}.")
    if void:
        sentences.append(f"There is no test of {listed(void, 3)}: under overdispersion, p would be too small.")
    listing = table(["Smaller model", "Larger model", "2 × gain in log-likelihood", "df", "p", "Referred to"], rows)
    note = "A test holds only if the larger model passes its checks."
    title = "Likelihood-ratio tests"
    return finding("choice", "likelihood-ratio", title, " ".join(sentences), table=listing, paragraph=note)


def _reference(nested: Nesting) -> str:
    if not nested.boundaries:
        return f"χ²({nested.df})"
    caveat = "; approximate" if nested.unidentified else "; p is an upper bound" if nested.boundaries > 1 else ""
    return f"½χ²({nested.df - 1}) + ½χ²({nested.df}), at a boundary{caveat}"


def criteria_by_model(samples: dict[str, Samples]) -> Exhibit | None:
    ranked, apart = choice.criteria_ranking(samples)
    rows: list[list[Any]] = []
    for name, (method, fit) in ranked.items():
        criteria = fit.criteria or {}
        cells = [None if criteria.get(key) is None else round(criteria[key], 1) for key in _SCORES]
        rows.append([name, method, *cells, criteria["likelihood"]])
    if len(rows) < 2:
        return None
    close = _within_2([row[0] for row in rows[1:] if row[2] - rows[0][2] < 2])
    rest = close or f"against {rows[1][2]:,.1f} for {rows[1][0]}"
    left_out = f" Not ranked, for other rows or a density beside probabilities: {listed(apart)}." if apart else ""
    note = (
        "Smaller is better. pD is half the variance of the deviance. A likelihood that is conditional on "
        "groups' effects or rates scores new rows of the same groups, and not new groups."
    )
    reading = f"The lowest DIC is that of {rows[0][0]}, {rows[0][2]:,.1f}, {rest}.{left_out}"
    listing = table(["Model", "Sampler", *_SCORES.values(), "Likelihood"], rows)
    return finding("choice", "criteria-by-model", "DIC, WAIC and LOO by model", reading, table=listing, paragraph=note)


def order_of_work(summaries: dict[str, Summary]) -> Exhibit | None:
    models = {name: summary.estimate.model for name, summary in summaries.items()}
    if not (names := choice.families_in_order(models)):
        return None
    plain = next((name for name in names if models[name].family.name == "poisson" and not models[name].zi), None)
    rows = [
        [step, name, family_label(models[name]), _finding(summaries[name], plain, summaries)]
        for step, name in enumerate(names, start=1)
    ]
    holding = [name for name in names if summaries[name].holds]
    reading = "No family holds with this formula. Take the one of lowest AIC, and look at its residuals."
    if holding:
        reading = f"Going from the simplest family on, the first that holds is {holding[0]}."
    listing = table(["Step", "Model", "Family", "What it shows"], rows)
    title = "Choosing a family, step by step"
    return finding("choice", "order-of-work", title, reading, table=listing, leading=bool(holding) and len(names) > 2)


def _finding(summary: Summary, plain: str | None, summaries: dict[str, Summary]) -> str:
    estimate, checks, failed = summary.estimate, summary.checks, summary.failed
    statistic = estimate.dispersion_statistic
    if estimate.model.family.quasi:
        if plain is None:
            return f"The plain family's estimates, with errors multiplied by {number(statistic**0.5)}. It has no AIC."
        ratio = number(np.nanmedian(estimate.se / summaries[plain].estimate.se))
        return f"It leaves the estimates of {plain} as they are, and multiplies the errors by {ratio}. It has no AIC."
    if NegativeCounts in failed:
        return f"It simulates negative counts: {checks[NegativeCounts].share:.0%} of its values are below 0."
    if Dispersion in failed:
        side = "too low for this model"
        if checks[Dispersion].too_wide:
            side = f"{'far above 1' if statistic > 2 else 'too high for this model'}, so its errors are too small"
        sentence = f"The dispersion statistic is {number(statistic)}, {side}."
    else:
        sentence = f"The dispersion statistic is {number(statistic)}, as it could be by chance."
    if Zeros in failed:
        simulated = round(float(checks[Zeros].simulated.mean()), 1)
        return f"{sentence} The count of zeros is {checks[Zeros].observed:,} in the data, and {simulated:,} simulated."
    if failed and Dispersion not in failed:
        return f"{sentence} But it fails on {listed([_CHECKS[kind] for kind in failed])}."
    return sentence + ("" if failed else " It holds.")


def side_by_side(summaries: dict[str, Summary]) -> Exhibit | None:
    if len(summaries) < 2:
        return None
    rows, rootograms = [], dict[str, Panel]()
    for name, summary in summaries.items():
        model, checks = summary.estimate.model, {} if summary.estimate.model.family.quasi else summary.checks
        outcome = "passes" if summary.holds else f"fails: {', '.join(_CHECKS[kind] for kind in summary.failed)}"
        found = checks.get(Zeros)
        zeros = [found.observed, round(float(found.simulated.mean()), 1)] if found else [None, None]
        negative = round(100 * checks[NegativeCounts].share, 1) if NegativeCounts in checks else 0
        statistic = round(summary.estimate.dispersion_statistic, 2)
        rows.append([name, statistic, *zeros, negative or None, outcome if checks else "no distribution to check"])
        if Rootogram in checks:
            panel = rootogram_panel(checks[Rootogram], title=name, x_label=response_name(model))
            rootograms.setdefault(family_label(model), panel)
    passing = [name for name, summary in summaries.items() if summary.holds]
    columns = ["Model", "Dispersion statistic", "Zeros", "Zeros simulated", "Negative values simulated, %", "Checks"]
    subject = f"{listed(passing) or 'none'} {'pass' if len(passing) > 1 else 'passes'}"
    if len(passing) == len(rows):
        subject = "each passes"
    reading = f"Of the {len(rows)} models checked, {subject} all the checks of the response's distribution."
    panels = list(rootograms.values())[:MOST_ROOTOGRAMS] if len(rootograms) > 1 else []
    title = "Checks, model by model"
    return finding("choice", "checks-by-model", title, reading, table=table(columns, rows), panels=panels)


def reparametrised(found: list[Cure], samples: dict[str, Samples]) -> Exhibit | None:
    if not found:
        return None
    rows: list[list[Any]] = []
    for method, name in dict.fromkeys((cure.method, name) for cure in found for name in cure[1:]):
        fit = samples[name].all[method]
        assert fit.diagnostics is not None
        draws, ess = parameter_draws(fit), fit.diagnostics.min_ess or np.nan
        pooled = draws.reshape(-1, draws.shape[2])
        correlations = np.triu(np.nan_to_num(np.atleast_2d(np.corrcoef(pooled, rowvar=False))), 1)
        strongest = f"{correlations.flat[np.argmax(np.abs(correlations))]:.5f}".replace("-", "−")
        rows.append(
            [method, name, fit.status, strongest, fit.diagnostics.max_rhat, round(ess, 1), draws[..., 0].size / ess]
        )
    first, figures = found[0], ["Strongest correlation", "Largest R-hat", "Least ESS", "Draws per effective draw"]
    methods = [cure.method for cure in found if cure[1:] == first[1:]]
    reading = (
        f"The models {first.failing} and {first.working} are the same, with other columns. The chains of "
        f"{listed(methods)} fail on the first and converge on the "
        f"second, where {first.method} needs {number(rows[1][-1])} draws for each effective one, "
        f"against {number(rows[0][-1])}."
    )
    note = (
        "A sampler that moves one parameter at a time can only creep along a ridge between two correlated "
        "coefficients. Centring the columns removes the ridge between each of them and the intercept."
    )
    listing = table(["Sampler", "Model", "Status", *figures], rows)
    title = "One model written two ways"
    return finding("choice", "reparametrised", title, reading, leading=True, table=listing, paragraph=note)
