"""Minus the Laplace approximation to the log-likelihood, as a function of the engine's parameters."""

from typing import NamedTuple

import numpy as np

from glmmbench.engine.coordinates import Coordinates
from glmmbench.engine.laplace.gradient import add_gradient
from glmmbench.engine.laplace.information import add_information, finish_information
from glmmbench.engine.laplace.modes import DRIFT, FIXED, LOADED, PULLS, STEP, Work, find_modes
from glmmbench.engine.laplace.solver import SOLVERS, Solver
from glmmbench.engine.linear import part_count, span_of, spread_parameters
from glmmbench.engine.newton import Point, approach
from glmmbench.engine.rows import INFLATED_LINES, PLAIN_LINES
from glmmbench.engine.structure import SolverName, has_one_factor
from glmmbench.engine.table import ABSENT, SLOT, Prepared, Table
from glmmbench.engine.threads import in_lanes
from glmmbench.engine.vectors import Integers, add_scaled, set_scaled
from glmmbench.jit import kernel
from glmmbench.model.model import Model
from glmmbench.model.parts import Floats

_SAMPLE = 8  # a warm start uses at most one shard in this many
# A log-concave family keeps every pivot at 1 or more. Zero inflation can flatten a mode, and as the pivot nears 0 the
# approximation spikes to infinity while the likelihood does nothing of the kind.
_LEAST_PIVOT = 0.05
_NOTHING = np.zeros((0, 0))
_FARTHEST_GUESS = 2.0  # the modes are extrapolated no further than this, in the linear predictor


class Modes(NamedTuple):
    """The standardised effects' modes at `x`. The search at a nearby point starts from their linear extrapolation."""

    x: Floats
    values: Floats
    slopes: Floats
    variances: Floats
    """If asked for: at [b, effect in slot a], the conditional covariance with the same row's effect in slot b."""


@kernel
def _evaluate(
    table: Table,
    solver: Solver,
    shards: Integers,
    points: Floats,
    near: Modes,
    found: Modes,
    tolerance: float,
    work: Work,
    results: Floats,
    information: Floats,
) -> None:
    """Add each point's gradient, and then its value, to its line of `results`. `found` gets the last point's modes."""
    fixed = work.lines[FIXED : FIXED + part_count(work.out)]
    for shard in shards:
        span = span_of(table, shard)
        own, known = found.values[span[2] : span[3]], near.values[span[2] : span[3]]
        for point in range(len(points)):
            x, reach = points[point], 0.5
            set_scaled(own, known, 0.0)
            for j in range(len(x)):
                add_scaled(own, near.slopes[j, span[2] :], x[j] - near.x[j])
                if table.parameters[j, SLOT] != ABSENT:
                    reach = max(reach, abs(x[j]))
            for j in range(len(own)):
                own[j] = known[j] + max(-_FARTHEST_GUESS / reach, min(_FARTHEST_GUESS / reach, own[j]))
            spread_parameters(table, span, x, fixed, work.lines[LOADED:])
            results[point, -1] += find_modes(table, solver, span, x, found.values, reach, tolerance, work)
            if not results[point, -1] < np.inf:
                continue
            variances = found.variances if point == len(points) - 1 else found.variances[:0]
            results[point, -1] += add_gradient(table, solver, span, found.values, work, results[point, :-1], variances)
            if len(information):
                add_information(table, solver, span, found.values, work, information, found.slopes)
            add_scaled(own, work.vectors[STEP, span[2] :], 1.0)
    finish_information(table, information)


class LaplaceObjective:
    def __init__(
        self, model: Model, solver: SolverName | None = None, threads: int = 1, weights: Floats | None = None
    ) -> None:
        if solver is None or not model.layout.blocks:
            solver = "separable" if has_one_factor(model) else "sparse"
        self.solver_name = solver
        self.prepared = Prepared(model, threads, whole=solver == "dense", weights=weights)
        self.table = table = self.prepared.table
        self.solver = SOLVERS[solver].build(table, 1 if model.zi is None else 2)
        self.information_is_exact = not model.layout.blocks
        self.evaluations = 0
        count, slots, effects = len(table.parameters), len(table.effects), table.bounds[-1, 1]
        shards, lanes = len(table.bounds) - 1, self.prepared.lanes
        longest = model.nobs if shards == 1 else np.diff(table.bounds[:, 0]).max()
        width = (longest | 15) + 9  # a whole number of cache lines, but never of pages
        kinds = PLAIN_LINES if model.zi is None else INFLATED_LINES
        lines = LOADED + slots + max(2 * slots, count - model.layout.zi.stop)
        vectors = np.empty((PULLS + count, effects))
        vectors[DRIFT] = 0.0
        self.work = [
            Work(np.zeros((kinds, width)), np.empty((lines, width)), vectors, _LEAST_PIVOT) for _ in range(lanes)
        ]
        self._origin = Modes(np.zeros(count), np.zeros(effects), np.zeros((count, effects)), _NOTHING)
        self._use_shards(np.arange(shards))

    def warm_start(self, x: Floats, coordinates: Coordinates) -> Point:
        """With many shards, the first steps are taken on a sample of them."""
        shards = len(self.table.bounds) - 1
        if shards >= _SAMPLE * 3:
            self._use_shards(np.arange(0, shards, max(_SAMPLE, shards // 16)))
            sampled = approach(self, self.evaluate(x, None, 1e-2), coordinates.factor_columns, 0.3 * len(x))
            self._use_shards(np.arange(shards))
            point = self.evaluate(sampled.x, None, 1e-2)
            if np.isfinite(point.value) and np.abs(sampled.x - x).max() < 4:
                return point
        return self.evaluate(x, None, 1e-2)

    def _use_shards(self, shards: Integers) -> None:
        lanes = len(self.work)
        self.shards = [shards[len(shards) * lane // lanes : len(shards) * (lane + 1) // lanes] for lane in range(lanes)]

    def evaluate(self, x: Floats, near: Point | None, tolerance: float) -> Point:
        known = self._origin._replace(x=x) if near is None else near.state
        found = Modes(x, np.empty(len(known.values)), np.empty(known.slopes.shape), _NOTHING)
        results, information = self._sum(x[None], known, found, tolerance, len(x))
        return Point(x, results[0, -1], results[0, :-1], information, found)

    def survey(self, points: Floats, near: Point) -> tuple[Floats, Point]:
        """The gradients at points very close to `near`, and the last of them as a Point, with its variances."""
        known = near.state
        variances = np.empty((len(self.table.effects), len(known.values)))
        found = Modes(points[-1], np.empty(len(known.values)), known.slopes, variances)
        results, _ = self._sum(points, known, found, 1e-8, 0)
        if not results[:, -1].max() < np.inf:
            results[:] = np.nan
        return results[:, :-1], Point(points[-1], results[-1, -1], results[-1, :-1], near.information, found)

    def _sum(self, points: Floats, known: Modes, found: Modes, tolerance: float, order: int) -> tuple[Floats, Floats]:
        def run(lane: int) -> tuple[Floats, Floats]:
            sums = np.zeros((len(points), points.shape[1] + 1)), np.zeros((order, order))
            shards, work = self.shards[lane], self.work[lane]
            _evaluate(self.table, self.solver, shards, points, known, found, tolerance, work, *sums)
            return sums

        self.evaluations += len(points)
        (results, information), *others = in_lanes(run, len(self.work))
        for other_results, other_information in others:
            results += other_results
            information += other_information
        return results, information
