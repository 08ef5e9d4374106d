"""A stationary series in which each time depends on the last one alone, so that Q is tridiagonal."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel
from glmmbench.errors import InputError
from glmmbench.formula.factors import Factor
from glmmbench.model.structures._dependent import Dependent, Precision

_LEAST_DECAY = 1e-8  # over the longest gap. Nearer to a correlation of ±1, Q's rounding swamps the likelihood's slope


class Markov(Dependent):
    axes = range(1, 2)
    is_chain = True

    def __init__(self, groups: Factor, points: Floats, options: Mapping[str, Any]) -> None:
        super().__init__(groups, points, options)
        self._order = order = np.lexsort((points[:, 0], groups.codes))
        self._follows = np.flatnonzero(np.diff(groups.codes[order]) == 0)
        """The places in `_order` that the next one follows within its group."""
        if not len(self._follows):
            raise InputError("No group has two different times, so nothing shows how times are correlated.")
        self.gaps, self._gap_of = np.unique(np.diff(points[order, 0])[self._follows], return_inverse=True)
        self.pattern = np.hstack([[order, order], [order[self._follows + 1], order[self._follows]]])

    @abstractmethod
    def at_lags(self, value: float, lags: Floats) -> tuple[Floats, Floats]:
        """The correlation, and its slope in the parameter's free scale."""

    def _at_gaps(self, value: float) -> tuple[Floats, Floats]:
        """`at_lags`, but constant close to the limit, so that a search which runs there comes to rest."""
        r, slope = self.at_lags(value, self.gaps)
        if 1 - abs(r.item(-1)) < _LEAST_DECAY:
            return np.copysign((1 - _LEAST_DECAY) ** (self.gaps / self.gaps[-1]), r), np.zeros(len(r))
        return r, slope

    def precision(self, values: Floats, threads: int = 1) -> Precision:
        r, slope = self._at_gaps(values[0])
        found = np.empty((2, self.pattern.shape[1]))
        log_determinant, log_slope = _tridiagonal(r, slope, self._follows, self._gap_of, found)

        def solve(vector: Floats) -> Floats:
            solved = np.empty(len(vector))
            _correlate(r, self._order, self._follows, self._gap_of, vector, solved)
            return solved

        return Precision(found[0], found[1:], log_determinant, np.array([log_slope]), solve)

    def whitening(self, values: Floats) -> Any:
        from scipy.sparse import coo_array

        r = self._at_gaps(values[0])[0][self._gap_of]
        diagonal = np.ones(len(self._order))
        diagonal[self._follows + 1] = (1 - r * r) ** -0.5
        return coo_array((np.append(diagonal, -r * diagonal[self._follows + 1]), tuple(self.pattern)))

    def correlation(self, values: Floats) -> Floats:
        codes = self.groups.codes
        return self.at_lags(values[0], np.abs(self.points - self.points.T))[0] * (codes[:, None] == codes)


@kernel
def _tridiagonal(r: Floats, slope: Floats, follows: Integers, gap_of: Integers, found: Floats) -> tuple[float, float]:
    """Fill in Q's entries and their slopes, given each gap's correlation. Gives log det Q and its slope."""
    levels, log_determinant, log_slope = found.shape[1] - len(follows), 0.0, 0.0
    for place in range(levels):
        found[0, place], found[1, place] = 1.0, 0.0
    for step in range(len(follows)):
        own, change = r[gap_of[step]], slope[gap_of[step]]
        inverse = 1 / (1 - own * own)
        for place in range(follows[step], follows[step] + 2):
            found[0, place] += own * own * inverse
            found[1, place] += 2 * own * change * inverse * inverse
        found[0, levels + step], found[1, levels + step] = -own * inverse, -(1 + own * own) * change * inverse * inverse
        log_determinant += np.log(inverse)
        log_slope += 2 * own * change * inverse
    return log_determinant, log_slope


@kernel
def _correlate(r: Floats, order: Integers, follows: Integers, gap_of: Integers, vector: Floats, out: Floats) -> None:
    """The correlation matrix times the vector: sums over each level's past, and then over its future."""
    for level in range(len(out)):
        out[level] = vector[level]
    for step in range(len(follows)):
        out[order[follows[step] + 1]] += r[gap_of[step]] * out[order[follows[step]]]
    for step in range(len(follows) - 1, -1, -1):
        own, level = r[gap_of[step]], order[follows[step]]
        out[level] = (1 - own * own) * out[level] + own * out[order[follows[step] + 1]]
