"""Whether any response could tell a predictor's variances from one another, the residual and the fixed effects."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.errors import InputError
from glmmbench.formula.columns import INTERCEPT
from glmmbench.formula.rank import independent_columns
from glmmbench.formula.syntax import quoted
from glmmbench.model.parts import Predictor, RandomTerm
from glmmbench.wording import listed

_DEPENDENT = 1e-11
"""The eigenvalue, among cosines of covariance patterns, below which only rounding is left."""

_ROWS_LOOKED_AT = 10_000
_FEW_GROUPS = 5


def check_identified(part: Predictor, silent: NDArray[np.bool_], cause: str) -> None:
    """`silent` marks the rows whose own variance says nothing of the random effects, and `cause` says why."""
    part = replace(part, random=tuple(term for term in part.random if not term.structure.name))
    for term in part.random:
        _refuse_if_also_fixed(part, term)
    if not part.random:
        return
    if len(silent) > _ROWS_LOOKED_AT:  # what a few rows identify, all of them do
        first = part.take(np.arange(_ROWS_LOOKED_AT)).random
        have_full_rank = all(len(independent_columns(term.matrix)) == len(term.columns) for term in first)
        if have_full_rank and not _confusion(first, silent[:_ROWS_LOOKED_AT], cause):
            return
    if message := _confusion(part.random, silent, cause):
        raise InputError(message)


def _confusion(terms: Sequence[RandomTerm], silent: NDArray[np.bool_], cause: str) -> str | None:
    """What cannot be told apart, if anything."""
    if len(terms) == len(terms[0].columns) == 1 and np.count_nonzero(terms[0].matrix) > len(terms[0].levels):
        return None  # the usual case: one variance, and a group with two rows to show it
    whole, own = _pattern_products(terms, silent)
    lengths = _pattern_lengths(terms, whole)
    owners = np.repeat(np.arange(len(terms)), [len(term.parameter_names) for term in terms])
    for products, because in ((whole, None), (whole - own, cause)):
        sizes, directions = np.linalg.eigh(products / np.outer(lengths, lengths))
        if sizes[0] < _DEPENDENT:
            return _explained([terms[index] for index in np.unique(owners[np.abs(directions[:, 0]) > 1e-4])], because)
    return None


def _refuse_if_also_fixed(part: Predictor, term: RandomTerm) -> None:
    """The fixed columns span all the groups' effects if they span one arbitrary set of them."""
    if len(term.levels) > 2 * len(part.terms):
        return
    effects = np.random.default_rng(0).standard_normal(len(term.levels))[term.codes]
    for name, column in zip(term.parameter_names, term.matrix.T, strict=False):
        if len(part.terms) not in independent_columns(np.column_stack([part.matrix, column * effects])):
            raise InputError(
                f"{name} is not identified: {term.group} is in the model twice. The fixed effects already give each of "
                f"its {len(term.levels):,} groups this effect. Drop it from the fixed or from the random terms. "
                "If each treatment has only one group, no model can tell the treatments from the groups."
            )


