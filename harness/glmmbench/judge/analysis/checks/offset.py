"""Is the count really proportional to the exposure?"""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from glmmbench.formula.syntax import quoted
from glmmbench.judge.analysis.checks.findings import check
from glmmbench.judge.analysis.checks.remedies import Remedy
from glmmbench.judge.analysis.checks.residuals import LEVEL
from glmmbench.judge.analysis.choice.nesting import spans
from glmmbench.judge.analysis.estimate import Estimate, exposure_name, offset_column, refit
from glmmbench.judge.analysis.prose import interval, number
from glmmbench.judge.exhibit import Exhibit

TOLERANCE = 0.05


def offset_check(estimate: Estimate) -> Exhibit | None:
    """Refits with the offset as a covariate too. Its error is widened for any overdispersion that is left."""
    model, part = estimate.model, estimate.model.cond
    if not (exposure := exposure_name(model)) or spans(part.matrix, part.offset[:, None]):
        return None
    matrix = np.asfortranarray(np.column_stack([part.matrix, part.offset]))
    start = None if estimate.fit.at_boundary else np.insert(estimate.values, len(part.terms), 0.0)
    free = refit(model.replace(cond=replace(part, terms=(*part.terms, "offset()"), matrix=matrix)), start)
    if free is None or not free.se[len(part.terms)] > 0:
        return None
    gap, se = free.values[len(part.terms)], free.se[len(part.terms)]
    if not model.family.quasi:
        se *= max(1.0, free.dispersion_statistic) ** 0.5
    # An exposure often belongs to the groups, and then has only as many independent values as they have.
    groups = min((len(term.levels) for term in part.random), default=model.nobs)
    reach = se * stdtrit(max(1, groups - 2), 1 - LEVEL / 2)
    passed = abs(gap) < max(reach, TOLERANCE)
    finding = "may well be" if abs(gap) < reach else "is nearly" if passed else "is not"
    subject, advice = f"log {exposure}", "The effects of whatever goes with the exposure are biased."
    remedies = [Remedy.of(model).with_offset_as("{}")]
    if bare := offset_column(model, part.offset):
        subject, exposure = bare, f"exp({bare})"
        advice = f"An offset is on the log scale: if {bare} is not a log already, write offset(log({quoted(bare)}))."
        forms = ("offset(log({}))", "log({})")
        remedies[:0] = [Remedy.of(model).with_offset_as(form) for form in forms]
    return check(
        "offset",
        "The offset's slope",
        passed,
        f"The offset fixes the slope of {subject} at 1. Left free it is {number(1 + gap)} "
        f"({1 - LEVEL:.0%} interval {interval(1 + gap - reach, 1 + gap + reach)}), so the count {finding} "
        f"proportional to {exposure}.",
        advice,
        remedies=remedies,
    )
