"""Judge an optimiser against the objective that it aims at, then say how far that lies from the exact answer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmmbench.contract import Fit
from glmmbench.judge.analysis.prose import listed
from glmmbench.judge.referee.optimum import Optimum, Standing
from glmmbench.judge.referee.referee import Referee
from glmmbench.judge.verdicts.record import (
    EM_ESTIMATE_LIMIT,
    ESTIMATE_LIMIT,
    OBJECTIVE_LIMIT,
    SE_LIMIT,
    Entry,
    Verdict,
)
from glmmbench.judge.verdicts.wording import figure, term_name, too_far
from glmmbench.model.parts import Floats

# In standard errors.
_AT_LIMIT = 0.1


class Score(NamedTuple):
    optimum: Optimum
    standing: Standing
    se_ratio: float | None
    se_worst: int

    @property
    def at_optimum(self) -> bool:
        return self.standing.gap <= OBJECTIVE_LIMIT and self.standing.error <= ESTIMATE_LIMIT

    @property
    def errors_right(self) -> bool:
        return self.se_ratio is None or abs(self.se_ratio - 1) <= SE_LIMIT

    @property
    def passes(self) -> bool:
        return self.at_optimum and self.errors_right


def judge_optimiser(referee: Referee, entry: Entry, estimates: Floats) -> Verdict:
    method, aim, fit = entry
    if referee.best is None:
        return Verdict(method, "unchecked", _why_unscored(referee), claimed_loglik=fit.loglik)
    neutral = _score(referee.best, estimates, fit.se)
    aimed_at = referee.laplace if aim in ("laplace", "em") else None
    own = _score(aimed_at, estimates, fit.se) if aimed_at and aimed_at is not referee.best else neutral
    verdict = Verdict(
        method,
        "differs",
        "",
        claimed_loglik=fit.loglik,
        referee_loglik=None if fit.model.family.quasi else neutral.standing.loglik,
        scored_by=referee.scored_by,
        gap=neutral.standing.gap,
        own_gap=own.standing.gap,
        error=neutral.standing.error,
        own_error=own.standing.error,
        worst_term=term_name(fit.model, neutral.standing.worst),
        se_ratio=own.se_ratio,
        referee_se_ratio=neutral.se_ratio,
        unscored=np.flatnonzero(own.optimum.unbounded | (own.optimum.clearance < _AT_LIMIT)).tolist(),
    )
    if aim == "neighbour":
        reason = f"It fits a neighbouring model; on this one it lies {_shortfall(referee, neutral)}."
        return replace(verdict, verdict="other_model", reason=reason, own_gap=None, own_error=None, se_ratio=None)
    if not np.isfinite(neutral.standing.gap):
        return replace(verdict, reason="Its estimates lie where the model has no likelihood.")
    if aim == "exact" and not (referee.exact or referee.laplace_is_exact or neutral.passes):
        reason = (
            f"It aims at the exact likelihood, which is beyond the referee here, and lies {_shortfall(referee, own)}."
        )
        return replace(verdict, verdict="unchecked", reason=reason, own_gap=None, own_error=None)
    if aim == "exact" and not (referee.exact or referee.laplace_is_exact):
        fit = replace(fit, loglik=None)  # a Laplace value is no test of an exact one

    at_fixed_point = aim == "em" and not own.at_optimum and _is_em_fixed_point(referee, own, estimates)
    false_claim = _false_claim(fit, neutral, own)
    if not (own.at_optimum or neutral.at_optimum or at_fixed_point):
        cause = false_claim or (
            "it reported that it had not converged"
            if fit.status == "not_converged"
            else "it stopped early or at a worse optimum"
        )
        return replace(verdict, reason=f"It ends {_shortfall(referee, own)}: {cause}.")
    if not (own.errors_right or neutral.errors_right):
        assert own.se_ratio is not None
        term = term_name(fit.model, own.se_worst)
        return replace(
            verdict, reason=f"Its estimates are right, but the standard error of {term} is {too_far(own.se_ratio)}."
        )
    if false_claim:
        return replace(verdict, reason=f"Its estimates are right, but {false_claim}.")

    doubt = _why_unranked(fit, own.optimum)
    if neutral.passes:
        reason = (
            f"It reaches the optimum of {_objective_name(referee, neutral)}{_limits_note(referee, neutral.optimum)}"
        )
        return replace(verdict, verdict="agrees", reason=f"{reason}{doubt}.", ranked=not doubt)
    reached = "EM's fixed point" if at_fixed_point else f"the optimum of {_objective_name(referee, own)}"
    return replace(
        verdict,
        verdict="approximates",
        reason=f"It reaches {reached}, {_approximation(referee, neutral)}{doubt}.",
        ranked=not doubt,
    )


def _score(optimum: Optimum, estimates: Floats, se: Floats | None) -> Score:
    ratios = optimum.se_ratios(np.full(len(estimates), np.nan) if se is None else se)
    if np.isnan(ratios).all():
        return Score(optimum, optimum.standing(estimates), None, 0)
    worst = int(np.nanargmax(np.abs(ratios - 1)))
    return Score(optimum, optimum.standing(estimates), float(ratios[worst]), worst)


def _is_em_fixed_point(referee: Referee, own: Score, estimates: Floats) -> bool:
    """EM weights each zero at the modes, so with random effects it comes to rest a little away from the optimum."""
    if not referee.model.layout.blocks:
        return False
    return own.standing.error <= EM_ESTIMATE_LIMIT and own.standing.gap <= EM_ESTIMATE_LIMIT**2 * len(estimates) / 2


def _false_claim(fit: Fit, neutral: Score, own: Score) -> str:
    """A claim may be the exact value, that of the method's own approximation, or anything between."""
    if fit.loglik is None or fit.model.family.quasi:
        return ""
    low, high = sorted((neutral.standing.loglik, own.standing.loglik))
    allowed = OBJECTIVE_LIMIT + 1e-8 * abs(high)
    if low - allowed <= fit.loglik <= high + allowed:
        return ""
    return f"it claims a log-likelihood of {fit.loglik:.2f} where its estimates give {own.standing.loglik:.2f}"


