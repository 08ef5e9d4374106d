"""Which of several models the data favour."""

from itertools import permutations
from typing import Any

import numpy as np

from glmmbench.judge.analysis.choice.nesting import equivalent, nesting, same_data
from glmmbench.judge.analysis.estimate import Estimate
from glmmbench.judge.analysis.layers import table
from glmmbench.judge.analysis.prose import listed, number, p_value
from glmmbench.judge.exhibit import Exhibit
from glmmbench.model.model import Model


def comparable_sets(estimates: dict[str, Estimate]) -> list[dict[str, Estimate]]:
    """The maximum-likelihood fits, in sets that share their rows and response; each set runs from the best AIC down."""
    sets: list[dict[str, Estimate]] = []
    for name, estimate in estimates.items():
        if _without_aic(estimate):
            continue
        for members in sets:
            if _comparable(estimate.model, next(iter(members.values())).model):
                members[name] = estimate
                break
        else:
            sets.append({name: estimate})
    return [dict(sorted(members.items(), key=lambda item: _aic(item[1]))) for members in sets]


def _comparable(first: Model, second: Model) -> bool:
    """A density and a probability are on different scales."""
    return same_data(first, second) and (first.family.link == "identity") == (second.family.link == "identity")


def _without_aic(estimate: Estimate) -> str:
    if estimate.model.family.quasi:
        return "a quasi-likelihood has no AIC"
    return "fitted with priors, not by maximum likelihood" if estimate.model.priors else ""


def _aic(estimate: Estimate) -> float:
    return np.inf if estimate.fit.aic is None else estimate.fit.aic


def aic_table(models: dict[str, Model], estimates: dict[str, Estimate]) -> Exhibit | None:
    sets = comparable_sets(estimates)
    ranked = [members for members in sets if len(members) > 1]
    if len(models) < 2 or (not ranked and len(sets) < 2):
        return None
    rows: list[list[Any]] = []
    sentences = []
    for members in sorted(sets, key=lambda members: len(members) == 1):
        names, aics = list(members), np.array([_aic(estimate) for estimate in members.values()])
        gaps = aics - aics[0]
        weights = np.exp(-gaps / 2) / np.exp(-gaps / 2).sum()
        for (name, estimate), gap, weight in zip(members.items(), gaps, weights, strict=True):
            model = estimate.model
            if len(members) == 1:
                other_scale = any(
                    same_data(model, other.model) for other in estimates.values() if other is not estimate
                )
                note = "a density, not a probability" if model.family.link == "identity" and other_scale else ""
                ranks: list[Any] = [None, None, f"not ranked: {note or 'no other model has its rows and response'}"]
            else:
                ranks = [round(gap, 2), round(weight, 3), f"set {ranked.index(members) + 1}" * (len(ranked) > 1)]
            rows.append(
                [
                    name,
                    family_label(model),
                    model.nobs,
                    len(model.parameters),
                    estimate.fit.loglik,
                    _aic(estimate),
                    *ranks,
                ]
            )
        if len(members) > 1:
            close = [name for name, gap in zip(names[1:], gaps[1:], strict=True) if gap < 2]
            lead = f"but {listed(close)} {'is' if len(close) == 1 else 'are'} within 2" if close else ""
            lead = lead or f"{number(gaps[1])} below {names[1]}{': a clear win' * bool(gaps[1] > 10)}"
            among = f"In set {ranked.index(members) + 1}, " * (len(ranked) > 1)
            sentences.append(f"{among}{'t' if among else 'T'}he lowest AIC is that of {names[0]}, {lead}.")
    for name, model in models.items():
        if reason := _without_aic(estimates[name]) if name in estimates else "the fit did not converge":
            rows.append([name, family_label(model), model.nobs, len(model.parameters), None, None, None, None, reason])
    if len(sets) > 1:
        sentences.append("Models are ranked only against those with the same rows, response and kind of likelihood.")
    columns = ["Model", "Family", "Rows", "Parameters", "Log-likelihood", "AIC", "ΔAIC", "Weight", "Note"]
    return Exhibit(
        key="aic",
        section="choice",
        title="AIC",
        reading=" ".join(sentences),
        table=table(columns, rows),
        paragraph="Random effects are integrated out by the Laplace approximation."
        * any(model.layout.blocks != () for model in models.values()),
    )


def family_label(model: Model) -> str:
    if model.zi is None:
        return model.family.name
    return f"{model.family.name}, {'hurdle' if model.family.truncated else 'zero-inflated'}"


def likelihood_ratio_tests(estimates: dict[str, Estimate]) -> Exhibit | None:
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
    rows, needed, spare = [], [], []
    for (small, large), found in nested.items():
        if any((small, middle) in nested and (middle, large) in nested for middle in estimates):
            continue
        statistic = max(0.0, _aic(estimates[small]) - _aic(estimates[large]) + 2 * found.df)
        p = found.p(statistic)
        rows.append([small, large, round(statistic, 3), found.df, float(f"{p:.3g}"), found.reference])
        (needed if p < 0.05 else spare).append(f"{large} over {small} ({p_value(p)})")
    if not rows:
        return None
    sentences = [f"The data favour {listed(needed, 3)}."] * bool(needed)
    sentences += [f"They give no clear support to {listed(spare, 3)}."] * bool(spare)
    return Exhibit(
        key="likelihood-ratio",
        section="choice",
        title="Likelihood-ratio tests",
        reading=" ".join(sentences).replace("They", "They" if needed else "The data", 1),
        table=table(["Smaller model", "Larger model", "2 × gain in log-likelihood", "df", "p", "Referred to"], rows),
        paragraph="A test holds only if the larger model passes its checks: under overdispersion, p is too small.",
    )
