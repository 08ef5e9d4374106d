"""Lower triangular factors of the small matrices, which are held by rows."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import routine
from glmmbench.compiled.vectors import add_scaled, dot, fill, set_scaled


@routine
def factor_in_place(matrix: Floats) -> float:
    """Cholesky's factor of the lower triangle. Gives the least share of a diagonal entry that is left as its pivot,
    or 0 unless the matrix is positive definite.
    """
    least = 1.0
    for j in range(len(matrix)):
        row = matrix[j]
        for k in range(j):
            row[k] = (row[k] - dot(row[:k], matrix[k])) / matrix[k, k]
        pivot = row[j] - dot(row[:j], row)
        if not 0.0 < pivot < np.inf:
            return 0.0
        if pivot < least * row[j]:
            least = pivot / row[j]
        row[j] = np.sqrt(pivot)
        fill(row[j + 1 :], 0.0)
    return least


@routine
def divide(factor: Floats, lines: Floats) -> None:
    """Multiply `lines` from the left by the inverse of `factor`, in place."""
    for j in range(len(lines)):
        line, scale = lines[j], 1.0 / factor[j, j]
        for k in range(j):
            if factor[j, k] != 0.0:
                add_scaled(line, lines[k], -factor[j, k])
        for i in range(len(line)):
            line[i] *= scale


@routine
def invert(factor: Floats, inverse: Floats) -> None:
    """By sweeping, so the factor need only be triangular in some order of its rows and columns."""
    for j in range(len(factor)):
        set_scaled(inverse[j], factor[j], 1.0)
    for j in range(len(factor)):
        pivot, inverse[j, j] = inverse[j, j], 1.0
        set_scaled(inverse[j], inverse[j], 1.0 / pivot)
        for k in range(len(factor)):
            if k != j and inverse[k, j] != 0.0:
                entry, inverse[k, j] = inverse[k, j], 0.0
                add_scaled(inverse[k], inverse[j], -entry)
