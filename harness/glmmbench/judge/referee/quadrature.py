"""The exact log-likelihood of a model with at most one grouping factor, beside any observation-level effect."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.judge.referee.coordinates import Coordinates, factor_entries
from glmmbench.judge.referee.expansion import Expansion
from glmmbench.judge.referee.groups import Bundle, Groups
from glmmbench.judge.referee.nodes import LADDER, Peaks, find_peaks
from glmmbench.judge.referee.rows import CHANNEL, OBSERVATION, Observations, RowDensity
from glmmbench.model.model import Model
from glmmbench.model.parts import Block

_BATCH_ROWS = 1 << 14
MOST_DIMENSIONS = 4
_MOST_NODES = 70_000
# Densities in one pass at a typical rule. More would keep a run waiting for minutes.
_MOST_WORK = 1.5e8
# Laplace is exact for a Gaussian response, so quadrature is worth no more than a moment.
_MOST_LINEAR_WORK = 3e6


def observation_effect(model: Model) -> Block | None:
    """The count part's random intercept with one level for each row."""
    for block in model.layout.blocks:
        term = block.term
        if block.predictor == "cond" and term.is_by_row and (term.matrix == 1).all():
            return block
    return None


def grouping_factors(model: Model) -> list[list[Block]]:
    """The blocks that group the rows alike, without any observation-level effect."""
    observation = observation_effect(model)
    factors: dict[bytes, list[Block]] = {}
    for block in model.layout.blocks:
        if block is not observation:
            factors.setdefault(block.term.codes.tobytes(), []).append(block)
    return list(factors.values())


def dimensions_of(factor: list[Block]) -> int:
    return sum(len(block.term.columns) for block in factor)


def can_integrate_rows(model: Model) -> bool:
    """An observation-level effect is integrated before zeros are mixed in, which a weight on the mixture forbids."""
    return not (model.zi and model.multipliers is not None and observation_effect(model))


def can_integrate(model: Model) -> bool:
    observation, factors = observation_effect(model), grouping_factors(model)
    dimensions = sum(map(dimensions_of, factors))
    most_work = _MOST_LINEAR_WORK if model.family.is_linear and factors else _MOST_WORK
    return (
        len(factors) <= 1
        and can_integrate_rows(model)
        and dimensions <= MOST_DIMENSIONS
        and model.nobs * 12**dimensions * (60 if observation else 1) <= most_work
    )


