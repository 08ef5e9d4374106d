"""Judge an optimiser against the objective that it aims at, then say how far that lies from the exact answer."""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Aim, Fit
from glmmbench.engine.em import em_steps
from glmmbench.judge.referee.optimum import Optimum, Standing
from glmmbench.judge.referee.referee import Referee
from glmmbench.judge.referee.restricted import Restricted
from glmmbench.judge.verdicts.record import (
    ESTIMATE_LIMIT,
    OBJECTIVE_LIMIT,
    SE_LIMIT,
    Entry,
    Verdict,
    VerdictName,
)
from glmmbench.judge.verdicts.wording import figure, term_name, too_far
from glmmbench.wording import listed

# In standard errors.
_AT_LIMIT = 0.1
# EM can creep, so one small step is no proof of a fixed point.
_EM_STEPS = 40
# A fixed point this far below the optimum is another answer, such as one without any structural zeros.
_COLLAPSE, _COLLAPSE_PER_ROW = 5.0, 0.002
# What a fit says that it maximised counts before its method's aim.
_STATED_AIMS: dict[str, Aim] = {"laplace": "laplace", "quadrature": "exact", "exact": "exact"}


class _Ruling(NamedTuple):
    verdict: VerdictName
    reason: str
    ranked: bool = False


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

    def is_within(self, doubt: float) -> bool:
        """It would pass, were the optimum `doubt` standard errors away in each parameter."""
        gap_limit = (np.sqrt(2 * OBJECTIVE_LIMIT) + doubt * np.sqrt(len(self.optimum.values))) ** 2 / 2
        errors_near = self.se_ratio is None or abs(self.se_ratio - 1) <= SE_LIMIT + doubt / 2
        return bool(self.standing.gap <= gap_limit and self.standing.error <= ESTIMATE_LIMIT + doubt and errors_near)


def judge_optimiser(referee: Referee, entry: Entry, estimates: Floats) -> Verdict:
    if entry.aim != "neighbour":
        entry = entry._replace(aim=_STATED_AIMS.get(str(entry.fit.objective), entry.aim))
    method, aim, fit = entry
    if (best := referee.restricted if fit.is_by_reml else referee.best) is None:
        return Verdict(method, "unchecked", _why_unscored(referee), claimed_loglik=fit.loglik)
    aimed_at = referee.laplace if aim in ("laplace", "em") and not fit.is_by_reml else None
    se = _as_if_groups_were_many(fit, aimed_at or best)
    neutral = _score(best, estimates, se)
    if fit.is_by_reml and not fit.model.reml and referee.best:  # its log-likelihood is still the plain maximum
        highest = referee.best.objective.loglik(referee.best.top.point)
        neutral = neutral._replace(standing=neutral.standing._replace(loglik=highest))
    own = _score(aimed_at, estimates, se) if aimed_at and aimed_at is not best else neutral
    ruling = _rule(referee, entry, estimates, neutral, own)
    has_own = ruling.verdict not in ("other_model", "unchecked")
    return Verdict(
        method,
        ruling.verdict,
        f"{ruling.reason}.",
        ruling.ranked,
        claimed_loglik=fit.loglik,
        referee_loglik=None if fit.model.family.quasi else neutral.standing.loglik,
        scored_by=referee.scored_by,
        gap=neutral.standing.gap,
        own_gap=own.standing.gap if has_own else None,
        error=neutral.standing.error,
        own_error=own.standing.error if has_own else None,
        worst_term=term_name(fit.model, neutral.standing.worst),
        se_ratio=own.se_ratio if has_own else None,
        referee_se_ratio=neutral.se_ratio if has_own else None,
        unscored=np.flatnonzero(own.optimum.unbounded | (own.optimum.clearance < _AT_LIMIT)).tolist(),
    )