def _why_unranked(fit: Fit, optimum: Optimum) -> str:
    if fit.status == "not_converged":
        return ", yet reported that it had not converged, so its speed is not ranked"
    owed = np.flatnonzero(optimum.has_se[: optimum.objective.coordinates.coefficients])
    if len(owed) and (fit.se is None or not np.isfinite(fit.se[owed]).all()):
        return ", but standard errors are missing, so its speed is not ranked"
    return ""


def _why_unscored(referee: Referee) -> str:
    if referee.laplace_has_spikes:
        return (
            "The referee can't rank the methods: it can't integrate these effects, and the Laplace approximation is "
            "unsafe with zero inflation and an observation-level effect."
        )
    return "The referee can't rank the methods: it finds no maximum of this model's objective."


def _objective_name(referee: Referee, score: Score) -> str:
    if referee.model.family.quasi:
        return "the quasi-likelihood"
    kind = "exact" if score.optimum is referee.exact or referee.laplace_is_exact else "Laplace"
    return f"the {kind} log-likelihood{' plus priors' if referee.model.priors else ''}"


def _shortfall(referee: Referee, score: Score) -> str:
    _, gap, error, worst = score.standing
    return (
        f"{figure(gap)} below the best value of {_objective_name(referee, score)}, "
        f"with {term_name(referee.model, worst)} off by {figure(error)} standard errors"
    )


def _approximation(referee: Referee, neutral: Score) -> str:
    if not neutral.at_optimum or neutral.se_ratio is None:
        return f"which lies {_shortfall(referee, neutral)}"
    return f"where the standard error of {term_name(referee.model, neutral.se_worst)} is {too_far(neutral.se_ratio)}"


def _limits_note(referee: Referee, optimum: Optimum) -> str:
    terms = [term_name(referee.model, int(index)) for index in np.flatnonzero(optimum.unbounded)]
    return f" (not scored, as the data set no bound on them: {listed(terms)})" if terms else ""
