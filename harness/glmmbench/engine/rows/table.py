"""A model's numbers as the likelihood engines read them: rows in shard order, and columns made orthonormal.

On orthonormal columns a unit step in any direction moves the linear predictor by about 1, so one set of starting
values, step limits and tolerances serves a raw year or an area in square metres as well as a standardised column.

Each row has one effect in each slot. A slot is one column of a random term, or one load of a term that is spread.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.jit import kernel, unchecked
from glmmbench.compiled.threads import in_threads
from glmmbench.engine.rows.columns import COPY, ONES, ROOM, STAGES, SUM, UNMIX, condition
from glmmbench.engine.rows.derivatives import CHANNELS, COND, DISPERSION, RowLikelihood, row_likelihood
from glmmbench.engine.rows.response import standardise, totals_of, unit_of
from glmmbench.engine.rows.shards import arranged, split
from glmmbench.formula.columns import INTERCEPT, Columns
from glmmbench.model.model import Model

ABSENT = -1  # in place of a column of the table
COLUMN, CHANNEL, SLOT, COUNT = range(4)  # what `Table.parameters` holds of each
FACTOR, OWNER = 0, 2  # with CHANNEL, what `Table.slots` holds

_THREAD_CELLS = 60_000  # less work than this does not pay for waking a thread
_UNFOLDED_RIDGE = 1e-6  # penalised columns may repeat others
_NO_TILES, _NO_SLOTS = np.zeros(0, np.int64), np.zeros((0, 3), np.int64)
_AS_THEY_ARE = np.zeros(0, np.int64)  # for the rows' positions


class SparseColumns(NamedTuple):
    """A large factor's, row by row. They have no column in the table."""

    starts: Integers
    parameters: Indices
    values: Floats


NO_SPARSE_COLUMNS = SparseColumns(np.zeros(0, np.int64), np.zeros(0, np.uint32), np.zeros(0))


class Table(NamedTuple):
    likelihood: RowLikelihood
    columns: Floats
    """Columns by rows: ones, and whatever else the fields below point at."""
    offsets: tuple[int, ...]
    """The column of each channel's."""
    parameters: Integers
    """For each: its column and its channel and, for an entry Lambda[r, s] of a covariance factor, slot s.

    Then how many columns and slots in a row it acts on: several for a spread term's SD, and none in a border.
    """
    leading: Integers
    """The columns of the first coefficients, whose products are taken in tiles."""
    effects: Indices
    """Slots by rows."""
    slots: Integers
    """For each: the first slot with the same grouping factor, its channel, and its place in `Prepared.numbers`."""
    bounds: Integers
    """For each shard, and one past the last: its first row and its first effect."""
    sparse: SparseColumns
    varying: int
    """How many channels, from the first, random effects may reach."""
    bordered: int
    """How many effects, at the end, have no slot: see `laplace/border.py`."""


