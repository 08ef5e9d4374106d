"""matern(x, y|year, nu = 1.5): a smooth field, with the exact Matérn correlation between its places."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import lapack, solve_triangular

from glmmbench.arrays import Floats
from glmmbench.errors import InputError
from glmmbench.formula.factors import Factor
from glmmbench.model.parameters import POSITIVE
from glmmbench.model.structures._dependent import Dependent, Precision

MOST_PLACES = 2000
"""In one group, or the same sum of squares in several."""
# The correlation is a polynomial in a = sqrt(2 nu) d / range, times exp(-a). Then minus a times its slope in a.
_POLYNOMIALS: dict[float, tuple[list[float], list[float]]] = {
    0.5: ([1], [1, 0]),
    1.5: ([1, 1], [1, 0, 0]),
    2.5: ([1 / 3, 1, 1], [1 / 3, 1 / 3, 0, 0]),
}
_JITTER = 1e-7  # keeps Q finite where places nearly coincide, or the range is far beyond them


class Matern(Dependent):
    name, example = "matern", "matern(x, y)"
    axes = range(1, 4)
    options: ClassVar[Mapping[str, Any]] = {"nu": 1.5}
    words = "a Matérn field"
    own = (("range", POSITIVE),)

    def __init__(self, groups: Factor, points: Floats, options: Mapping[str, Any]) -> None:
        from scipy.spatial.distance import cdist

        super().__init__(groups, points, options)
        if options["nu"] not in _POLYNOMIALS:
            raise InputError("The smoothness nu is 0.5, 1.5 or 2.5.")
        sizes = np.bincount(groups.codes)
        if sizes @ sizes > MOST_PLACES**2:
            raise InputError(f"This field has {len(points):,} places, and the limit is {MOST_PLACES:,} in one group.")
        if sizes.max() < 2:
            raise InputError("No group has two different places, so nothing shows how places are correlated.")
        by_group = np.split(np.argsort(groups.codes, kind="stable"), sizes.cumsum()[:-1])
        self._members = [members for members in by_group if len(members)]
        self._distances = [cdist(points[members], points[members]) for members in self._members]
        self._lower = [np.tri(len(members), dtype=bool) for members in self._members]
        self.pattern = np.hstack(
            [members[np.array(lower.nonzero())] for members, lower in zip(self._members, self._lower, strict=True)]
        )

    def start(self) -> list[float]:
        return [max(float(distances.mean()) for distances in self._distances) / 4]

    def _within(self, distances: Floats, reach: float) -> tuple[Floats, Floats]:
        """One group's correlations, and their slopes in the log of the range."""
        scaled = np.minimum(distances * ((2 * self.given["nu"]) ** 0.5 / reach), 200.0)
        decay = np.exp(-scaled)
        correlation, slope = (np.polyval(powers, scaled) * decay for powers in _POLYNOMIALS[self.given["nu"]])
        np.fill_diagonal(correlation, 1 + _JITTER)
        return correlation, slope

    def precision(self, values: Floats) -> Precision:
        entries, slopes, correlations, log_determinant, trace = [], [], [], 0.0, 0.0
        for distances, lower in zip(self._distances, self._lower, strict=True):
            correlation, slope = self._within(distances, values[0])
            factor, failed = lapack.dpotrf(correlation, lower=True)
            log_determinant += np.nan if failed else -2 * np.log(factor.diagonal()).sum()
            half = lapack.dpotri(factor, lower=True)[0]
            inverse = np.where(lower, half, half.T)
            moved = inverse @ slope
            trace += moved.trace()
            entries.append(inverse[lower])
            slopes.append(-(moved @ inverse)[lower])
            correlations.append(correlation)

        def solve(vector: Floats) -> Floats:
            solved = np.empty(len(vector))
            for members, correlation in zip(self._members, correlations, strict=True):
                solved[members] = correlation @ vector[members]
            return solved

        return Precision(
            np.concatenate(entries), np.concatenate(slopes)[None], log_determinant, np.array([-trace]), solve
        )

    def whitening(self, values: Floats) -> Any:
        from scipy.sparse import coo_array

        factors = [np.linalg.cholesky(self._within(distances, values[0])[0]) for distances in self._distances]
        inverses = [solve_triangular(factor, np.eye(len(factor)), lower=True) for factor in factors]
        entries = [inverse[lower] for inverse, lower in zip(inverses, self._lower, strict=True)]
        return coo_array((np.concatenate(entries), tuple(self.pattern)))

    def correlation(self, values: Floats) -> Floats:
        from scipy.special import gamma, kv

        nu, codes = self.given["nu"], self.groups.codes
        scaled = np.linalg.norm(self.points[:, None] - self.points, axis=2) * (2 * nu) ** 0.5 / values[0] + 1e-30
        return 2 ** (1 - nu) / gamma(nu) * scaled**nu * kv(nu, scaled) * (codes[:, None] == codes)


STRUCTURE = Matern
