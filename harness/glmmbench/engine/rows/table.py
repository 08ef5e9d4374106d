"""A model's numbers as the likelihood engines read them: rows in shard order, and columns made orthonormal.

On orthonormal columns a unit step in any direction moves the linear predictor by about 1, so one set of starting
values, step limits and tolerances serves a raw year or an area in square metres as well as a standardised column.
"""

from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.jit import kernel
from glmmbench.compiled.threads import in_lanes
from glmmbench.compiled.vectors import add_products, subtract_mix
from glmmbench.engine.rows.shards import split
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.model import Model
from glmmbench.model.parts import RandomTerm

RESPONSE, ONES, ABSENT = 0, 1, -1  # lines of the table
COUNT_PART, ZERO_PART, DISPERSION = range(3)  # what a parameter acts on
LINE, CHANNEL, SLOT = range(3)  # the columns of `Table.parameters`

_LANE_CELLS = 60_000  # less work than this does not pay for waking a thread
_CHUNK = 512  # rows, so that a hundred columns of them stay in the cache
_NO_ENTRIES = np.zeros(0, np.int64), np.zeros(0, np.uint32), np.zeros(0)


class Table(NamedTuple):
    family: int
    lines: Floats
    """One line per column of numbers: the response, ones, and whatever else the fields below point at."""
    trials_line: int
    weights_line: int
    offset_lines: tuple[int, int]
    parameters: Integers
    """For each parameter: its line and its channel and, for an entry L[r, s] of a covariance factor, slot s."""
    leading_lines: Integers
    """The lines of the count part's first coefficients, whose products are taken in tiles."""
    effects: Indices
    """Slots by rows: the effect that each row takes in each slot. A slot is one column of one random term."""
    slot_parts: Integers
    slot_factors: Integers
    """For each slot, the first one with the same grouping factor."""
    bounds: Integers
    entry_starts: Integers
    entry_parameters: Indices
    entry_values: Floats
    """Mostly empty columns, such as a large factor's, have no line: they are held row by row in these three."""


class Basis(NamedTuple):
    """The user's columns `dense` are `mixing` times the table's, and the others are `scales` times the table's."""

    mixing: Floats
    dense: Integers | slice
    scales: Floats | None = None


