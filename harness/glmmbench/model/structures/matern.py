"""matern(x, y|year, nu = 1.5): a smooth field with Matérn's correlation, exact or approximated on knots."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel
from glmmbench.compiled.vector_math import exp
from glmmbench.errors import InputError
from glmmbench.formula.factors import Factor
from glmmbench.model.parameters import POSITIVE
from glmmbench.model.structures._dependent import Dependent, Precision
from glmmbench.model.structures._knots import NONE_GIVEN, Block, Cover, blocks_of, blocks_of_new, cover
from glmmbench.model.structures._vecchia import Conditionals

EXACT_BY_DEFAULT, MOST_EXACT = 1000, 4000
"""Places in one group. Several may cost as much: the same sum of cubes, and four times the sum of squares."""
MOST_PLACES, MOST_KNOTS = 200_000, 10_000
_KRIGED_EXACTLY = 1500  # fitted and new places together
_SKETCHED_EXACT, _SKETCHED, _SAMPLE = 300, 4000, 10  # places in one group; and one in so many is kept
_POLYNOMIALS = {0.5: (0.0, 0.0), 1.5: (1.0, 0.0), 2.5: (1.0, 1 / 3)}
# Added to each variance, to keep Q finite where places nearly coincide or the range is far beyond them.
JITTER, _JITTER_ON_KNOTS = 1e-7, 1e-5


class Matern(Dependent):
    name, example = "matern", "matern(x, y)"
    axes = range(1, 4)
    options: ClassVar[Mapping[str, Any]] = {"nu": 1.5, "exact": None, "knots": None}
    rough_options: ClassVar[Mapping[str, Any]] = {"exact": False, "knots": None}
    words = "a Matérn field"
    own = (("range", POSITIVE),)

    def __init__(self, groups: Factor, points: Floats, options: Mapping[str, Any], fitted: Self | None = None) -> None:
        """The first levels are those of any `fitted` field, and keep their distribution."""
        super().__init__(groups, points, options)
        self._fitted, sizes = fitted, np.bincount(groups.codes)
        self._members = np.split(np.argsort(groups.codes, kind="stable"), sizes.cumsum()[:-1])
        self._last: tuple[float, Precision, Floats] | None = None
        self.is_exact: bool = fitted.is_exact if fitted else _is_to_be_exact(sizes, options)
        self.note = f"{len(points):,} places, with their exact correlations"
        if fitted:
            self.approximation = fitted.approximation
        elif not self.is_exact:
            self.approximation = "knots"
            on_knots = f"on {sum(len(each.knots) for each in self._covers.values()):,} knots"
            self.note = f"{len(points):,} places, approximated {on_knots}"
            self.words = f"a Matérn field (in a block Vecchia approximation {on_knots})"

    def with_levels(self, groups: Factor, points: Floats) -> Self:
        return type(self)(groups, points, self.given, self)

    def sampled_levels(self) -> NDArray[np.bool_] | None:
        if max(map(len, self._members)) < (_SKETCHED_EXACT if self.is_exact else _SKETCHED):
            return None
        return np.random.default_rng(0).integers(1 if self.is_exact else _SAMPLE, size=len(self.points)) == 0

    def __getstate__(self) -> dict[str, Any]:
        """Without what is large and soon made again."""
        return {name: value for name, value in vars(self).items() if name != "_conditionals"} | {"_last": None}

    @cached_property
    def _covers(self) -> dict[int, Cover]:
        wanted = len(self.points) if self.is_exact else self.given["knots"] and int(self.given["knots"])
        return {group: cover(self.points, own, wanted) for group, own in enumerate(self._members) if len(own)}

    @cached_property
    def _blocks(self) -> list[Block]:
        fitted, sizes = self._fitted, np.bincount(self.groups.codes)
        if self.is_exact and (not fitted or _costs_less(sizes, _KRIGED_EXACTLY)):
            return [Block(NONE_GIVEN, members) for members in self._members if len(members)]
        if not fitted:
            return [block for covered in self._covers.values() for block in blocks_of(self.points, covered)]
        blocks, known = list(fitted._blocks), len(fitted.points)
        if len(self.points) - known > MOST_PLACES:
            raise InputError(f"A field is summed over at most {MOST_PLACES:,} new places at once.")
        for group, members in enumerate(self._members):
            if len(new := members[members >= known]) and group in fitted._covers:
                blocks += blocks_of_new(self.points, fitted._covers[group], new)
            elif len(new):
                blocks += blocks_of(self.points, cover(self.points, new))
        return blocks

    @cached_property
    def _conditionals(self) -> Conditionals:
        return Conditionals(self._blocks, self.points, self._jitter)

    @property
    def pattern(self) -> Integers:  # type: ignore[override]
        return self._conditionals.pattern

    @property
    def _jitter(self) -> float:
        return JITTER if self.is_exact else _JITTER_ON_KNOTS

    def start(self) -> list[float]:
        samples = (self.points[members[:: 1 + len(members) // 200]] for members in self._members if len(members))
        return [max(float(cdist(sample, sample).mean()) for sample in samples) / 4]

    def _at(self, reach: float, threads: int = 1) -> tuple[Precision, Floats]:
        if not (last := self._last) or last[0] != reach:
            nu = self.given["nu"]
            correlate = partial(_correlate, (2 * nu) ** 0.5 / reach, *_POLYNOMIALS[nu])
            self._last = last = reach, *self._conditionals.precision(correlate, threads)
        return last[1:]

    def precision(self, values: Floats, threads: int = 1) -> Precision:
        return self._at(values[0], threads)[0]

    def whitening(self, values: Floats) -> Any:
        return self._conditionals.whitening(self._at(values[0])[1])

    def coloured(self, values: Floats, white: Floats) -> Floats:
        return self._conditionals.coloured(self._at(values[0])[1], white)

    def correlation(self, values: Floats) -> Floats:
        from scipy.special import gamma, kv

        nu = self.given["nu"]
        scaled = cdist(self.points, self.points) * (2 * nu) ** 0.5 / values[0] + 1e-30
        exact, implied = 2 ** (1 - nu) / gamma(nu) * scaled**nu * kv(nu, scaled), np.zeros(scaled.shape)
        np.fill_diagonal(exact, 1 + self._jitter)
        for given, own in self._blocks:  # each is its kriging from the given places, plus that kriging's error
            weights = np.linalg.solve(exact[np.ix_(given, given)], exact[np.ix_(given, own)]).T
            implied[own] = inherited = weights @ implied[given]
            implied[:, own] = inherited.T
            surplus = inherited[:, given] - exact[np.ix_(own, given)]
            implied[np.ix_(own, own)] = exact[np.ix_(own, own)] + surplus @ weights.T
        return implied


@kernel
def _correlate(rate: float, p: float, q: float, distances: Floats, correlations: Floats, slopes: Floats) -> None:
    """(1 + p a + q a²) exp(-a) at a = rate × distance, and its slope in the log of the range."""
    for pair in range(len(distances)):
        a = min(rate * distances[pair], 200.0)
        decay = exp(-a)
        correlations[pair] = (1 + a * (p + a * q)) * decay
        slopes[pair] = a * (1 - p + a * (p - 2 * q + a * q)) * decay


def _costs_less(sizes: Integers, places: int) -> bool:
    return bool((sizes**3.0).sum() <= places**3 and sizes @ sizes <= 4 * places**2)


def _is_to_be_exact(sizes: Integers, options: Mapping[str, Any]) -> bool:
    exact, knots, places = options["exact"], options["knots"], sizes.sum()
    if not isinstance(options["nu"], float) or options["nu"] not in _POLYNOMIALS:
        raise InputError("The smoothness nu is 0.5, 1.5 or 2.5.")
    if not (exact is None or isinstance(exact, bool)):
        raise InputError("exact is TRUE or FALSE.")
    if knots is not None and not (isinstance(knots, float) and 20 <= knots <= MOST_KNOTS and knots.is_integer()):
        raise InputError(f"knots is a whole number from 20 to {MOST_KNOTS:,}.")
    if exact and knots:
        raise InputError("An exact field has no knots. Give one of the two.")
    if sizes.max() < 2:
        raise InputError("No group has two different places, so nothing shows how places are correlated.")
    if places > MOST_PLACES:
        raise InputError(f"This field has {places:,} places, and the limit is {MOST_PLACES:,}. Round the coordinates.")
    if exact and not _costs_less(sizes, MOST_EXACT):
        raise InputError(f"This field has {places:,} places, and an exact one may have {MOST_EXACT:,} in one group.")
    return exact if exact is not None else not knots and _costs_less(sizes, EXACT_BY_DEFAULT)


STRUCTURE = Matern
