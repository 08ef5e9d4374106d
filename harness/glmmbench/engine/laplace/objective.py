"""Minus the Laplace approximation to the log-likelihood, as a function of the engine's parameters."""

from copy import copy
from functools import cached_property
from typing import TypeAlias

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import unchecked
from glmmbench.compiled.lapack import blas_threads, threads_worth_waking
from glmmbench.compiled.threads import in_threads
from glmmbench.engine.laplace.border import Border, added_covariances, border_of
from glmmbench.engine.laplace.evaluation import Modes, evaluate_points, solve_in_place
from glmmbench.engine.laplace.smoothness import LEAST_SD, other_optima
from glmmbench.engine.laplace.solver import SOLVERS, Solver
from glmmbench.engine.laplace.thinned import thinned
from glmmbench.engine.laplace.ties import NO_TIES
from glmmbench.engine.laplace.whole_search import search_whole
from glmmbench.engine.laplace.work import work_for
from glmmbench.engine.obstacles import SolverName, is_separable
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.optimise.descent import VECTORS, Descent, Progress
from glmmbench.engine.optimise.newton import Point, approach
from glmmbench.engine.rows.derivatives import EEE, RowLikelihood
from glmmbench.engine.rows.shards import SHARD_ROWS
from glmmbench.engine.rows.table import ABSENT, COLUMN, NO_SPARSE_COLUMNS, SLOT, Prepared
from glmmbench.errors import InputError
from glmmbench.model.model import Model

_Sums: TypeAlias = tuple[float, Floats, Floats, Floats]
_Tilt: TypeAlias = tuple[Solver, Floats]

_SAMPLE = 8  # a warm start uses at most one shard in this many
# A log-concave family keeps every pivot at 1 or more. Zero inflation can flatten a mode, and as the pivot nears 0 the
# approximation spikes to infinity while the likelihood does nothing of the kind.
_LEAST_PIVOT = 0.05
_MOST_SLOT_PAIRS = 50_000_000  # over all the rows
_SMOOTH_SAMPLE, _MANY_GROUPS = 16, 400  # a smooth's optimum moves with the rows, so a larger sample is no nearer
_NOTHING = np.zeros((0, 0)), np.zeros(0)


