"""Means over the distribution of the random effects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.model.distribution import Distribution
from glmmbench.model.parts import Numbers, Parts, RandomTerm


class Average(NamedTuple):
    mean: Floats
    slopes: dict[str, Any]
    """In each predictor."""
    spreads: dict[str, Any]
    """The slope in each predictor's variance between groups."""

    @classmethod
    def of(
        cls,
        quantity: Callable[[Distribution], tuple[Floats, dict[str, Any]]],
        rows: Distribution,
        predictor: str,
        variances: Floats,
    ) -> Average:
        """Of a quantity, which comes with its slopes, when one predictor has these variances about its value."""
        sds, slopes = np.sqrt(variances), dict[str, Any]()
        mean, by_sd = np.zeros((2, len(sds)))
        for node, weight in zip(*_normal_rule(sds.max()), strict=True):
            value, own = quantity(rows.moved(**{predictor: node * sds}))
            mean += weight * value
            by_sd += weight * node * own[predictor]
            slopes = {name: slopes.get(name, 0.0) + weight * slope for name, slope in own.items()}
        return cls(mean, slopes, {predictor: np.divide(by_sd, 2 * sds, out=np.zeros(len(sds)), where=sds > 0)})

    def less_the_share(self, other: Average) -> Average:
        """This times 1 less the other, where the two have independent effects."""

        def product_rule(own: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
            names = dict.fromkeys([*own, *others])
            return {name: own.get(name, 0.0) * (1 - other.mean) - self.mean * others.get(name, 0.0) for name in names}

        slopes, spreads = product_rule(self.slopes, other.slopes), product_rule(self.spreads, other.spreads)
        return Average(self.mean * (1 - other.mean), slopes, spreads)

    def gradient(self, model: Numbers, values: Floats, parts: Parts) -> Floats:
        """Rows by parameters, by way of the variances alone. Those are quadratic, so differences are exact."""
        gradient = np.zeros((len(self.mean), len(values)))
        for block in (block for block in model.layout.blocks if block.predictor in self.spreads):
            for index in range(len(values))[block.parameters]:
                step = 1e-4 * (abs(values[index]) or 1.0) * (np.arange(len(values)) == index)
                up, down = (group_variances(model, at, parts, block.predictor) for at in (values + step, values - step))
                gradient[:, index] = self.spreads[block.predictor] * (up - down) / (2 * step[index])
        return gradient


def term_variances(term: RandomTerm, values: Floats) -> Floats:
    """What a term's effects add to the variance of each row's predictor, at these values of its parameters."""
    variances = np.asarray((term.matrix @ term.structure.covariance(values) * term.matrix).sum(axis=1))
    own = term.structure.variances
    return variances if own is None else variances * np.append(own, own.mean())[term.codes]


def group_variances(model: Numbers, values: Floats, parts: Parts, predictor: str) -> Floats:
    """The variance between groups of one predictor, in each of the rows of `parts`."""
    places = [block.parameters for block in model.layout.blocks if block.predictor == predictor]
    each = (term_variances(term, values[own]) for term, own in zip(parts[predictor].random, places, strict=True))
    return sum(each, np.zeros(len(parts[predictor].offset)))


def _normal_rule(sd: float) -> tuple[Floats, Floats]:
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
