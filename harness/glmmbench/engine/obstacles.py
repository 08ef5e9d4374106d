"""Which engine can take which model. Imports no compiled code, so that a method can decline at once."""

from typing import Literal, TypeAlias

import numpy as np

from glmmbench.model.model import Model
from glmmbench.model.parts import RandomTerm

SolverName: TypeAlias = Literal["dense", "separable", "sparse"]

LARGEST_DENSE_MATRIX = 200_000_000  # cells of the rows-by-effects matrix, of which there are two
MOST_DIMENSIONS = 4  # of one group's integral, whose nodes multiply
MOST_NODES = 70_000
_MOST_DENSE_COLUMNS = 120


def same_grouping(term: RandomTerm, other: RandomTerm) -> bool:
    return term.codes is other.codes or (term.group == other.group and np.array_equal(term.codes, other.codes))


def has_one_factor(model: Model) -> bool:
    return not model.layout.smooths and is_separable(model)


def is_separable(model: Model) -> bool:
    """Beside any smooths, there is at most one factor, of independent groups."""
    groups = model.layout.groups
    return not model.layout.has_ties and (
        len(groups) < 2 or all(same_grouping(block.term, groups[0].term) for block in groups[1:])
    )


def is_mixture(model: Model) -> bool:
    """Whether a zero may come from either part. In a hurdle model it may not."""
    return "zi" in model.predictors and not model.family.truncated


def laplace_is_exact(model: Model) -> bool:
    return not model.layout.blocks or model.family.is_linear


def suits_cross_products(model: Model) -> bool:
    """A linear model without smooths, unless a fixed factor has so many levels that it is quicker kept sparse."""
    layout = model.layout
    if not model.family.is_linear or layout.smooths or model.priors or len(model.predictors) > 1:
        return False
    fixed = model.cond.fixed
    return fixed.sparse is None or (bool(layout.blocks) and len(fixed.names) <= _MOST_DENSE_COLUMNS)


def laplace_obstacle(model: Model, solver: SolverName | None = None) -> str | None:
    if model.family.quasi and model.layout.blocks:
        other = "betabinomial" if model.family.response.has_trials else "nbinom1"
        return f"Quasi-likelihood gives nothing to integrate random effects over. Use {other}, which has its variance."
    if solver == "separable" and not is_separable(model):
        return "The Hessian separates into blocks only with a single factor of independent groups."
    effects = model.layout.effect_count
    if solver == "dense" and effects * max(effects, model.nobs * (1 + (model.zi is not None))) > LARGEST_DENSE_MATRIX:
        return f"The matrix of {model.nobs:,} rows by {effects:,} effects would pass {LARGEST_DENSE_MATRIX:,} cells."
    return None


def quadrature_obstacle(model: Model, nodes: int | None = None) -> str | None:
    if not has_one_factor(model):
        return "Quadrature needs a single grouping factor, so that the integral splits by group."
    if (dimensions := sum(len(block.term.columns) for block in model.layout.blocks)) > MOST_DIMENSIONS:
        return f"Each group has {dimensions} random effects, and quadrature takes at most {MOST_DIMENSIONS}."
    if nodes and nodes**dimensions > MOST_NODES:
        return f"{nodes} nodes in each of {dimensions} dimensions would pass the limit of {MOST_NODES:,} per group."
    return laplace_obstacle(model)


def em_obstacle(model: Model) -> str | None:
    if not is_mixture(model):
        return "EM fills in which zeros are structural, and " + (
            "in a hurdle model all are." if model.zi else "this model has no zero inflation."
        )
    return None