class LaplaceObjective:
    value_error = 1e-7

    def __init__(self, model: Model, solver: SolverName | None = None, threads: int = 1, bordered: bool = True) -> None:
        """Unless they are `bordered`, smooths are the solver's work, as they always are the dense one's."""
        bordered = not model.layout.smooths or (bordered and solver != "dense")
        if solver is None or (bordered and not model.layout.groups):
            solver = "separable" if bordered and is_separable(model) else "sparse"
        self.solver_name = solver
        self.prepared = Prepared(model, threads, solver == "dense", bordered)
        self.table = table = self.prepared.table
        self._dependence = None
        if model.layout.has_ties:
            from glmmbench.engine.laplace.dependence import ROUNDING_PER_TIE, Dependence

            self._dependence = Dependence(model, self.prepared.numbers, threads)
            self.dependence_parameters = [k for k, each in enumerate(model.parameters) if each.role == "dependence"]
            self.value_error += ROUNDING_PER_TIE * self._dependence.ties.shape[1]
        self.border = border_of(self.prepared)
        inner = (
            table._replace(bounds=table.bounds - np.array([(0, 0), (0, table.bordered)], np.int64))
            if self.border
            else table
        )
        self.solver = SOLVERS[solver].build(inner, self._dependence.ties if self._dependence else NO_TIES)
        self.information_is_exact = not model.layout.blocks
        self.evaluations = 0
        self.measures_error = False
        """Whether a survey also gives `Modes.error_slopes`."""
        self._least_pivot = _LEAST_PIVOT
        needs_python = self._dependence or self.prepared.threads > 1 or (table.varying and model.family.guide)
        self.is_self_contained = not needs_python and model.nobs < _SAMPLE * 3 * SHARD_ROWS
        """Whether an evaluation is one compiled call, and `warm_start` has no sample to take."""
        threads_used = self.prepared.threads
        self._work = work_for(table, threads_used)
        self._use_shards(np.arange(len(table.bounds) - 1))
        # Only a single shard can have a dense part.
        self._blas_threads = (
            None if solver == "separable" or threads_used > 1 else threads_worth_waking(self.solver.lapack, threads)
        )
        if self.border and not self._blas_threads:
            self._blas_threads = threads_worth_waking(self.border.lapack, threads)

    @cached_property
    def _origin(self) -> Modes:
        count, effects = len(self.table.parameters), self.table.bounds.item(-1)
        return Modes(np.zeros(count), np.zeros(effects), np.zeros((count, effects)), *_NOTHING)

    @cached_property
    def without_border(self) -> "LaplaceObjective":
        """With a slot for every effect of a row, as the integrators need. The two share their points."""
        if not self.border:
            return self
        slots, rows = len(self.table.effects) + self.table.bordered, self.prepared.model.nobs
        if slots * slots * rows > _MOST_SLOT_PAIRS:
            raise InputError(f"Its smooths have too many columns for {rows:,} rows.")
        return LaplaceObjective(self.prepared.model, bordered=False)

    def answer_all(self, descent: Descent, near: Point | None, tolerance: float) -> tuple[Progress, Modes]:
        """A whole search, if `is_self_contained`. Its first point is evaluated as by `evaluate`."""
        errors = np.zeros(len(descent.answers) if self.measures_error else 0)
        problem = self.table, self.solver, self.border, self.shards[0], self._least_pivot, self._work[0]
        arguments = descent, problem, near.state if near else None, tolerance, len(self.prepared.numbers), errors
        if self._blas_threads:
            with blas_threads(self._blas_threads):
                progress, modes = search_whole(*arguments)
        else:
            progress, modes = search_whole(*arguments)
        self.evaluations += progress.evaluations
        if progress.is_surveyed and self.border:
            if not progress.has_moved:  # the border has since been to other points
                self._sum(modes.x[None], modes, modes._replace(values=modes.values.copy()), 1e-8, 0)
            self._add_border(self.border, modes.variances)
        if progress.is_surveyed and len(errors):
            modes = modes._replace(error_slopes=_slopes(errors, descent.vectors[VECTORS:]))
        return progress, modes

    def warm_start(self, x: Floats, coordinates: Coordinates) -> Point:
        """With many shards, the first steps are taken on a sample of them, unless that would miss a factor's levels."""
        shards = len(self.table.bounds) - 1
        if sample := self._sample():
            objective = LaplaceObjective(sample)
            own = Coordinates(objective.prepared)
            start = objective.evaluate(own.from_values(coordinates.to_values(x)[0]), None, 1e-2)
            found = coordinates.from_values(own.to_values(approach(objective, start, own.factor_columns, 0.3).x)[0])
            for term, _, place in sample.layout.blocks:
                if term.structure.name:  # a bend or a field that the sample is too small to show
                    found[place.start] = max(found[place.start], 5 * LEAST_SD)
            if np.abs(found - x).max() < 4 and np.isfinite((point := self.evaluate(found, None, 1e-2)).value):
                return point
        if shards >= _SAMPLE * 3 and not len(self.table.sparse.starts):
            self._use_shards(np.arange(0, shards, max(_SAMPLE, shards // 16)))
            sampled = approach(self, self.evaluate(x, None, 1e-2), coordinates.factor_columns, 0.3 * len(x))
            self._use_shards(np.arange(shards))
            point = self.evaluate(sampled.x, None, 1e-2)
            if np.isfinite(point.value) and np.abs(sampled.x - x).max() < 4:
                return point
        return self.evaluate(x, None, 1e-2)

    def _sample(self) -> Model | None:
        """Ties and smooths join all the rows in one shard, so their sample is a model of its own."""
        model = self.prepared.model
        if self._dependence:
            return thinned(model)
        if not self.border or model.nobs < _SAMPLE * 3 * SHARD_ROWS or len(self.table.sparse.starts):
            return None
        finest = max((block.term for block in model.layout.groups), key=lambda term: len(term.levels), default=None)
        units = finest.codes if finest and len(finest.levels) >= _MANY_GROUPS else np.arange(model.nobs)
        sample = model.subset(np.random.default_rng(0).integers(_SMOOTH_SAMPLE, size=model.nobs)[units] == 0)
        return sample if sample.parameters == model.parameters else None

    def _use_shards(self, shards: Integers) -> None:
        threads = len(self._work)
        if len(shards) < len(self.table.bounds) - 1:  # a small sample is done before a thread wakes
            threads = min(threads, max(1, len(shards) // _SAMPLE))
        self.shards = [shards]
        if threads > 1:  # by rows, since one large group makes a large shard
            sizes = np.diff(self.table.bounds[:, 0])[shards]
            middles = sizes.cumsum() - sizes / 2
            self.shards = np.split(shards, np.searchsorted(middles, sizes.sum() * np.arange(1, threads) / threads))

    def evaluate(self, x: Floats, near: Point | None, tolerance: float) -> Point:
        if near is not None:
            return self._point(x, near.state, tolerance)
        origin = Modes(x, *self._origin[1:])
        point, model, table = self._point(x, origin, tolerance), self.prepared.model, self.table
        if not (model.family.guide and model.layout.blocks):
            return point
        guide = model.family.guide("disp" in model.predictors)
        self.table = table._replace(likelihood=table.likelihood._replace(family=guide))
        guided, self.table = self._point(x, origin, 1e-2), table
        other = self._point(x, origin._replace(values=guided.state.values), tolerance)
        return other if guided.value < np.inf and other.value < point.value else point

    def _point(self, x: Floats, known: Modes, tolerance: float) -> Point:
        found = Modes(x, np.empty(len(known.values)), np.empty(known.slopes.shape), *_NOTHING)
        value, results, information, _ = self._sum(x[None], known, found, tolerance, len(x))
        return Point(x, value, results[0, :-1], information, found)

    def survey(self, points: Floats, near: Point) -> tuple[Floats, Point]:
        """The gradients at points very close to `near`, and the last of them as a Point, with its variances."""
        known = near.state
        variances = np.empty((len(self.prepared.numbers), len(known.values)))
        found = Modes(points[-1], np.empty(len(known.values)), known.slopes, variances, _NOTHING[1])
        value, results, _, errors = self._sum(points, known, found, 1e-8, 0)
        if self.border and value < np.inf:
            self._add_border(self.border, variances)
        if len(errors):
            found = found._replace(error_slopes=_slopes(errors, points))
        return results[:, :-1], Point(points[-1], value, results[-1, :-1], near.information, found)

    def other_smoothness(self, point: Point) -> dict[int, float]:
        model, x = self.prepared.model, point.x.copy()
        for _, _, place in model.layout.smooths:
            x[place] = np.copysign(np.maximum(np.abs(x[place]), LEAST_SD), x[place])
        point = self.evaluate(x, point, 1e-4)
        return other_optima(model, point, self.solve) if point.value < np.inf else {}

    def _add_border(self, border: Border, variances: Floats) -> None:
        numbers, first = self.prepared.numbers, 0
        variances[:, -len(border.sds) :] = border.S[:: len(border.sds) + 1]
        for term, _, _ in self.prepared.model.layout.blocks:
            for a in range(first, first + (0 if term.is_smooth else len(term.columns))):
                for b in range(first, a + 1):
                    variances[b, numbers[a]] += added_covariances(border, numbers[a], numbers[b])
            first += len(term.columns)

    def tilted(self, point: Point, solver: Solver, drift: Floats) -> Floats:
        """The gradient at `point` with another S, and with a further slope `drift` in the modes. NaN on failure."""
        found = point.state._replace(values=np.empty(len(drift)))
        value, results, _, _ = self._sum(point.x[None], point.state, found, 1e-8, 0, (solver, drift))
        return results[0, :-1] if value < np.inf else np.full(len(point.x), np.nan)

    def _sum(
        self, points: Floats, known: Modes, found: Modes, tolerance: float, order: int, tilt: _Tilt | None = None
    ) -> _Sums:
        if not self._dependence:
            return self._core(points, known, found, tolerance, order, tilt or (self.solver, self._origin.values))
        sums, ties, work = [], self.solver.ties, self._work[0]
        for is_regular, x in zip(self._dependence.visit(points, ties.values), points, strict=True):
            if not is_regular:
                return np.inf, np.zeros((len(points), len(x) + 1)), np.zeros((order, order)), _NOTHING[1]
            value, results, information, errors = self._core(
                x[None], known, found, tolerance, order, (self.solver, self._origin.values), len(points) > 1
            )
            if value < np.inf:
                S = self.solver.inverse.take(ties.places)
                if len(found.variances):
                    self._dependence.set_variances(S, found.variances)
                if self.border:
                    S += added_covariances(self.border, *ties.effects)
                value += self._dependence.add_gradient(found.values, work.t + work.step, S, results[0, :-1])
                if len(errors):
                    third, variance = work.out[EEE, : self.prepared.model.nobs], self.predictor_moments()[1]
                    errors += self.between_levels((third * variance * np.sqrt(np.abs(variance)))[None], within=True)
                if order:
                    self._dependence.add_information(x, found.values, self.solve, information, found.slopes)
            sums.append((value, results[0], errors))
        values, gradients, all_errors = zip(*sums, strict=True)
        results = np.array(gradients)
        is_finite = abs(sum(values) + results.sum() + information.sum()) < np.inf
        return value if is_finite else np.inf, results, information, np.concatenate(all_errors)

    def solve(self, vector: Floats) -> Floats:
        """The inverse of H at the last point times this, if there is only one shard."""
        solved = vector.copy()
        kind = type(self.solver).__name__, self.border is None
        unchecked(solve_in_place, kind, self.solver, self.border, solved)
        return solved

    def _core(
        self,
        points: Floats,
        known: Modes,
        found: Modes,
        tolerance: float,
        order: int,
        tilt: _Tilt,
        surveys: bool = False,
    ) -> _Sums:
        (solver, drift), kind = tilt, (type(self.solver).__name__, self.border is None)
        gauges = self.measures_error and (surveys or len(points) > 1)
        left_out = self._dependence.slots_in_mean if self._dependence else 0

        def run(thread: int) -> _Sums:
            results, information = np.zeros((len(points), points.shape[1] + 1)), np.zeros((order, order))
            inputs = self.shards[thread], points, known, found, tolerance, self._least_pivot, drift, self._work[thread]
            outputs = results, information, np.zeros(len(points) if gauges else 0)
            value = unchecked(evaluate_points, kind, self.table, solver, self.border, *inputs, *outputs, left_out)
            return value, *outputs

        self.evaluations += len(points)
        if self._blas_threads:
            with blas_threads(self._blas_threads):
                return run(0)
        sums, *others = in_threads(run, len(self.shards))
        for other in others:
            sums = sums[0] + other[0], sums[1] + other[1], sums[2] + other[2], sums[3] + other[3]
        return sums

    def on(self, solver: Solver) -> "LaplaceObjective":
        """With a solver that needs no BLAS. The two share their points and their buffers."""
        other = copy(self)
        other.solver, other._blas_threads = solver, None
        return other

    def of_random_parts(self, likelihood: RowLikelihood) -> "LaplaceObjective":
        """The objective of another likelihood, whose one predictor is V u alone."""
        other, parameters = copy(self), self.table.parameters.copy()
        parameters[parameters[:, SLOT] == ABSENT, COLUMN] = ABSENT
        offsets = (ABSENT,) * len(self.table.offsets)
        other.table = self.table._replace(
            likelihood=likelihood, parameters=parameters, offsets=offsets, sparse=NO_SPARSE_COLUMNS
        )
        other._work = work_for(other.table, 1)
        return other

    def predictor_moments(self) -> tuple[Floats, Floats]:
        """Each row's mean predictor and its variance at the last point, if there is only one shard."""
        rows, work = self.table.columns.shape[1], self._work[0]
        return work.eta[0, :rows], work.C[0, :rows]

    def between_levels(self, cumulants: Floats, within: bool = False) -> float:
        """`Dependence.between_levels` at the last point."""
        assert self._dependence
        work, rows = self._work[0], cumulants.shape[1]
        reach = work.VS[:, 0, :rows] / np.sqrt(work.C[0, :rows] + 1e-300)
        return self._dependence.between_levels(
            cumulants, self.table.effects, reach, self.solver.inverse[self.solver.ties.places], within
        )

    def accept_flat_modes(self) -> None:
        """For a caller that wants the modes and not the value, which a flat mode spoils."""
        self._least_pivot = 1e-3


def _slopes(errors: Floats, points: Floats) -> Floats:
    """From a survey, whose steps are at right angles and of one length. Empty unless all are finite."""
    if not np.isfinite(errors).all():
        return _NOTHING[1]
    steps = points[:-1] - points[-1]
    return np.asarray((errors[:-1] - errors[-1]).dot(steps) / steps[0].dot(steps[0]))
