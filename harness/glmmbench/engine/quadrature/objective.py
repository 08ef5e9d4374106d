"""Minus the log-likelihood by adaptive quadrature, with its exact gradient at any number of nodes.

A group's nodes are u = û + C z, where C C' is the inverse of H. They move with the parameters, through û and through H.
With s the score at a node and E the mean over the nodes, the first adds the slope -E s in û. The second adds
tr(C M C' dH) / 2, where M is the symmetric matrix with the lower triangle of I + C' E(s z'). One node has M = I,
which is Laplace, so Laplace's own gradient does that work once it is given E s and C M C'.
"""

import math
from functools import cache

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.threads import in_threads
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.optimise.newton import Point
from glmmbench.engine.quadrature.nodes import Placement, Rule, add_nodes, node_work
from glmmbench.engine.quadrature.rules import product_rule

_TIGHT = 1e-9


@cache
def _rule(count: int, dimensions: int) -> Rule:
    nodes, log_weights = product_rule(count, dimensions)
    return Rule(np.ascontiguousarray(np.pad(nodes, ((1, 1), (0, 0)))), np.pad(log_weights, 1))


class QuadratureObjective:
    information_is_exact = False
    value_error = 1e-7

    def __init__(self, laplace: LaplaceObjective, nodes: int) -> None:
        """The solver of `laplace` must be the separable one."""
        self.laplace, self.prepared, self.nodes = laplace, laplace.prepared, nodes
        self.dimensions = len(laplace.table.effects)
        laplace.accept_flat_modes()
        self._numbers = np.array(self.prepared.numbers, dtype=np.intp).T
        self._work = [node_work(laplace.table) for _ in laplace.shards]
        self.evaluations = 0
        self.nodes_left = math.inf
        """How many more nodes may be visited. After that every point is rejected, which ends a search."""

    def warm_start(self, x: Floats, coordinates: Coordinates) -> Point:
        return self.evaluate(x, None, _TIGHT)

    def evaluate(self, x: Floats, near: Point | None, tolerance: float) -> Point:
        self.evaluations += 1
        laplace, numbers, slots = self.laplace, self._numbers, self._numbers.shape[1]
        point = laplace.evaluate(x, near, _TIGHT)
        self.nodes_left -= self.nodes**slots
        if self.nodes_left < 0 or not np.isfinite(point.value):
            return point._replace(value=np.inf)
        solver = laplace.solver
        variances = -solver.blocks
        by_group = variances.T[numbers]
        roots = np.sqrt(by_group) if slots == 1 else np.linalg.cholesky(by_group)
        spreads, moments = np.empty(variances.shape), np.zeros((slots + 1, numbers.size))
        spreads.T[numbers] = roots
        placement, rule = Placement(point.state.values, spreads, moments), _rule(self.nodes, slots)
        added = np.zeros((len(self._work), len(x) + 1))
        in_threads(
            lambda k: add_nodes(laplace.table, laplace.shards[k], x, rule, placement, self._work[k], added[k]),
            len(added),
        )
        if not np.isfinite(added.sum()):
            return point._replace(value=np.inf)
        tilt = np.tril(roots.mT @ moments[:-1].T[numbers])
        traced = np.empty(variances.shape)
        traced.T[numbers] = -roots @ (np.eye(slots) + tilt + np.tril(tilt, -1).mT) @ roots.mT
        total = added.sum(axis=0)
        gradient = laplace.tilted(point, solver._replace(traced=traced), -moments[-1]) + total[:-1]
        value = point.value + total[-1] if np.isfinite(gradient.sum()) else np.inf
        return Point(x, value, gradient, point.information, point.state._replace(variances=variances))

    def survey(self, points: Floats, near: Point) -> tuple[Floats, Point]:
        found = [self.evaluate(x, near, _TIGHT) for x in points]
        centre = found[-1] if max(point.value for point in found) < np.inf else found[-1]._replace(value=np.inf)
        return np.array([point.gradient for point in found]), centre
