"""Judge samplers against each other within Monte Carlo error, and against the likelihood where it speaks for them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glmmbench.judge.referee.objective import LogPrior
from glmmbench.judge.referee.optimum import Optimum
from glmmbench.judge.referee.referee import Referee
from glmmbench.judge.verdicts.montecarlo import Contrast, allowed_errors, contrast, monte_carlo_errors
from glmmbench.judge.verdicts.record import Entry, Verdict
from glmmbench.judge.verdicts.wording import figure, parameter_phrase, too_far
from glmmbench.wording import listed

# What skew and the uncertainty of the variances can do to a coefficient's posterior when data are many.
_MEAN_LEEWAY = 0.5
_SD_RATIOS = (0.8, 1.5)
# A variance's posterior is always skewed, so it need only be in the right region.
_VARIANCE_LEEWAY = 3.0


class Anchor(NamedTuple):
    """The likelihood fit, and how far from it each posterior mean may lie."""

    optimum: Optimum
    is_coefficient: np.ndarray
    leeway: np.ndarray
    can_refute: bool
    """With few levels or a variance near its limit a right posterior may stray, so only a match is evidence."""


def judge_samplers(referee: Referee, entries: Sequence[Entry]) -> list[Verdict]:
    """A sampler that did not converge, or that the likelihood rules out, is no witness against another."""
    anchor = _anchor(referee) if entries else None
    by_likelihood = [_against_likelihood(anchor, entry.fit.posterior) if anchor else None for entry in entries]
    if anchor and not anchor.can_refute:
        by_likelihood = [None if found and found.fault else found for found in by_likelihood]
    witnesses = [
        entry
        for entry, found in zip(entries, by_likelihood, strict=True)
        if entry.aim == "posterior" and entry.fit.status != "not_converged" and not (found and found.fault)
    ]
    return [_judge(entry, found, witnesses) for entry, found in zip(entries, by_likelihood, strict=True)]


def _judge(entry: Entry, by_likelihood: Contrast | None, witnesses: list[Entry]) -> Verdict:
    others = [other for other in witnesses if other is not entry]
    contrasts = {other.method: _contrast(entry, other, len(witnesses)) for other in others}
    closest = min(contrasts.values(), key=lambda found: (bool(found.fault), found.error), default=by_likelihood)

    def ruling(verdict: Any, reason: str, found: Contrast | None = closest) -> Verdict:
        figures = {"error": found.error, "worst_term": found.term, "se_ratio": found.sd_ratio} if found else {}
        return Verdict(entry.method, verdict, f"{reason}.", ranked=verdict == "agrees", **figures)  # type: ignore[arg-type]

    if entry.aim == "neighbour":
        distance = f"; {closest.term} differs from this model's by {figure(closest.error)} SDs" if closest else ""
        stuck = ", and its chains did not converge" if entry.fit.status == "not_converged" else ""
        return ruling("other_model", f"It samples a neighbouring model{stuck}{distance}")
    if entry.fit.status == "not_converged":
        wrong = by_likelihood if by_likelihood and by_likelihood.error > 1 else closest
        distance = (
            f", and put {wrong.term} {figure(wrong.error)} SDs from its value" if wrong and wrong.error > 1 else ""
        )
        return ruling("differs", f"Its chains did not converge{distance}, so they are no answer", wrong)
    if by_likelihood and by_likelihood.fault:
        return ruling("differs", f"Priors are weak and data are many, yet {by_likelihood.fault}", by_likelihood)

    allies = [method for method, found in contrasts.items() if not found.fault]
    opponents = [method for method in contrasts if method not in allies]
    # It is in the clear only if each opponent has more samplers against it than it has itself.
    for other in others:
        if other.method in opponents and len(opponents) >= _opposition(other, witnesses):
            found = contrasts[other.method]
            tie = "; nothing here says which is right" if len(opponents) == _opposition(other, witnesses) else ""
            return ruling("differs", f"Beyond Monte Carlo error, {found.fault} {other.method}'s{tie}", found)
    matched = [f"{listed(allies)} within Monte Carlo error"] * bool(allies) + ["the likelihood fit"] * bool(
        by_likelihood
    )
    if matched:
        return ruling("agrees", f"Its posterior matches {', and '.join(matched)}")
    return ruling(
        "unchecked", "No other sampler converged, and the priors or the few data keep the likelihood from standing in"
    )


def _contrast(entry: Entry, other: Entry, samplers: int) -> Contrast:
    return contrast(entry.fit.posterior, other.fit.posterior, pairs=max(samplers * (samplers - 1) // 2, 1))


def _opposition(entry: Entry, witnesses: list[Entry]) -> int:
    return sum(bool(_contrast(entry, other, len(witnesses)).fault) for other in witnesses if other is not entry)


def _anchor(referee: Referee) -> Anchor | None:
    """None unless the likelihood is close to a quadratic, and the priors barely move it."""
    model = referee.model
    fewest_levels = min((len(block.term.levels) for block in model.layout.blocks), default=np.inf)
    if model.nobs < 20 * len(model.parameters) or (optimum := referee.best) is None:
        return None
    if optimum.loosest > 0.5 or optimum.top.held.any():
        return None
    if referee.is_blind:
        return None

    coordinates, point = referee.coordinates, optimum.top.point
    posterior = LogPrior(coordinates, model.sampling_priors).added_to(optimum.objective.expand_likelihood(point))
    if not posterior.is_finite() or posterior.held.any():
        return None
    covariance = np.linalg.inv(posterior.information)
    shift = optimum.distances(coordinates.values(point + covariance @ posterior.gradient), optimum.values)
    jacobian = coordinates.jacobian(point)
    narrowing = np.einsum("ij,jk,ik->i", jacobian, covariance, jacobian) / optimum.se**2
    is_coefficient = np.arange(len(point)) < coordinates.coefficients
    can_refute = bool(fewest_levels >= 20 and optimum.clearance.min(initial=np.inf) >= 3 and (shift <= 0.5).all())
    if (shift[is_coefficient] > 0.2).any() or (np.abs(narrowing - 1)[is_coefficient] > 0.15).any():
        return None
    leeway = np.where(is_coefficient, _MEAN_LEEWAY, _VARIANCE_LEEWAY) * optimum.se
    if not (referee.exact or referee.laplace_is_exact):  # Laplace's own bias does not shrink as groups are added
        leeway += 0.1 * np.abs(optimum.values)
    return Anchor(optimum, is_coefficient, leeway, can_refute)


def _against_likelihood(anchor: Anchor, posterior: Sequence[Mapping[str, Any]]) -> Contrast:
    optimum, is_coefficient = anchor.optimum, anchor.is_coefficient
    rows = posterior[: len(optimum.values)]
    names = [parameter_phrase(row["component"], row["term"]) for row in rows]
    mean, sd, mean_error, sd_error = monte_carlo_errors(rows)
    allowed = allowed_errors(2 * len(rows))
    distance, ratio = np.abs(mean - optimum.values), sd / optimum.se
    excess = (distance - allowed * mean_error) / anchor.leeway
    fair_ratio = np.clip(ratio, *_SD_RATIOS)
    sd_excess = np.where(is_coefficient, np.abs(sd - fair_ratio * optimum.se) - allowed * sd_error, -np.inf)
    sd_worst = int(np.argmax(np.abs(np.log(ratio)) * is_coefficient))
    worst = int(np.argmax(excess if excess.max() > 1 else distance / optimum.se * is_coefficient))
    error, fault = float(distance[worst] / optimum.se[worst]), ""
    if excess.max() > 1:
        fault = f"its mean of {names[worst]} lies {figure(error)} standard errors from the likelihood fit"
    elif sd_excess.max() > 0:
        sd_worst = int(np.argmax(sd_excess / optimum.se))
        fault = f"its SD of {names[sd_worst]} is {too_far(ratio[sd_worst])} beside the likelihood's standard error"
    return Contrast(error, names[worst], float(ratio[sd_worst]), fault)
