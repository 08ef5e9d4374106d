"""The restricted likelihood, from the referee's own expansions.

Integrating out the coefficients adds minus half the log determinant of their information. That is exact for a Gaussian
response, and Laplace's approximation for any other.
"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.judge.referee.expansion import Expansion
from glmmbench.judge.referee.optimum import Optimum
from glmmbench.model.structures._dependent import Dependent

_STEP = 0.1  # in standard errors
_ENDLESS_RANGE = 10.0  # times the data's extent, and the range by maximum likelihood
_UNBOUNDED = 1e-2  # a coefficient with less information runs off, and says nothing of the variances
# Outside Gaussian models, fair versions of the restricted likelihood differ: in their optimum, by this many standard
# errors, and in what they multiply an error by, as these powers of it do.
_DOUBT, _POWERS = 0.2, (0.7, 1.4)
_MOST_GROWTH = 1.5  # past this the data hardly bound a variance, and any larger error is as good


class Restricted:
    """Of the likelihood that has this optimum."""

    def __init__(self, optimum: Optimum) -> None:
        self._optimum, self._objective, coordinates = optimum, optimum.objective, optimum.objective.coordinates
        model, count = coordinates.model, coordinates.coefficients
        is_integrated = np.zeros(coordinates.size, bool)
        for name in {block.predictor for block in model.layout.blocks} or {"cond"}:
            is_integrated[model.layout.fixed[name]] = True
        sizes, axes = np.linalg.eigh(optimum.top.information[np.ix_(is_integrated, is_integrated)])
        self._axes = np.eye(coordinates.size)[:, is_integrated] @ axes[:, sizes > _UNBOUNDED]
        self._constant = count * np.log(2 * np.pi) / 2 - np.linalg.slogdet(coordinates.whitening[:count, :count])[1]

    def in_coefficients(self, point: Floats) -> Expansion:
        """For a Gaussian response, whose adjustment does not depend on the coefficients."""
        plain = self._plain(point, in_part=True)
        return plain._replace(value=plain.value + self._adjustment(plain))

    def runs_off(self, point: Floats) -> bool:
        """It is blind to the overall level, so a field with a trend gains without end as its range and its SD grow."""
        coordinates = self._objective.coordinates
        values, plain = coordinates.values(point), self._optimum.values
        return any(
            values[place][-1] > _ENDLESS_RANGE * max(structure.extent, plain[place][-1])
            for term, _, place in coordinates.layout.blocks
            if isinstance(structure := term.structure, Dependent) and structure.has_lone_range
        )

    def growths(self, values: Floats | None) -> Floats:
        """For each parameter, the least and the most that the restricted likelihood multiplies its error by.

        `values` are where a fit says that the optimum is. They are moved towards it unless they are close already.
        """
        top, coordinates = self._optimum.top, self._objective.coordinates
        here = top if values is None else self._with_priors(self._plain(coordinates.point(values)))
        if here.is_finite() and (step := self._step(here)).any():
            here = self._with_priors(self._plain(here.point + step, in_part=True))
        after, before = (np.linalg.pinv(self._block(each if each.is_finite() else top)) for each in (here, top))
        to_user = coordinates.colouring @ self._axes
        squares = 1 + (to_user @ (after - before) * to_user).sum(axis=1) / self._optimum.se**2
        growths = np.sqrt(np.where(squares > 0, squares, 1.0))
        ranges = np.sort(np.power.outer(growths, _POWERS))
        ranges[growths > _MOST_GROWTH] = _MOST_GROWTH ** _POWERS[0], np.inf
        return ranges

    def _step(self, here: Expansion) -> Floats:
        """Newton's in each variance parameter, with the coefficients following, less what is in doubt."""
        count, information = self._objective.coordinates.coefficients, here.information
        inverse = np.linalg.pinv(information[:count, :count], rcond=1e-9, hermitian=True)
        paths = np.hstack([-information[count:, :count] @ inverse, np.eye(len(information) - count)])

        def adjustment(shift: Floats) -> float:
            return self._adjustment(self._with_priors(self._plain(here.point + shift, in_part=True)))

        step = np.zeros(len(information))
        centre = adjustment(step)
        for path in paths:
            unit = path / np.sqrt(max(abs(path @ information @ path), 1.0))  # about one standard error
            slope = here.gradient @ unit + (adjustment(_STEP * unit) - centre) / _STEP
            if _DOUBT < abs(slope) < np.inf:
                step += np.copysign(min(abs(slope) - _DOUBT, 1.0), slope) * unit
        return step

    def _plain(self, point: Floats, in_part: bool = False) -> Expansion:
        return self._objective.likelihood.expand(point, self._optimum.top.information, in_part)

    def _with_priors(self, expansion: Expansion) -> Expansion:
        return self._objective.prior.added_to(expansion)

    def _block(self, expansion: Expansion) -> Floats:
        return self._axes.T @ expansion.information @ self._axes

    def _adjustment(self, expansion: Expansion) -> float:
        sign, logarithm = np.linalg.slogdet(self._block(expansion))
        return self._constant - logarithm / 2 if sign > 0 else -np.inf