class Prepared:
    """The table, with what is needed to get back to the user's scale."""

    def __init__(self, model: Model, threads: int = 1, whole: bool = False, weights: Floats | None = None) -> None:
        self.model = model
        self.order, bounds, self.numbers = split(model, whole)
        self._sources: list[tuple[Floats | None, float]] = [(model.y, 0.0), (None, 0.0)]
        self._groups: list[tuple[list[int], Floats]] = []
        self._sparse: list[tuple[int, Floats]] = []
        parts = model.predictors
        parameters: list[tuple[int, int, int]] = []
        for channel, part in enumerate(parts):
            lines = self._add_columns(part.matrix, part.terms, len(parameters))
            parameters += [(line, channel, ABSENT) for line in lines]
        slots: list[tuple[RandomTerm, int]] = []
        for term, in_zero_part, _ in model.layout.blocks:
            lines, first = self._add_columns(term.matrix, term.columns), len(slots)
            entries = [(column, column) for column in range(len(lines))] + term.pairs
            parameters += [(lines[r], int(in_zero_part), first + s) for s, r in entries]
            slots += [(term, int(in_zero_part))] * len(lines)
        if model.family.dispersion:
            parameters.append((ONES, DISPERSION, ABSENT))
        offsets = [self._add_line(part.offset) if np.count_nonzero(part.offset) else ABSENT for part in parts]
        trials_line = self._add_line(model.trials) if model.family.link == "logit" else ONES
        weights_line = ABSENT if weights is None else self._add_line(weights)

        shards, cells = len(bounds) - 1, model.nobs * (len(parameters) + 4 * len(slots))
        self.lanes = max(1, min(threads, shards, cells // _LANE_CELLS))
        lines_of_rows = np.empty((len(self._sources), model.nobs))
        index = np.empty((len(slots), model.nobs), np.uint32)
        in_lanes(lambda lane: self._copy(lines_of_rows, index, [term for term, _ in slots], lane), self.lanes)
        self.bases = [self._orthonormalise(lines_of_rows, lines, shifts) for lines, shifts in self._groups]
        self.centre, self.spread = self._standardise_response(lines_of_rows, offsets[0])
        leading = list(takewhile(lambda line: line != ABSENT, self._groups[0][0]))
        groups = [term.group for term, _ in slots]
        self.table = Table(
            model.family.kernel(),
            lines_of_rows,
            trials_line,
            weights_line,
            (offsets[0], offsets[1] if len(parts) == 2 else ABSENT),
            np.array(parameters, np.int64).reshape(-1, 3),
            np.array(leading if len(leading) > 6 else leading[: len(leading) // 4 * 4], np.int64),
            index,
            np.array([part for _, part in slots], np.int64),
            np.array([groups.index(group) for group in groups], np.int64),
            bounds,
            *(self._sparse_entries() if self._sparse else _NO_ENTRIES),
        )

    def overwrite(self, line: int, values: Floats) -> None:
        """Put new values, in the model's order of rows, in one line of the table."""
        self.table.lines[line] = values if self.order is None else values.take(self.order)

    def _add_line(self, values: Floats, shift: float = 0.0) -> int:
        self._sources.append((values, shift))
        return len(self._sources) - 1

    def _add_columns(self, matrix: Floats, names: tuple[str, ...], first_parameter: int | None = None) -> list[int]:
        """Each column's line. Beside an intercept, a column is first shifted by a typical value to keep its digits."""
        rows, width = matrix.shape
        has_intercept = names[:1] == (INTERCEPT,)
        shifts = matrix[0].copy() if has_intercept else np.zeros(width)
        lines = [ONES] * has_intercept
        shifts[: len(lines)] = 0.0
        may_be_sparse = first_parameter is not None and width > 16 and rows > 2000
        for column in range(len(lines), width):
            values = matrix[:, column]
            if may_be_sparse and np.count_nonzero(values[:: rows // 499]) < 25 and values.any():
                self._sparse.append(((first_parameter or 0) + column, values))
                lines.append(ABSENT)
            else:
                lines.append(self._add_line(values, shifts[column]))
        self._groups.append((lines, shifts))
        return lines

    def _copy(self, lines: Floats, index: Indices, terms: list[RandomTerm], lane: int) -> None:
        for line in range(lane, len(lines), self.lanes):
            values, shift = self._sources[line]
            if values is None:
                lines[line] = 1.0
            elif self.order is None:
                np.subtract(values, shift, out=lines[line])
            else:
                values.take(self.order, out=lines[line], mode="wrap")  # the default mode buffers its output
                lines[line] -= shift
        for slot in range(self.lanes - 1 - lane, len(terms), self.lanes):
            codes = terms[slot].codes if self.order is None else terms[slot].codes.take(self.order)
            self.numbers[slot].take(codes, out=index[slot], mode="wrap")

    def _orthonormalise(self, table: Floats, lines: list[int], shifts: Floats) -> Basis:
        if lines in ([], [ONES]):
            return Basis(np.ones((len(lines), len(lines))), slice(None))
        chosen = np.array(lines)
        dense = np.flatnonzero(chosen != ABSENT) if self._sparse else slice(None)
        chosen, rows = chosen[dense], table.shape[1]
        lanes = self.lanes if rows * len(chosen) ** 2 > 100 * _LANE_CELLS else 1
        cuts = [rows * lane // lanes for lane in range(lanes + 1)]
        products = np.zeros((lanes, len(chosen), len(chosen)))
        in_lanes(lambda lane: _cross_products(table, chosen, cuts[lane], cuts[lane + 1], products[lane]), lanes)
        mixing = dpotrf(sum(products[1:], products[0]).T / rows)[0].T if len(chosen) else products[0]
        in_lanes(lambda lane: _unmix(table, chosen, cuts[lane], cuts[lane + 1], mixing), lanes)
        mixing[:, :1] += shifts[dense, None]
        return Basis(mixing, dense, np.ones(len(lines)) if self._sparse else None)

    def _standardise_response(self, lines: Floats, offset_line: int) -> tuple[float, float]:
        """Only an identity link leaves the response's units in the parameters."""
        if self.model.family.link != "identity":
            return 0.0, 1.0
        if offset_line != ABSENT:
            lines[RESPONSE] -= lines[offset_line]
            lines[offset_line] = 0.0
        centre = float(lines[RESPONSE].mean()) if self.model.cond.terms[:1] == (INTERCEPT,) else 0.0
        lines[RESPONSE] -= centre
        spread = float(np.sqrt(np.square(lines[RESPONSE]).mean())) or 1.0
        lines[RESPONSE] /= spread
        return centre, spread

    def _sparse_entries(self) -> tuple[Integers, Indices, Floats]:
        rows, parameters, entries = [], [], []
        count_terms = len(self.model.cond.terms)
        for parameter, values in self._sparse:
            rows.append(np.flatnonzero(values != 0))
            scale = np.abs(values[rows[-1]]).max()
            scales = self.bases[parameter >= count_terms].scales
            assert scales is not None
            scales[parameter - count_terms * (parameter >= count_terms)] = scale
            entries.append(values[rows[-1]] / scale)
            parameters.append(np.full(len(rows[-1]), parameter, np.uint32))
        places = np.concatenate(rows)
        if self.order is not None:
            position = np.empty_like(self.order)
            position[self.order] = np.arange(len(position))
            places = position[places]
        by_row = np.argsort(places, kind="stable")
        starts = np.append(0, np.bincount(places, minlength=self.model.nobs).cumsum())
        return starts, np.concatenate(parameters)[by_row], np.concatenate(entries)[by_row]


@kernel
def _cross_products(table: Floats, lines: Integers, first: int, last: int, products: Floats) -> None:
    for lo in range(first, last, _CHUNK):
        add_products(products, table, lines, lo, table[ONES, lo : min(lo + _CHUNK, last)], 1.0)
    for j in range(len(lines)):
        if lines[j] != ONES:  # keeps the factor finite if columns coincide, which the fit then reports as flat
            products[j, j] = products[j, j] * (1.0 + 1e-14) + 1e-200


@kernel
def _unmix(table: Floats, lines: Integers, first: int, last: int, mixing: Floats) -> None:
    for lo in range(first, last, _CHUNK):
        hi = min(lo + _CHUNK, last)
        for j in range(len(lines)):
            if lines[j] != ONES:
                column = table[lines[j], lo:hi]
                subtract_mix(column, table, lines[:j], lo, mixing[j])
                for i in range(len(column)):
                    column[i] *= 1.0 / mixing[j, j]
