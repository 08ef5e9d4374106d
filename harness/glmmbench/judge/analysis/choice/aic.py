"""Which of several models the data favour."""

from itertools import permutations
from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.judge.analysis.choice.nesting import equivalent, nesting, same_data
from glmmbench.judge.analysis.estimate import Estimate, integration_in_words
from glmmbench.judge.analysis.layers import table
from glmmbench.judge.analysis.prose import capitalised, number, p_value
from glmmbench.judge.exhibit import Exhibit
from glmmbench.model.model import Model
from glmmbench.wording import listed


def comparable_sets(estimates: dict[str, Estimate]) -> list[dict[str, Estimate]]:
    """The maximum-likelihood fits, in sets that share their rows and response; each set runs from the best AIC down."""
    sets: list[dict[str, Estimate]] = []
    for name, estimate in estimates.items():
        if _without_aic(estimate):
            continue
        for members in sets:
            if comparable(estimate.model, next(iter(members.values())).model):
                members[name] = estimate
                break
        else:
            sets.append({name: estimate})
    return [dict(sorted(members.items(), key=lambda item: _aic(item[1]))) for members in sets]


def comparable(first: Model, second: Model) -> bool:
    """A density and a probability are on different scales."""
    return same_data(first, second) and (first.family.link == "identity") == (second.family.link == "identity")


def _without_aic(estimate: Estimate) -> str:
    if estimate.model.family.quasi:
        return "a quasi-likelihood has no AIC"
    return "fitted with priors, not by maximum likelihood" if estimate.model.priors else ""


def _aic(estimate: Estimate) -> float:
    return np.inf if estimate.fit.aic is None else estimate.fit.aic


def aic_table(models: dict[str, Model], estimates: dict[str, Estimate], overdispersed: set[str]) -> Exhibit | None:
    sets = comparable_sets(estimates)
    if sum(map(len, sets)) < 2:
        return None
    ranked = [members for members in sets if len(members) > 1]
    cells: dict[str, list[Any]] = {}
    sentences = []
    for place, members in enumerate(ranked, start=1):
        gaps = np.array([_aic(estimate) for estimate in members.values()])
        gaps -= gaps[0]
        weights = np.exp(-gaps / 2) / np.exp(-gaps / 2).sum()
        for (name, estimate), gap, weight in zip(members.items(), gaps, weights, strict=True):
            note = f"set {place}" * (len(ranked) > 1)
            cells[name] = [estimate.fit.loglik, _aic(estimate), round(gap, 2), round(weight, 3), note]
        among = f"among the {len(members)} models of {models[name].nobs:,} rows, " * (len(ranked) > 1)
        sentences.append(capitalised(among + _winner(list(members), gaps, overdispersed)))
    for name in models:
        if name not in estimates:
            cells[name] = [None] * 4 + ["the fit did not converge"]
        elif reason := _without_aic(estimates[name]):
            cells[name] = [None] * 4 + [reason]
        elif name not in cells:
            shared = sum(same_data(models[name], models[other]) for members in sets for other in members) > 1
            reason = "a density and a probability differ in scale" if shared else "no other has its rows and response"
            cells[name] = [estimates[name].fit.loglik, _aic(estimates[name]), None, None, f"not ranked: {reason}"]
    notes = ["Models are ranked only against those with the same rows, response and kind of likelihood."] * (
        len(sets) > 1
    )
    if how := next(filter(None, (integration_in_words(estimate.fit) for estimate in estimates.values())), ""):
        notes.append(f"In all these models, random effects are integrated out by {how}.")
    rows = [
        [name, *ranking, loglik, len(models[name].parameters), models[name].nobs, family_label(models[name]), note]
        for name, (loglik, *ranking, note) in cells.items()
    ]
    return Exhibit(
        key="aic",
        section="choice",
        title="AIC",
        reading=" ".join(sentences) or f"No two of these models can be compared by AIC.{_unequal_rows(models)}",
        table=table(["Model", "AIC", "ΔAIC", "Weight", "Log-likelihood", "Parameters", "Rows", "Family", "Note"], rows),
        paragraph=" ".join(notes),
        leading=bool(ranked),
    )


def _unequal_rows(models: dict[str, Model]) -> str:
    counts = [f"{count:,}" for count in sorted({model.nobs for model in models.values()})]
    advice = f" They have {listed(counts)} rows: drop the rows that any of them lacks, and make them all again."
    return advice * (len(counts) > 1)


def _winner(names: list[str], gaps: Floats, overdispersed: set[str]) -> str:
    if names[0] in overdispersed:
        return (
            f"the lowest AIC is that of {names[0]}, {number(gaps[1])} below {names[1]}, but that model is "
            "overdispersed, and AIC then favours needless terms."
        )
    lead = f"{number(gaps[1])} below {names[1]}{': a clear win' * bool(gaps[1] > 10)}"
    # An idle parameter costs exactly 2, and rounding must not decide how that is worded.
    if close := [name for name, gap in zip(names[1:], gaps[1:], strict=True) if gap < 2.005]:
        lead = f"but {listed(close)} {'are' if close[1:] else 'is'} within 2"
    return f"the lowest AIC is that of {names[0]}, {lead}."


def family_label(model: Model) -> str:
    if model.zi is None:
        return model.family.name
    return f"{model.family.name}, {'hurdle' if model.family.truncated else 'zero-inflated'}"


def likelihood_ratio_tests(estimates: dict[str, Estimate], overdispersed: set[str]) -> Exhibit | None:
    """Each model against those just above it: a pair with a third model between them is left out."""
    models = [estimate.model for estimate in estimates.values()]
    distinct = {
        name: estimate
        for place, (name, estimate) in enumerate(estimates.items())
        if not any(equivalent(estimate.model, earlier) and not earlier.priors for earlier in models[:place])
    }
    nested = {
        (small, large): found
        for members in comparable_sets(distinct)
        for small, large in permutations(members, 2)
        if (found := nesting(members[small].model, members[large].model))
    }
    rows, needed, spare, void = list[list[Any]](), list[str](), list[str](), list[str]()
    for (small, large), found in nested.items():
        if any((small, middle) in nested and (middle, large) in nested for middle in estimates):
            continue
        statistic = max(0.0, _aic(estimates[small]) - _aic(estimates[large]) + 2 * found.df)
        if large in overdispersed:
            rows.append([small, large, round(statistic, 3), found.df, None, "no test: overdispersed"])
            void.append(f"{large} against {small}")
            continue
        p = found.p(statistic)
        rows.append([small, large, round(statistic, 3), found.df, float(f"{p:.3g}"), found.reference])
        (needed if p < 0.05 else spare).append(f"{large} over {small} ({p_value(p)})")
    if not rows:
        return None
    sentences = [f"The data favour {listed(needed, 3)}."] * bool(needed)
    sentences += [f"{'They' if needed else 'The data'} give no clear support to {listed(spare, 3)}."] * bool(spare)
    if void:
        sentences.append(f"There is no test of {listed(void, 3)}: under overdispersion, p would be too small.")
    return Exhibit(
        key="likelihood-ratio",
        section="choice",
        title="Likelihood-ratio tests",
        reading=" ".join(sentences),
        table=table(["Smaller model", "Larger model", "2 × gain in log-likelihood", "df", "p", "Referred to"], rows),
        paragraph="A test holds only if the larger model passes its checks.",
    )
