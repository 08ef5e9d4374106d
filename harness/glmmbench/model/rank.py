"""Which columns of a matrix are combinations of earlier ones, decided as R does but from the cross-products."""

from contextlib import suppress

import numpy as np

from glmmbench.model.parts import Floats

_TOLERANCE = 1e-7
"""R's: a column goes when less than this share of its length is left after projecting out the earlier columns."""
_CLEAR_PIVOT = 1e-8
"""Below this squared share, rounding in the cross-products could decide, so the rows themselves are consulted."""


def independent_columns(matrix: Floats, gram: Floats | None = None) -> list[int]:
    gram = matrix.T @ matrix if gram is None else gram
    with suppress(np.linalg.LinAlgError):
        if (np.linalg.cholesky(gram).diagonal() ** 2 > _CLEAR_PIVOT * gram.diagonal()).all():
            return list(range(len(gram)))
    return _orthonormalise(matrix, gram)[0]


def unexplained_spread(matrix: Floats) -> Floats:
    """For each column, the root mean square of what the other columns leave of it."""
    weights = _orthonormalise(matrix, matrix.T @ matrix)[1]
    return 1 / np.sqrt(len(matrix) * (weights**2).sum(axis=0))


def _orthonormalise(matrix: Floats, gram: Floats) -> tuple[list[int], Floats]:
    """Gram-Schmidt: the columns kept, and weights such that `matrix @ weights.T` is orthonormal."""
    kept: list[int] = []
    all_weights, all_loadings = np.zeros(gram.shape), np.zeros(gram.shape)
    for column in np.flatnonzero(gram.diagonal()).tolist():
        weights, loadings = all_weights[: len(kept)], all_loadings[: len(kept)]
        direction = -loadings[:, column] @ weights
        direction[column] += 1
        products = gram[column] - loadings[:, column] @ loadings
        left = products[column]
        if left < _CLEAR_PIVOT * gram[column, column]:
            direction -= weights @ (matrix @ direction @ matrix) @ weights
            residual = matrix @ direction
            left = residual @ residual
            if left < _TOLERANCE**2 * gram[column, column]:
                continue
            products = residual @ matrix
        all_weights[len(kept)], all_loadings[len(kept)] = direction / np.sqrt(left), products / np.sqrt(left)
        kept.append(column)
    return kept, all_weights[: len(kept)]
