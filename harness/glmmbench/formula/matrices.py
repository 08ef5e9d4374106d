"""Terms and their variables' values -> the columns of R's `model.matrix`, with treatment contrasts."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.errors import InputError
from glmmbench.formula.columns import INTERCEPT
from glmmbench.formula.factors import Factor
from glmmbench.formula.rank import clearly_independent, independent_columns
from glmmbench.formula.syntax import Node
from glmmbench.formula.terms import Terms

MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000
_WIDE = 24
"""From this many columns, a term's cross-products are quicker counted than multiplied."""


def check_workload(expressions: Sequence[Node], nrows: int) -> None:
    """Each step of arithmetic makes a column, before the size of the design is known."""
    steps = {step for expression in expressions for step in expression.walk() if step.children}
    if len(steps) * nrows > MAX_CELLS:
        raise InputError(
            f"The formula works out {len(steps):,} columns of {nrows:,} rows; the limit is {MAX_CELLS:,} cells."
        )


class _Strip(NamedTuple):
    """Columns of which each row fills at most one."""

    columns: NDArray[np.intp]
    choice: NDArray[np.intp]
    """Each row's index into `columns`."""
    values: Floats


class ModelMatrix:
    def __init__(self, terms: Terms, value_of: Callable[[Node], Floats | Factor], nrows: int) -> None:
        coded = list(_coded_terms(terms, value_of))
        widths = [prod(len(part.names) for part in parts) for parts in coded]
        width = terms.intercept + sum(widths)
        if width > MAX_COLUMNS or width * nrows > MAX_CELLS:
            raise terms.fixed[widths.index(max(widths))][0].error(
                f"The design would have {width:,} columns and {nrows:,} rows; the limits are {MAX_COLUMNS:,} columns "
                f"and {MAX_CELLS:,} cells. A factor with many levels is better as a random effect, (1|factor)."
            )
        self.names = [INTERCEPT] * terms.intercept
        self._terms: list[tuple[int, list[_Part]]] = []
        for parts in coded:
            self._terms.append((len(self.names), parts))
            self.names += [":".join(names[::-1]) for names in product(*(part.names for part in parts[::-1]))]
        self._nrows, self._intercept = nrows, terms.intercept
        self._strips: list[_Strip] = []

    @cached_property
    def matrix(self) -> Floats:
        matrix = np.zeros((self._nrows, len(self.names)), order="F")
        matrix[:, : self._intercept] = 1
        with np.errstate(over="ignore", invalid="ignore"):
            for start, parts in self._terms:
                self._fill(matrix, parts, start)
        return matrix

    def _fill(self, matrix: Floats, parts: list["_Part"], start: int) -> None:
        """The first variable's columns vary fastest."""
        nrows = len(matrix)
        shifts, choice, present, stride = np.zeros(1, np.intp), np.zeros((), np.intp), np.ones((), bool), 1
        products: list[tuple[int, Floats | float]] = [(start, 1.0)]
        for names, value in parts:
            if isinstance(value, Factor):
                codes = value.codes - (len(value.levels) - len(names))
                choice, present = choice + codes * np.intp(len(shifts)), present & (codes >= 0)
                shifts = (shifts + stride * np.arange(len(names))[:, None]).ravel()
            else:
                products = [
                    (first + stride * index, column if isinstance(so_far, float) else so_far * column)
                    for index, column in enumerate(value.reshape(nrows, len(names)).T)
                    for first, so_far in products
                ]
            stride *= len(names)
        for first, values in products:
            if len(shifts) == 1:
                matrix[:, first] = values * present if choice.ndim else values
                continue
            strip = _Strip(first + shifts, choice * present, values * present)
            matrix.T.ravel()[(strip.columns * nrows).take(strip.choice) + np.arange(nrows)] = strip.values
            if len(shifts) >= _WIDE:
                self._strips.append(strip)

    def independent_columns(self) -> list[int]:
        matrix = self.matrix
        with np.errstate(over="ignore", invalid="ignore"):
            if not self._strips and clearly_independent(matrix):
                return list(range(len(self.names)))
            gram = self._gram_by_strips() if self._strips else matrix.T @ matrix
        for index in np.flatnonzero(~np.isfinite(gram.diagonal())):
            raise InputError(f"{self.names[index]} holds numbers too large to compute with. Rescale it.")
        return independent_columns(matrix, gram)

    def _gram_by_strips(self) -> Floats:
        gram = np.zeros((len(self.names),) * 2)
        narrow = np.setdiff1d(np.arange(len(gram)), np.concatenate([strip.columns for strip in self._strips]))
        dense = self.matrix.T[narrow]
        gram[np.ix_(narrow, narrow)] = dense @ dense.T
        for strip in self._strips:
            size = len(strip.columns)
            for index, column in zip(narrow, dense, strict=True):
                sums = np.bincount(strip.choice, strip.values * column, size)
                gram[index, strip.columns] = gram[strip.columns, index] = sums
            for other in self._strips:
                cells = other.choice * size + strip.choice
                sums = np.bincount(cells, strip.values * other.values, len(other.columns) * size)
                gram[np.ix_(other.columns, strip.columns)] = sums.reshape(-1, size)
        return gram


class _Part(NamedTuple):
    """A variable within a term. A factor's names leave out its baseline where it is coded by contrasts."""

    names: list[str]
    value: Floats | Factor


def _coded_terms(terms: Terms, value_of: Callable[[Node], Floats | Factor]) -> Iterator[list[_Part]]:
    """R's rule: a factor gets contrasts where the rest of its term lies within an earlier term, else all its levels.

    Without an intercept, the first factor gets all its levels.
    """
    earlier: list[set[Node]] = [set()]
    has_baseline = terms.intercept
    for term in terms.fixed:
        parts = []
        for variable in term:
            value = value_of(variable)
            if isinstance(value, Factor):
                rest = set(term) - {variable}
                contrasts = any(rest <= other for other in earlier)
                if not has_baseline:
                    contrasts, has_baseline = False, True
                suffixes = list(value.levels[contrasts:])
            else:
                suffixes = [""] if value.ndim == 1 else [str(index + 1) for index in range(value.shape[1])]
            parts.append(_Part([variable.label + suffix for suffix in suffixes], value))
        earlier.append(set(term))
        yield parts
