"""The overall level of a model with one field or one series.

The data hardly tell the intercept from such a term's own average, so a mean at an effect of 0 may lie far from every
row, and have almost any value. The sum of the two is well known.
"""

from dataclasses import replace

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Fit
from glmmbench.contract.freedom import Freedom
from glmmbench.inference.coding import regressed
from glmmbench.inference.effects import group_effects
from glmmbench.inference.prediction.conditional import conditional_predictors
from glmmbench.inference.smooths.unfolded import unfolded
from glmmbench.model.model import Model
from glmmbench.model.parts import RandomTerm
from glmmbench.model.structures._dependent import Dependent


def level_terms(model: Model) -> list[RandomTerm]:
    """The mean's fields and series that have no groups."""
    return [
        term
        for term in model.cond.random
        if isinstance(structure := term.structure, Dependent) and structure.own and len(structure.groups.levels) == 1
    ]


def at_average_level(fit: Fit) -> Fit | None:
    """With those terms' average over the rows in the intercept. None if there is no such term, or no intercept."""
    if not (level_terms(fit.model) and fit.model.cond.terms):
        return None
    fit = unfolded(fit)
    model, values, terms = fit.model, fit.estimates, level_terms(fit.model)
    assert values is not None and fit.covariance is not None
    intercept = np.zeros(len(values))
    intercept[model.layout.cond] = regressed(np.ones((model.nobs, 1)), model.cond.fixed)[:, 0]
    if not np.allclose(model.cond.fixed @ intercept[model.layout.cond], 1):
        return None

    blocks = zip(model.layout.blocks, group_effects(fit), strict=True)
    average = sum(effects.modes[term.codes].mean() for (term, _, _), effects in blocks if term in terms)
    given = conditional_predictors(model, values, None)
    owners = [term for term, _, _ in model.layout.blocks for _ in term.columns]
    given = given._replace(slots=[slot for slot, term in zip(given.slots, owners, strict=True) if term in terms])
    share = {"cond": np.array(1 / model.nobs)}
    jacobian: Floats = np.eye(len(values))
    jacobian += np.outer(intercept, given.gradient(share).sum(axis=0))
    doubt = np.outer(intercept, intercept) * given.variances_of_sums(share, np.zeros(model.nobs, np.intp))

    covariance = jacobian @ np.nan_to_num(fit.covariance, posinf=0, neginf=0) @ jacobian.T + doubt
    np.fill_diagonal(covariance, np.where(np.isfinite(fit.covariance.diagonal()), covariance.diagonal(), np.nan))
    if freedom := fit.freedom:
        own = (slice(len(freedom.covariance)),) * 2
        known, changes = (jacobian[own] @ each @ jacobian[own].T for each in freedom)
        freedom = Freedom(known + doubt[own], changes)
    return replace(fit, estimates=values + average * intercept, covariance=covariance, freedom=freedom)
