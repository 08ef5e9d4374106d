"""Gauss-Hermite product rules, and the ladder of their sizes."""

from functools import cache

import numpy as np
from scipy.special import roots_hermitenorm

from glmmbench.arrays import Floats
from glmmbench.engine.obstacles import MOST_NODES

# Even, since a node at the mode would carry a flat mode's false spike along.
_LADDER = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 360, 720, 1440, 2880)
# In widths of the mode. A binary group with a large SD has a sharp edge, which takes close nodes, and a tail that ends
# well before this.
_FARTHEST = 30.0


def ladder(dimensions: int) -> list[int]:
    return [count for count in _LADDER if count**dimensions <= MOST_NODES]


@cache
def product_rule(count: int, dimensions: int) -> tuple[Floats, Floats]:
    """The nodes by dimensions, and the log of each weight over the standard normal kernel."""
    nodes, weights = roots_hermitenorm(count)
    near = np.abs(nodes) < _FARTHEST
    nodes, weights = nodes[near], weights[near] / weights.sum()
    grid = np.indices((len(nodes),) * dimensions).reshape(dimensions, -1).T
    return nodes[grid], (np.log(weights) + nodes**2 / 2)[grid].sum(axis=1)
