"""Terms and their variables' values -> the columns of R's `model.matrix`, with treatment contrasts."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.errors import InputError
from glmmbench.formula.columns import INTERCEPT, Columns
from glmmbench.formula.factors import Factor, interaction
from glmmbench.formula.rank import clearly_independent, independent_columns
from glmmbench.formula.syntax import Node
from glmmbench.formula.terms import Terms

MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000
_MANY_LEVELS, _MANY_ROWS = 24, 2000  # from here on, a term is quicker sparse


def check_workload(expressions: Sequence[Node], nrows: int) -> None:
    """Each step of arithmetic makes a column, before the size of the design is known."""
    steps = {step for expression in expressions for step in expression.walk() if step.children}
    if len(steps) * nrows > MAX_CELLS:
        raise InputError(
            f"The formula works out {len(steps):,} columns of {nrows:,} rows; the limit is {MAX_CELLS:,} cells."
        )


def term_widths(terms: Terms, value_of: Callable[[Node], Floats | Factor]) -> list[list[int]]:
    """For each term, how many columns each of its variables gives. Their products follow the intercept's column."""
    return [[len(part.names) for part in parts] for parts in _coded_terms(terms, value_of)]


def model_columns(
    terms: Terms, value_of: Callable[[Node], Floats | Factor], nrows: int, sum_to_zero: bool = False
) -> Columns:
    """With `sum_to_zero`, a term's columns stand for its effect at the average of any factor that it interacts with."""
    coded = [_centred(parts) if sum_to_zero else parts for parts in _coded_terms(terms, value_of)]
    widths = [prod(len(part.names) for part in parts) for parts in coded]
    width = terms.intercept + sum(widths)
    if width > MAX_COLUMNS or width * nrows > MAX_CELLS:
        raise terms.fixed[widths.index(max(widths))][0].error(
            f"The design would have {width:,} columns and {nrows:,} rows; the limits are {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells. A factor with many levels is better as a random effect, (1|factor)."
        )
    are_sparse = [
        nrows > _MANY_ROWS and prod(len(names) for names, value in parts if isinstance(value, Factor)) >= _MANY_LEVELS
        for parts in coded
    ]
    names, entries, filled = [INTERCEPT] if terms.intercept else [], [], int(terms.intercept)
    dense = np.zeros((nrows, width - sum(compress(widths, are_sparse))), order="F")
    dense[:, :filled] = 1
    for parts, own, is_sparse in zip(coded, widths, are_sparse, strict=True):
        with np.errstate(over="ignore", invalid="ignore"):
            for places, values in _entries(parts, nrows):
                if is_sparse:
                    entries.append((values, np.arange(nrows), len(names) + places))
                elif isinstance(places, int):
                    dense[:, filled + places] = values
                else:
                    dense.T.ravel()[(filled + places) * nrows + np.arange(nrows)] = values
        filled += 0 if is_sparse else own
        names += [":".join(labels[::-1]) for labels in product(*(part.names for part in parts[::-1]))]
    if not entries:
        return Columns(tuple(names), dense)
    from scipy.sparse import csr_array

    values, rows, places = map(np.concatenate, zip(*entries, strict=True))
    sparse = csr_array((values, (rows, places)), (nrows, width))
    sparse.eliminate_zeros()
    return Columns(tuple(names), dense, sparse, ~np.repeat([False, *are_sparse], [terms.intercept, *widths]))


def _entries(parts: list["_Part"], nrows: int) -> Iterator[tuple[Any, Any]]:
    """For each product of a term's numbers: the column that each row has it in, and its values.

    The first variable's columns vary fastest.
    """
    places: Any = 0
    present: Any = None
    products: list[tuple[int, Any]] = [(0, None)]
    stride = 1
    for names, value in parts:
        if isinstance(value, Factor):
            codes = value.codes - (len(value.levels) - len(names))
            present = codes >= 0 if present is None else present & (codes >= 0)
            places = places + np.maximum(codes, 0) * np.intp(stride) if len(names) > 1 else places
        else:
            products = [
                (first + stride * index, column if so_far is None else so_far * column)
                for index, column in enumerate(value.reshape(nrows, len(names)).T)
                for first, so_far in products
            ]
        stride *= len(names)
    for first, values in products:
        yield first + places, values if present is None else present * (1.0 if values is None else values)


def independent(columns: Columns) -> list[int]:
    """The places of the columns that are no combination of earlier ones."""
    with np.errstate(over="ignore", invalid="ignore"):
        if columns.sparse is None and clearly_independent(columns.dense):
            return list(range(len(columns.names)))
        gram = columns.gram()
    for index in np.flatnonzero(~np.isfinite(gram.diagonal())):
        raise InputError(f"{columns.names[index]} holds numbers too large to compute with. Rescale it.")
    return independent_columns(columns, gram)


class _Part(NamedTuple):
    """A variable within a term. A factor's names leave out its baseline where it is coded by contrasts."""

    names: list[str]
    value: Floats | Factor


def _centred(parts: list[_Part]) -> list[_Part]:
    """Each contrast less its mean over the levels. A nested factor's levels are those that occur within its parents."""
    factors = [(names, value) for names, value in parts if isinstance(value, Factor)]
    parents = [factor for names, factor in factors if len(names) == len(factor.levels)]

    def centred(names: list[str], value: Floats | Factor) -> Floats | Factor:
        if not isinstance(value, Factor) or len(names) == len(value.levels):
            return value
        cells = interaction(parents).codes if parents else np.zeros_like(value.codes)
        occurs = np.zeros((cells.max() + 1, len(value.levels)))
        occurs[cells, value.codes] = 1
        shares = occurs / occurs.sum(axis=1, keepdims=True)
        return np.asarray((value.codes[:, None] == np.arange(1, len(value.levels))) - shares[cells, 1:])

    return [_Part(names, centred(names, value)) for names, value in parts]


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
