"""Means over the distribution of the random effects."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.model.parts import Numbers, Parts, RandomTerm


def term_variances(term: RandomTerm, values: Floats) -> Floats:
    """What a term's effects add to the variance of each row's predictor, at these values of its parameters."""
    return np.asarray((term.matrix @ term.structure.covariance(values) * term.matrix).sum(axis=1))


def group_variances(model: Numbers, values: Floats, parts: Parts, predictor: str) -> Floats:
    """The variance between groups of one predictor, in each of the rows of `parts`."""
    places = [block.parameters for block in model.layout.blocks if block.predictor == predictor]
    each = (term_variances(term, values[own]) for term, own in zip(parts[predictor].random, places, strict=True))
    return sum(each, np.zeros(len(parts[predictor].offset)))


def normal_rule(sd: float) -> tuple[Floats, Floats]:
    """Nodes and weights of a standard normal, for a function of `sd` times it.

    Evenly spaced nodes follow a logistic curve that a large SD makes steep, where Gauss and Hermite's do not. They
    reach far enough for an exponential, whose product with the density peaks at `sd`.
    """
    if not sd > 0:
        return np.zeros(1), np.ones(1)
    step = 0.5 / min(max(sd, 1.0), 25.0)
    count = np.ceil((7 + min(sd, 8.0)) / step)
    nodes = step * np.arange(-count, count + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()