def _rule(referee: Referee, entry: Entry, estimates: Floats, neutral: Score, own: Score) -> _Ruling:
    _, aim, fit = entry
    if aim == "neighbour":
        return _Ruling(
            "other_model", f"It fits a neighbouring model; on this one it lies {_shortfall(referee, neutral)}"
        )
    if not np.isfinite(neutral.standing.gap):
        return _Ruling("differs", "Its estimates are missing, or lie where the model has no likelihood")
    if aim == "exact" and (nearly := referee.nearly_exact):
        false_claim = _false_claim(fit, neutral, own, nearly.loglik_doubt)
        if not (neutral.passes or false_claim) and neutral.is_within(nearly.estimate_doubt):
            unranked = _why_unranked(fit, neutral.optimum)
            reached = f"a point {_approximation(referee, neutral)}; that is within the referee's own doubt"
            return _Ruling("approximates", f"It reaches {reached}{unranked}", not unranked)
    elif (referee.exact or referee.laplace_is_exact) if aim == "exact" else referee.laplace:
        false_claim = _false_claim(fit, neutral, own)
    elif neutral.passes and not referee.is_blind:
        false_claim = ""  # one objective's value is no test of another's
    else:
        unreachable = (
            f"the {'exact likelihood' if aim == 'exact' else 'Laplace optimum'}, which is beyond the referee here"
        )
        return _Ruling("unchecked", f"It aims at {unreachable}, and lies {_shortfall(referee, neutral)}")

    is_at_optimum = own.at_optimum or neutral.at_optimum
    resting = _at_em_fixed_point(referee, fit, estimates, own) if aim == "em" and not is_at_optimum else None
    if not (is_at_optimum or resting):
        return _Ruling("differs", _why_short(referee, fit, neutral, own, false_claim))
    if not any(score.errors_right for score in (own, neutral, resting) if score):
        term, ratio = term_name(fit.model, own.se_worst), own.se_ratio or 0.0
        return _Ruling("differs", f"Its estimates are right, but the standard error of {term} is {too_far(ratio)}")
    if false_claim:
        return _Ruling("differs", f"Its estimates are right, but {false_claim}")

    doubt = _why_unranked(fit, own.optimum)
    if neutral.passes and referee.is_blind:
        caveat = "which with so few rows to an effect may be far from the exact answer; that is beyond the referee here"
        reached = f"the optimum of {_objective_name(referee, neutral)}"
        return _Ruling("approximates", f"It reaches {reached}, {caveat}{doubt}", not doubt)
    if neutral.passes:
        reached = f"the optimum of {_objective_name(referee, neutral)}{_limits_note(referee, neutral.optimum)}"
        return _Ruling("agrees", f"It reaches {reached}{doubt}", not doubt)
    if resting and neutral.standing.gap > max(_COLLAPSE, _COLLAPSE_PER_ROW * fit.nobs):
        doubt = doubt or ", too far for its speed to be ranked"
    reached = "EM's fixed point" if resting else f"the optimum of {_objective_name(referee, own)}"
    return _Ruling("approximates", f"It reaches {reached}, {_approximation(referee, neutral)}{doubt}", not doubt)


def _why_short(referee: Referee, fit: Fit, neutral: Score, own: Score, false_claim: str) -> str:
    if not np.isfinite(own.standing.gap):
        return f"It ends on a false spike of the Laplace approximation, {_shortfall(referee, neutral)}"
    admitted = "it reported that it had not converged" * (fit.status == "not_converged")
    return f"It ends {_shortfall(referee, own)}: {false_claim or admitted or 'it stopped early or at a worse optimum'}"


def _as_if_groups_were_many(fit: Fit, optimum: Optimum) -> Floats | None:
    """The fit's errors, less what the referee finds that the restricted likelihood adds to them, if they claim that."""
    if fit.se is None or fit.freedom is None or fit.is_by_reml or not fit.model.layout.blocks:
        return fit.se
    stated = None if fit.restricted_optimum is None else np.array(fit.restricted_optimum, dtype=float)
    return fit.se / np.clip(fit.se / optimum.se, *Restricted(optimum).growths(stated).T)


def _score(optimum: Optimum, estimates: Floats, se: Floats | None) -> Score:
    ratios = optimum.se_ratios(np.full(len(estimates), np.nan) if se is None else se)
    if np.isnan(ratios).all():
        return Score(optimum, optimum.standing(estimates), None, 0)
    worst = int(np.nanargmax(np.abs(ratios - 1)))
    return Score(optimum, optimum.standing(estimates), float(ratios[worst]), worst)


def _at_em_fixed_point(referee: Referee, fit: Fit, estimates: Floats, own: Score) -> Score | None:
    """If further steps leave the estimates where they are: their score against the curvature at that place.

    EM weights each zero at the modes, so with random effects it comes to rest away from the optimum.
    """
    model, objective = referee.model, own.optimum.objective
    if not (model.layout.blocks and model.zi and np.isfinite(own.standing.gap)):
        return None
    later = em_steps(model, estimates, _EM_STEPS)
    drift = own.optimum.distances(later, estimates)
    is_coefficient = model.is_coefficient
    drift[[index for index in fit.at_boundary if is_coefficient[index]]] = 0.0  # these never come to rest
    if np.isnan(later[is_coefficient]).any() or drift.max() > ESTIMATE_LIMIT:
        return None
    here = objective.prior.added_to(objective.expand_likelihood(objective.coordinates.point(estimates)))
    return _score(Optimum(objective, here), estimates, fit.se) if here.is_finite() else own


def _false_claim(fit: Fit, neutral: Score, own: Score, doubt: float = 0.0) -> str:
    """A claim may be the exact value, that of the method's own approximation, or anything between."""
    if fit.loglik is None or fit.model.family.quasi:
        return ""
    low, high = sorted((neutral.standing.loglik, own.standing.loglik))
    allowed = OBJECTIVE_LIMIT + doubt + 1e-8 * abs(high)
    if low - allowed <= fit.loglik <= high + allowed:
        return ""
    return f"it claims a log-likelihood of {fit.loglik:.2f} where its estimates give {own.standing.loglik:.2f}"


def _why_unranked(fit: Fit, optimum: Optimum) -> str:
    if fit.status == "not_converged":
        return ", yet reported that it had not converged, so its speed is not ranked"
    owed = np.flatnonzero(optimum.has_se & fit.model.is_coefficient)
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
    if isinstance(score.optimum.objective.likelihood, Restricted):
        return f"the restricted log-likelihood{' plus priors' if referee.model.priors else ''}"
    kind = "exact" if score.optimum is referee.exact or referee.laplace_is_exact else "Laplace"
    if referee.nearly_exact and score.optimum is referee.nearly_exact.optimum:
        kind = "nearly exact"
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
