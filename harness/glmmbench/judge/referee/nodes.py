"""Adaptive Gauss-Hermite rules for many integrals at once, each of exp(l(z)) against a standard normal z."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import roots_hermitenorm

from glmmbench.arrays import Floats

Probe: TypeAlias = Callable[[Floats], tuple[Floats, Floats, Floats]]
"""z, integrals by dimensions -> l, its gradient and its Hessian, for each integral."""

LADDER = (3, 5, 8, 12, 18, 27, 40, 60, 90, 135, 200, 300, 450)
"""The numbers of nodes per dimension that are tried in turn."""

# A mixture can be flat or convex at a point; the normal that multiplies it still bounds its width.
_LEAST_CURVATURE = 0.25
_MOST_HERMITE_NODES = 60


class Peaks(NamedTuple):
    """Where each integrand peaks, and the matrix that turns standard nodes into nodes of its width."""

    modes: Floats
    spreads: Floats
    log_volumes: Floats

    def take(self, chosen: np.ndarray) -> "Peaks":
        return Peaks(*(array[chosen] for array in self))

    def place(self, nodes: Floats, log_weights: Floats) -> tuple[Floats, Floats]:
        """z, nodes by integrals by dimensions, and the log of the weight that exp(l(z)) gets."""
        z = np.repeat(self.modes[None], len(nodes), axis=0)
        for axis in range(nodes.shape[1]):
            z += nodes[:, None, axis, None] * self.spreads[:, :, axis]
        return z, log_weights[:, None] + self.log_volumes - 0.5 * np.einsum("kgd,kgd->kg", z, z)


@cache
def rule(count: int, dimensions: int) -> tuple[Floats, Floats]:
    """A product rule's nodes, and their log weights divided by the normal kernel."""
    if dimensions == 1 and count > _MOST_HERMITE_NODES:
        # Binary rows under a large SD cut the normal off at a cliff, which no polynomial follows. The trapezoid rule
        # does, and on a sinh scale it also reaches a tail that is 60 times as wide as the peak.
        steps, spacing = np.linspace(-4.1, 4.1, count, retstep=True)
        return 2 * np.sinh(steps)[:, None], np.log(2 * np.cosh(steps) * spacing / np.sqrt(2 * np.pi))
    nodes, weights = roots_hermitenorm(count)
    grid = np.array(list(product(range(count), repeat=dimensions)), dtype=int).reshape(count**dimensions, dimensions)
    return nodes[grid], (np.log(weights / weights.sum()) + nodes**2 / 2)[grid].sum(axis=1)


def find_peaks(probe: Probe, start: Floats, longest_step: Floats | float) -> Peaks:
    """Newton's method on each log integrand, halving any step that goes down."""

    def with_normal(z: Floats) -> tuple[Floats, Floats, Floats]:
        value, gradient, hessian = probe(z)
        return value - 0.5 * np.einsum("gd,gd->g", z, z), gradient - z, np.eye(z.shape[1]) - hessian

    z, fraction = start.copy(), np.ones(len(start))
    state = with_normal(z)
    for _ in range(200):
        value, gradient, curvature = state
        spreads, log_volumes = _spreads(curvature)
        slope = np.einsum("gde,gd->ge", spreads, gradient)
        step = np.einsum("gde,ge->gd", spreads, slope)
        # The nodes need only be near the peak: within a hundredth of its width.
        if not (np.abs(slope) * fraction[:, None] > 0.01).any():
            break
        length = np.sqrt(np.einsum("gd,gd->g", step, step))
        trial = z + step * (fraction / np.maximum(length / longest_step, 1.0))[:, None]
        tried = with_normal(trial)
        rose = tried[0] >= value - 1e-10 * np.abs(value)
        for kept, new in zip((z, *state), (trial, *tried), strict=True):
            kept[rose] = new[rose]
        fraction = np.where(rose, 1.0, fraction / 2)
    return Peaks(z, spreads, log_volumes)


def log_sum(terms: Floats) -> Floats:
    """log sum exp down the first axis. A term that overflowed to NaN is far in a tail, and counts as nothing."""
    terms[np.isnan(terms)] = -np.inf
    top = terms.max(axis=0)
    return top + np.log(np.exp(terms - top).sum(axis=0))


def _spreads(curvature: Floats) -> tuple[Floats, Floats]:
    if curvature.shape[1] == 1:
        sizes, axes = curvature[:, 0], np.ones_like(curvature)
    else:
        sizes, axes = np.linalg.eigh(np.nan_to_num(curvature))
    widths = np.maximum(np.abs(sizes), _LEAST_CURVATURE) ** -0.5
    return axes * widths[:, None, :], np.log(widths).sum(axis=1)
