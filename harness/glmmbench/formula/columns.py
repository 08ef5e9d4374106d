"""The named columns that a formula makes. Those of a factor with many levels are kept sparse."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

INTERCEPT = "(Intercept)"


@dataclass(frozen=True, eq=False)
class Columns:
    names: tuple[str, ...]
    dense: Floats
    """Rows by the columns that have no entry in `sparse`, column-major."""
    sparse: csr_array | None = None
    """Rows by all the columns."""
    is_dense: NDArray[np.bool_] | None = None
    """For each column. None where all are."""

    __array_ufunc__ = None  # so that `vector @ columns` comes here

    @cached_property
    def matrix(self) -> Floats:
        """All the columns, dense and column-major."""
        if self.sparse is None:
            return self.dense
        matrix: Floats = self.sparse.toarray(order="F")
        matrix[:, self.is_dense] = self.dense
        return matrix

    @cached_property
    def extremes(self) -> Floats:
        """Each column's highest value, and its lowest."""
        of_dense = np.array([self.dense.max(axis=0), self.dense.min(axis=0)])
        if self.sparse is None:
            return of_dense
        extremes = np.array([self.sparse.max(axis=0).toarray().ravel(), self.sparse.min(axis=0).toarray().ravel()])
        extremes[:, self.is_dense] = of_dense
        return extremes

    def __matmul__(self, coefficients: Floats) -> Floats:
        if self.sparse is None:
            return self.dense @ coefficients
        return np.asarray(self.dense @ coefficients[self.is_dense] + self.sparse @ coefficients)

    def __rmatmul__(self, by_row: Floats) -> Floats:
        if self.sparse is None:
            return by_row @ self.dense
        products: Floats = by_row @ self.sparse
        products[..., self.is_dense] = by_row @ self.dense
        return products

    def gram(self) -> Floats:
        if self.sparse is None:
            return self.dense.T @ self.dense
        gram: Floats = (self.sparse.T @ self.sparse).toarray()
        gram[self.is_dense] = self.dense.T @ self
        gram[:, self.is_dense] = gram[self.is_dense].T
        return gram

    def take(self, rows: NDArray[np.intp]) -> Columns:
        sparse = None if self.sparse is None else self.sparse[rows]
        return Columns(self.names, self.dense.T.take(rows, axis=1).T, sparse, self.is_dense)

    def beside(self, names: Sequence[str], matrices: Sequence[Floats]) -> Columns:
        """With these dense columns after its own."""
        dense = np.vstack([self.dense.T, *(matrix.T for matrix in matrices)]).T
        if self.sparse is None or self.is_dense is None:
            return Columns((*self.names, *names), dense)
        sparse = self.sparse.copy()
        sparse.resize(len(dense), len(self.names) + len(names))
        return Columns((*self.names, *names), dense, sparse, np.append(self.is_dense, [True] * len(names)))

    def select(self, names: Sequence[str]) -> Columns:
        if tuple(names) == self.names:
            return self
        places = {name: place for place, name in enumerate(self.names)}
        kept = np.array([places[name] for name in names], np.intp)
        if self.sparse is None or self.is_dense is None:
            return Columns(tuple(names), self.dense.T[kept].T)
        among_dense = (self.is_dense.cumsum() - 1)[kept[self.is_dense[kept]]]
        return Columns(tuple(names), self.dense.T[among_dense].T, self.sparse[:, kept], self.is_dense[kept])