def _pattern_products(terms: Sequence[RandomTerm], silent: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The rows' covariance is a sum of known patterns, one for each variance or covariance. These are their inner
    products, and the share of those that comes from the variances of the silent rows.
    """
    # A term's covariance is free, so any basis of its columns will do, and an orthonormal one is the most exact.
    bases = [np.linalg.qr(term.matrix)[0] for term in terms]
    pairs = [np.triu_indices(len(term.columns)) for term in terms]
    blocks: list[list[Floats]] = [[np.empty(0)] * len(terms) for _ in terms]
    for left, right in combinations_with_replacement(range(len(terms)), 2):
        cells = pd.factorize(_cells(terms[left], terms[right]))[0]
        sums = np.array([[np.bincount(cells, a * b) for b in bases[right].T] for a in bases[left].T])
        products = np.tensordot(sums, sums, (2, 2))
        (a, b), (c, d) = (index[:, None] for index in pairs[left]), pairs[right]
        blocks[left][right] = (products[a, c, b, d] + products[a, d, b, c]) / 2
        blocks[right][left] = blocks[left][right].T
    variances = np.hstack(
        [basis[silent][:, a] * basis[silent][:, b] for basis, (a, b) in zip(bases, pairs, strict=True)]
    )
    return np.block(blocks), variances.T @ variances


def _pattern_lengths(terms: Sequence[RandomTerm], products: Floats) -> Floats:
    """A covariance is measured against its two variances: its own pattern may be nothing but rounding."""
    lengths, start = [], 0
    for term in terms:
        a, b = np.triu_indices(len(term.columns))
        variances = products.diagonal()[start : (start := start + len(a))][a == b]
        lengths.append((variances[a] * variances[b]) ** 0.25)
    return np.concatenate(lengths)


def _cells(first: RandomTerm, second: RandomTerm) -> NDArray[np.int64]:
    return first.codes.astype(np.int64) * len(second.levels) + second.codes


def _explained(terms: list[RandomTerm], cause: str | None) -> str:
    names = [name for term in terms for name in term.parameter_names]
    groups = list(dict.fromkeys(term.group for term in terms))
    opening = f"{listed(names, 6)} {'are' if len(names) > 1 else 'is'} not identified"
    if cause and len(groups) == 1 and len(terms[0].levels) == len(terms[0].codes):
        return f"{opening}: {groups[0]} has one row per group, and {cause}. Drop that random term."
    if cause:
        return (
            f"{opening}: {listed(groups)} has too few rows in each group for them, and {cause}. Drop a random effect."
        )
    if len(groups) > 1:
        return f"{opening}: {listed(groups)} group the rows alike, so only a sum of their variances shows. Drop one."
    return (
        f"{opening}: different values of them give the same distribution. A random slope needs a predictor that "
        f"varies within the groups of {groups[0]}. Drop the slope, as in (1|{_spelt(groups[0])})."
    )


def _spelt(group: str) -> str:
    """As a formula must have it. A call such as factor(year) is spelt so already."""
    return group if re.fullmatch(r"[\w.]+\(.*\)", group) else ":".join(map(quoted, group.split(":")))


def grouping_notes(terms: Sequence[RandomTerm]) -> list[str]:
    """What a reader should know of the groups: whether they are few, and whether they are crossed or nested."""
    by_group = {term.group: term for term in terms if len(term.levels) < len(term.codes)}
    notes = [
        f"{group} has only {len(term.levels)} groups, too few to estimate an SD well, so errors may be too small. "
        "Consider it as a fixed factor."
        for group, term in by_group.items()
        if len(term.levels) < _FEW_GROUPS
    ]
    plain = [term for group, term in by_group.items() if ":" not in group]
    for position, second in enumerate(plain):
        notes += [_relation(first, second) for first in plain[:position]]
    for term in terms:
        for name, column in zip(term.columns, term.matrix.T, strict=True):
            if name != INTERCEPT and term.group in by_group and _is_constant_within(term, column):
                notes.append(
                    f"{name} does not vary within any group of {term.group}, so its random effect is no slope: it only "
                    "lets the variance between groups change with it."
                )
    return notes


def _is_constant_within(term: RandomTerm, column: Floats) -> bool:
    by_level = np.zeros(len(term.levels))
    by_level[term.codes] = column
    return np.array_equal(by_level.take(term.codes), column)


def _relation(first: RandomTerm, second: RandomTerm) -> str:
    for small, large in ((second, first), (first, second)):
        if len(small.levels) >= len(large.levels) and small.owners(large.codes) is not None:
            return f"{small.group} is nested in {large.group}."
    outer, inner = _spelt(first.group), _spelt(second.group)
    note = f"{outer} and {inner} are crossed: a label of {inner} means the same group in every {outer}."
    # With one row for each pair of labels, the nested term might not be identified.
    if pd.Index(_cells(first, second)[:_ROWS_LOOKED_AT]).has_duplicates:
        note += f" If each {outer} has its own, write (1|{outer}/{inner})."
    return note