class Prepared:
    """The table, with what is needed to get back to the user's scale. With `bordered`, smooths get no slots."""

    def __init__(self, model: Model, threads: int = 1, whole: bool = False, bordered: bool = False) -> None:
        self.model, layout, rows, count = model, model.layout, len(model.y), len(model.parameters)
        self.positions, bounds, self.numbers = split(model, whole or layout.is_dependent)
        self.threads = 1 if len(bounds) == 2 else min(threads, len(bounds) - 1, self._threads_repaid())
        self.totals = totals_of(model)
        self.to_user = np.zeros((count, count))
        """In blocks: from a predictor's coefficients here to the user's, and the same for a term's effects."""
        self.centre: Sequence[float] = ()
        """What the first coefficients lose."""
        self.spread = self.unit = 1.0
        """The size of a unit of a linear model's response, and of the mean's predictor."""
        likelihood, family = row_likelihood(model, self.positions), model.family
        if family.chosen_link and not family.chosen_link.gives_logit:
            self.unit = unit_of(family.chosen_link, self.totals)
            likelihood = likelihood._replace(unit=self.unit)
        elif family.is_linear:  # only then has the response's unit a part in the parameters
            self.centre, self.spread = standardise(model, likelihood.y, self.positions)
            self.unit = self.spread

        room, is_sparse = 1, False
        for part in model.predictors.values():
            room, is_sparse = room + part.fixed.dense.shape[1] + 1, is_sparse or part.fixed.sparse is not None
            for term in part.random:
                room += term.matrix.shape[1]
        self._table, self._width = np.empty((room, rows)), 1
        parameters, offsets = [ABSENT, COND, ABSENT, 0] * count, [ABSENT] * len(CHANNELS)
        for name, part in model.predictors.items():
            channel, start = CHANNELS.index(name), layout.fixed[name].start
            unit, ridge = self.unit if channel == COND else 1.0, _UNFOLDED_RIDGE if part.is_unfolded else 0.0
            if part.fixed.sparse is None:
                columns = self._add_set(part.fixed.names, part.fixed.dense, self.to_user, start, unit, ridge)
            else:
                columns = self._add_beside_sparse(part.fixed, start, unit, ridge)
            for index, column in enumerate(columns, start):
                parameters[4 * index : 4 * index + 4] = column, channel, ABSENT, 1
            if channel == COND:
                leading = columns[: columns.index(ABSENT)] if ABSENT in columns else columns
                if "offset" in model.features and not family.is_linear:  # whose response has lost it
                    offsets[COND] = self._add_column(part.offset if unit == 1 else part.offset / unit)
            elif channel == DISPERSION or "zi:offset" in model.features:
                offsets[channel] = self._add_column(part.offset - math.log(self.spread))
        slots, effects, varying = _NO_SLOTS, np.empty((0, rows), np.uint32), 0
        if layout.blocks:
            slots, effects, varying = self._add_terms(parameters, bordered)
        for name, index in layout.constants.items():
            parameters[4 * index : 4 * index + 4] = ONES, CHANNELS.index(name), ABSENT, 1
        self.table = Table(
            likelihood,
            self._table[: self._width],
            tuple(offsets),
            np.array(parameters, np.int64).reshape(count, 4),
            np.array(leading if len(leading) > 6 else leading[:4]) if len(leading) >= 4 else _NO_TILES,
            effects,
            slots,
            bounds,
            self._sparse_columns() if is_sparse else NO_SPARSE_COLUMNS,
            varying,
            sum(len(block.term.levels) for block in layout.smooths) if bordered and layout.smooths else 0,
        )

    def _threads_repaid(self) -> int:
        """Each sums an information matrix of its own, which may be more work than a large factor's rows are."""
        model, count = self.model, len(self.model.parameters)
        parts = [] if self.numbers else [part.fixed for part in model.predictors.values()]
        columns = count + 4 * len(self.numbers) - sum(len(own.names) - own.dense.shape[1] for own in parts)
        return max(1, len(model.y) * columns // (_THREAD_CELLS + count * count))

    def in_order(self, values: Floats) -> Floats:
        """From the model's order of rows to the table's."""
        return arranged(values, self.positions)

    def _add_column(self, values: Floats) -> int:
        """One that stays as it is."""
        self._table[self._width, slice(None) if self.positions is None else self.positions] = values
        self._width += 1
        return self._width - 1

    def _add_set(
        self, names: tuple[str, ...], dense: Floats, to_user: Floats, start: int, unit: float, ridge: float = 0.0
    ) -> list[int]:
        """Columns that are made orthonormal. Gives each one's place in the table."""
        if start and names == (INTERCEPT,):
            to_user[start, start] = unit
            return [ONES]
        first, size, has_intercept = self._width, dense.shape[1], INTERCEPT in names[:1]
        self._width = first + size - has_intercept
        columns = [ONES, *range(first, self._width)] if has_intercept else [*range(first, self._width)]
        threads = 1 if self.threads == 1 or dense.size < 4 * _THREAD_CELLS else self.threads
        positions = _AS_THEY_ARE if self.positions is None else self.positions
        given = np.ascontiguousarray(dense.T), positions, self._table, np.array(columns, np.int64)
        arguments = *given, np.zeros((threads, ROOM, size, size)), ridge, unit, to_user, start
        if threads == 1:
            unchecked(condition, None, *arguments, COPY | SUM | UNMIX, 0)
        else:
            for stage in STAGES:
                in_threads(partial(unchecked, condition, None, *arguments, stage), threads)
        return columns

    def _add_beside_sparse(self, fixed: Columns, start: int, unit: float, ridge: float) -> list[int]:
        assert fixed.is_dense is not None
        places = start + np.flatnonzero(fixed.is_dense)
        block = np.zeros((len(places), len(places)))
        remaining = iter(self._add_set(fixed.names, fixed.dense, block, 0, unit, ridge))
        self.to_user[np.ix_(places, places)] = block
        return [next(remaining) if is_dense else ABSENT for is_dense in fixed.is_dense.tolist()]

    def _add_terms(self, parameters: list[int], bordered: bool) -> tuple[Integers, Indices, int]:
        """Fill in their `parameters`. Gives the table's `slots`, `effects` and `varying`."""
        slots: list[tuple[int, int, int]] = []
        codes: list[NDArray[np.int32]] = []
        factors: dict[str, int] = {}
        owner = 0
        for term, predictor, place in self.model.layout.blocks:
            channel, first, width = CHANNELS.index(predictor), len(slots), len(term.columns)
            unit, factor = self.unit if channel == COND else 1.0, factors.setdefault(term.group, first)
            if term.is_spread:  # its loads share an SD, so they stay as they are
                self.to_user[place.start, place.start] = unit
                columns = [self._add_column(weights) for weights in term.matrix.T]
                codes += [] if bordered and term.is_smooth else list(term.codes.T)
                slots += [(factor, channel, owner)] * (len(codes) - first)
            else:
                columns = self._add_set(term.columns, term.matrix, self.to_user, place.start, unit)
                for column in range(width):
                    codes.append(term.codes)
                    slots.append((factor, channel, owner + column))
            for index, (r, s) in enumerate(zip(*term.structure.entries, strict=True), place.start):
                parameters[4 * index : 4 * index + 4] = columns[r], channel, first + s, (len(slots) - first) // width
            owner += width
        effects = np.empty((len(slots), len(self.model.y)), np.uint32)
        positions = _AS_THEY_ARE if self.positions is None else self.positions
        for slot, (_, _, owner) in enumerate(slots):
            own = np.ascontiguousarray(codes[slot], np.int32)
            unchecked(_number_effects, None, effects[slot], self.numbers[owner], own, positions)
        return np.array(slots) if slots else _NO_SLOTS, effects, channel + 1

    def _sparse_columns(self) -> SparseColumns:
        """Each is scaled by its largest value."""
        from scipy.sparse import diags_array

        model, count = self.model, len(self.model.parameters)
        joined: Any = 0
        for name, part in model.predictors.items():
            if (sparse := part.fixed.sparse) is not None and part.fixed.is_dense is not None:
                scales, start = abs(sparse).max(axis=0).toarray().ravel(), model.layout.fixed[name].start
                scales[scales == 0] = 1.0
                own = np.flatnonzero(~part.fixed.is_dense)
                self.to_user[start + own, start + own] = (self.unit if name == "cond" else 1.0) / scales[own]
                joined += sparse @ diags_array(1 / scales, offsets=start, shape=(len(scales), count))
        rows = (joined if self.positions is None else joined[self.positions.argsort()]).tocsr().sorted_indices()
        return SparseColumns(rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data)


@kernel
def _number_effects(effects: Indices, numbers: Indices, codes: NDArray[np.int32], positions: Integers) -> None:
    for i in range(len(effects)):
        effects[np.uint64(positions[i] if len(positions) else i)] = numbers[np.uint32(codes[i])]