class Quadrature:
    """Each group's number of nodes is raised until its integral stops changing.

    With several grouping factors it integrates `factor`, and leaves out the others.
    """

    def __init__(
        self,
        coordinates: Coordinates,
        factor: list[Block] | None = None,
        batch_rows: int = _BATCH_ROWS,
        tolerance: float = 2e-7,
    ) -> None:
        self._coordinates, self._model = coordinates, coordinates.model
        model = self._model
        self.constant = model.log_constant()
        self._observation = observation_effect(model)
        self._blocks = factor or [block for block in model.layout.blocks if block is not self._observation]
        self._effect_designs = [coordinates.effect_design(block) for block in self._blocks]
        self._drives = tuple(CHANNEL[block.predictor] for block in self._blocks for _ in block.term.columns)
        self._bundles = list(self._make_bundles())

        codes = self._blocks[0].term.codes if self._blocks else np.arange(model.nobs) // batch_rows
        sizes = np.bincount(codes)
        firsts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // batch_rows)) + 1
        rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[firsts - 1])
        self._batches = list(zip(rows, np.split(sizes, firsts), strict=True))
        self._ladder = [count for count in LADDER if count ** len(self._drives) <= _MOST_NODES]
        self._tolerance = max(1e-5 / len(sizes), tolerance)
        self.nodes = 0
        """The most nodes per dimension that an integral needed, at the last point that was expanded."""
        self.doubt = 0.0
        """How much the last nodes still changed the integrals that never settled, at that point."""

    def value(self, point: Floats) -> float:
        return self.constant + sum(float(logs.sum()) for _, _, _, logs, _ in self._settle(point))

    def expand(self, point: Floats, guide: Floats | None, in_part: bool = False) -> Expansion:
        size = len(point)
        value, gradient, hessian = self.constant, np.zeros(size), np.zeros((size, size))
        self.nodes, self.doubt = 0, 0.0
        for groups, peaks, count, logs, doubt in self._settle(point):
            own_gradient, own_hessian = groups.derivatives(peaks, count, logs, self._bundles, size)
            value, gradient, hessian = value + float(logs.sum()), gradient + own_gradient, hessian + own_hessian
            self.nodes = max(self.nodes, count if self._blocks else 0, groups.density.nodes if self._observation else 0)
            self.doubt += doubt

        scale = np.ones(size)  # from each bundle's channel to its coordinate
        if self._observation:
            scale[self._observation.parameters] = self._coordinates.unit
        if (index := self._model.layout.dispersion) is not None:
            _, scale[index], bend = self._coordinates.dispersion(point)
            hessian[index, index] += gradient[index] * bend / scale[index] ** 2
        return Expansion(point, value, gradient * scale, -hessian * np.outer(scale, scale), np.zeros(size, bool))

    def _settle(self, point: Floats) -> Iterator[tuple[Groups, Peaks, int, Floats, float]]:
        """Groups that settled at the same rule, with its nodes per dimension, their log integrals and any doubt."""
        for groups, peaks in map(self.find_peaks, self.groups(point)):
            if self._blocks:
                yield from self.raise_nodes(groups, peaks)
            else:
                yield groups, peaks, 1, groups.log_integrals(peaks, 1), 0.0

    def laplace_error(self, point: Floats) -> float:
        """Roughly how far one node for each group would leave the value, were no two groups' errors to cancel."""
        count = 12 if len(self._drives) == 1 else 4
        return sum(
            float(np.abs(groups.log_integrals(peaks, count) - groups.log_integrals(peaks, 1)).sum())
            for groups, peaks in map(self.find_peaks, self.groups(point))
        )

    def find_peaks(self, groups: Groups) -> tuple[Groups, Peaks]:
        """The groups, with enough nodes for any observation-level effect, and their peaks."""
        modes = np.zeros((len(groups.sizes), len(self._drives)))
        if self._blocks:
            step = groups.density.longest_step(float(np.abs(groups.loadings).mean(axis=1).max()))
            peaks = find_peaks(groups.probe, modes, step)
        else:
            peaks = Peaks(modes, np.zeros((*modes.shape, 0)), np.zeros(len(modes)))
        if self._observation:
            sample = slice(None, None, max(1, len(groups.rows) // 1000))
            groups = replace(groups, density=groups.density.settled(groups.at(peaks.modes).take(sample)))
        return groups, peaks

    def raise_nodes(self, groups: Groups, peaks: Peaks) -> Iterator[tuple[Groups, Peaks, int, Floats, float]]:
        # A group of zeros alone may be all structural or all chance: a second mode, which few nodes would not reach.
        two_modes = (groups.by_group(groups.fixed.y) == 0) & (self._model.zi is not None)
        previous = groups.log_integrals(peaks, self._ladder[0])
        for count in self._ladder[1:]:
            logs = groups.log_integrals(peaks, count)
            change = np.abs(logs - previous)
            moving = change > self._tolerance + 1e-13 * np.abs(logs)
            if count == self._ladder[-1]:
                yield groups, peaks, count, logs, float(change[moving].sum())
                return
            moving |= two_modes & (count ** len(self._drives) < 60 ** min(len(self._drives), 1.7))
            if not moving.all():
                yield groups.take(~moving), peaks.take(~moving), count, logs[~moving], 0.0
            if not moving.any():
                return
            groups, peaks, previous, two_modes = (
                groups.take(moving),
                peaks.take(moving),
                logs[moving],
                two_modes[moving],
            )

    def groups(self, point: Floats) -> Iterator[Groups]:
        model, coordinates = self._model, self._coordinates
        predictors = {CHANNEL[name]: value for name, value in coordinates.predictors(point).items()}
        fixed = Observations(model.y, model.sizes, model.multipliers, predictors)
        loadings = np.concatenate(
            [np.empty((0, model.nobs))]
            + [
                coordinates.factor(block, point).T @ design.T
                for block, design in zip(self._blocks, self._effect_designs, strict=True)
            ]
        )
        sd = float(point[self._observation.parameters][0]) * coordinates.unit if self._observation else None
        density = RowDensity(model.family, coordinates.unit, sd)
        for rows, sizes in self._batches:
            yield Groups(rows, sizes, fixed.take(rows), loadings.take(rows, axis=1), self._drives, density)

    def _make_bundles(self) -> Iterator[Bundle]:
        for name, (place, design) in self._coordinates.designs.items():
            yield Bundle(list(range(place.start, place.stop)), CHANNEL[name], np.asfortranarray(design))
        dimension = 0
        for block, design in zip(self._blocks, self._effect_designs, strict=True):
            rows, columns = np.array(factor_entries(block))
            for column in range(design.shape[1]):
                own = np.flatnonzero(columns == column)
                matrix = np.asfortranarray(design[:, rows[own]])
                yield Bundle((block.parameters.start + own).tolist(), self._drives[dimension], matrix, dimension)
                dimension += 1
        for name, index in self._model.layout.constants.items():
            yield Bundle([index], CHANNEL[name], None)
        if self._observation:
            yield Bundle([self._observation.parameters.start], OBSERVATION, None)
