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
from glmmbench.engine.rows.columns import ONES, ROOM, ColumnSet, load, orthonormalise, sum_products
from glmmbench.engine.rows.derivatives import CHANNELS, COND, DISPERSION, RowLikelihood, row_likelihood
from glmmbench.engine.rows.response import standardise, totals_of, unit_of
from glmmbench.engine.rows.shards import arranged, split
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.model import Model

ABSENT = -1  # in place of a column of the table
COLUMN, CHANNEL, SLOT, COUNT = range(4)  # what `Table.parameters` holds of each
FACTOR, OWNER = 0, 2  # with CHANNEL, what `Table.slots` holds

_THREAD_CELLS = 60_000  # less work than this does not pay for waking a thread
_UNFOLDED_RIDGE = 1e-6  # penalised columns may repeat others
_NO_SLOTS = np.zeros((0, 3), np.int64)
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
        self._width = 1
        self._sets: list[tuple[ColumnSet | None, int, int, float]] = []
        self._copies: list[tuple[int, Floats]] = []
        self._loads: list[tuple[Indices, NDArray[np.int32]]] = []

        parameters, offsets, is_sparse = [(ABSENT, COND, ABSENT, 0)] * count, [ABSENT] * len(CHANNELS), False
        for name, part in model.predictors.items():
            channel, place, fixed = CHANNELS.index(name), layout.fixed[name], part.fixed
            ridge = _UNFOLDED_RIDGE if part.is_unfolded else 0.0
            columns = self._add_set(fixed.names, fixed.dense, place.start, channel, ridge, fixed.is_dense)
            parameters[place] = [(column, channel, ABSENT, 1) for column in columns]
            is_sparse |= fixed.sparse is not None
            if channel == COND:
                leading = columns[: columns.index(ABSENT)] if is_sparse and ABSENT in columns else columns
                if "offset" in model.features and not model.family.is_linear:
                    offsets[COND] = self._add_column(part.offset)
            elif channel == DISPERSION or "zi:offset" in model.features:
                offsets[channel] = self._add_column(part.offset)
        slots, varying = self._add_terms(parameters, bordered) if layout.blocks else (_NO_SLOTS, 0)
        for name, place_of_constant in layout.constants.items():
            parameters[place_of_constant] = ONES, CHANNELS.index(name), ABSENT, 1

        self._table, self._effects = np.empty((self._width, rows)), np.empty((len(slots), rows), np.uint32)
        self._table[ONES].fill(1.0)
        likelihood = in_threads(self._load, self.threads)[-1]
        assert likelihood is not None
        likelihood = self._set_units(likelihood, offsets)
        self._orthonormalise()
        self.table = Table(
            likelihood,
            self._table,
            tuple(offsets),
            np.array(parameters, np.int64) if count else np.zeros((0, 4), np.int64),
            np.array(leading if len(leading) > 6 else leading[: len(leading) // 4 * 4], np.int64),
            self._effects,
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
        self._copies.append((self._width, values))
        self._width += 1
        return self._width - 1

    def _add_set(
        self, names: tuple[str, ...], dense: Floats, start: int, channel: int, ridge: float = 0.0, is_dense: Any = None
    ) -> list[int]:
        """Columns to be made orthonormal, whose parameters begin at `start`. Gives each one's place in the table."""
        if names == (INTERCEPT,):
            self._sets.append((None, start, channel, ridge))
            return [ONES]
        first, size = self._width, dense.shape[1]
        columns = [ONES, *range(first, first + size - 1)] if INTERCEPT in names[:1] else [*range(first, first + size)]
        places = [*range(start, start + size)] if is_dense is None else (start + np.flatnonzero(is_dense)).tolist()
        if size:
            matrices = np.zeros((self.threads, ROOM, size, size))
            own = ColumnSet(np.ascontiguousarray(dense.T), np.array(columns), np.array(places), matrices)
            self._sets.append((own, start, channel, ridge))
            self._width = max(first, columns[-1] + 1)
        if is_dense is None:
            return columns
        remaining = iter(columns)
        return [next(remaining) if has_column else ABSENT for has_column in is_dense.tolist()]

    def _add_terms(self, parameters: list[tuple[int, int, int, int]], bordered: bool) -> tuple[Integers, int]:
        """Fill in their `parameters`. Gives `Table.slots` and `Table.varying`."""
        slots: list[tuple[int, int, int]] = []
        factors: dict[str, int] = {}
        owner = 0
        for term, predictor, place in self.model.layout.blocks:
            channel, first, width = CHANNELS.index(predictor), len(slots), len(term.columns)
            if term.is_spread:  # its loads share an SD, so they stay as they are
                self._sets.append((None, place.start, channel, 0.0))
                columns = [self._add_column(weights) for weights in term.matrix.T]
            else:
                columns = self._add_set(term.columns, term.matrix, place.start, channel)
            factor = factors.setdefault(term.group, first)
            for column, codes, _ in [] if bordered and term.is_smooth else term.loads:
                slots.append((factor, channel, owner + column))
                self._loads.append((self.numbers[owner + column], np.ascontiguousarray(codes, np.int32)))
            for index, (r, s) in enumerate(zip(*term.structure.entries, strict=True), place.start):
                parameters[index] = columns[r], channel, first + s, (len(slots) - first) // width
            owner += width
        return np.array(slots, np.int64) if slots else _NO_SLOTS, channel + 1

    def _load(self, thread: int) -> RowLikelihood | None:
        """One thread's share. The last thread gives the likelihood."""
        positions = _AS_THEY_ARE if self.positions is None else self.positions
        for own, _, _, _ in self._sets:
            if own:
                unchecked(load, None, own, positions, self._table, thread)
        for column, values in self._copies[thread :: self.threads]:
            self._table[column] = self.in_order(values)
        for slot in range(thread, len(self._loads), self.threads):
            unchecked(_number_effects, None, self._effects[slot], *self._loads[slot], positions)
        return row_likelihood(self.model, self.positions) if thread == self.threads - 1 else None

    def _set_units(self, likelihood: RowLikelihood, offsets: list[int]) -> RowLikelihood:
        """Only a linear model has the response's units in its parameters."""
        family = self.model.family
        if family.chosen_link:
            self.unit = unit_of(family.chosen_link, self.totals)
            if offsets[COND] != ABSENT:
                self._table[offsets[COND]] /= self.unit
            return likelihood if self.unit == 1 else likelihood._replace(unit=self.unit)
        if family.is_linear:
            self.centre, self.spread = standardise(self.model, likelihood.y, self.positions)
            self.unit = self.spread
            if offsets[DISPERSION] != ABSENT:
                self._table[offsets[DISPERSION]] -= math.log(self.spread)
        return likelihood

    def _orthonormalise(self) -> None:
        for own, start, channel, ridge in self._sets:
            unit = self.unit if channel == COND else 1.0
            if own is None:
                self.to_user[start, start] = unit
            else:
                threads = self.threads if own.source.size * len(own.source) > 100 * _THREAD_CELLS else 1
                in_threads(partial(unchecked, sum_products, None, own, self._table, threads), threads)
                arguments = own, self._table, ridge, unit, self.to_user, threads
                in_threads(partial(unchecked, orthonormalise, None, *arguments), threads)

    def _sparse_columns(self) -> SparseColumns:
        """Each is scaled by its largest value."""
        from scipy.sparse import diags_array

        model, count = self.model, len(self.model.parameters)
        joined: Any = 0
        for name, part in model.predictors.items():
            if (sparse := part.fixed.sparse) is not None:
                scales, start = abs(sparse).max(axis=0).toarray().ravel(), model.layout.fixed[name].start
                scales[scales == 0] = 1.0
                own = np.flatnonzero(np.logical_not(part.fixed.is_dense))
                self.to_user[start + own, start + own] = (self.unit if name == "cond" else 1.0) / scales[own]
                joined += sparse @ diags_array(1 / scales, offsets=start, shape=(len(scales), count))
        rows = (joined if self.positions is None else joined[self.positions.argsort()]).tocsr().sorted_indices()
        return SparseColumns(rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data)


@kernel
def _number_effects(effects: Indices, numbers: Indices, codes: NDArray[np.int32], positions: Integers) -> None:
    for i in range(len(effects)):
        effects[np.uint64(positions[i] if len(positions) else i)] = numbers[np.uint32(codes[i])]
