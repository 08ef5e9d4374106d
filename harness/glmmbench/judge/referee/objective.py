"""A log-likelihood plus the model's priors: its value anywhere, and the climb to its optimum."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.log_prior import prior_density, prior_table
from glmmbench.judge.referee.coordinates import Coordinates
from glmmbench.judge.referee.expansion import LEAST_INFORMATION, Expansion, expand_by_differences, in_coordinates
from glmmbench.model.parts import Prior

# Within this squared distance in standard errors, an expansion gives the value to about 1e-5.
_NEAR = 0.05**2
# How far, in the coordinates, an expansion holds for the value and for the curvature.
_SHORT_STEP, _TINY_STEP = 0.01, 0.001
_NO_GAIN = 1e-6


class EndlessClimbError(Exception):
    """The objective has no optimum."""


class Likelihood(Protocol):
    def value(self, point: Floats) -> float: ...

    def expand(self, point: Floats, guide: Floats | None, in_part: bool = False) -> Expansion:
        """`guide` is the information nearby, if any is known. With `in_part`, only the coefficients' is wanted."""


class LogPrior:
    def __init__(self, coordinates: Coordinates, priors: Sequence[Prior]) -> None:
        self._coordinates, self._stated = coordinates, bool(priors)
        self._density = partial(prior_density, prior_table(priors))

    def value(self, values: Floats) -> float:
        return self._density(values)[0] if self._stated else 0.0

    def added_to(self, expansion: Expansion) -> Expansion:
        if not self._stated:
            return expansion
        # Along the user's own coefficients, since it is those that a prior may limit.
        axes = self._coordinates.whitening / np.linalg.norm(self._coordinates.whitening, axis=0)
        density = in_coordinates(self._density, self._coordinates)
        return expansion.plus(expand_by_differences(density, self._coordinates, expansion.point, axes))


class Objective:
    """Methods that agree give near-identical estimates, so one expansion scores them all with no pass over the rows."""

    def __init__(
        self, coordinates: Coordinates, likelihood: Likelihood, runs_off: Callable[[Floats], bool] | None = None
    ) -> None:
        """`runs_off` says of a point that a climb which gets there will not end."""
        self.coordinates, self._runs_off = coordinates, runs_off
        self.prior = LogPrior(coordinates, coordinates.model.priors)
        self.likelihood = likelihood
        self._expansions: list[Expansion] = []
        self._known: dict[bytes, float] = {}

    def loglik(self, point: Floats) -> float:
        """Minus infinity where the likelihood has no value."""
        if not np.isfinite(point).all():
            return -np.inf
        for expansion in reversed(self._expansions):
            if _is_near(step := point - expansion.point, expansion, _SHORT_STEP):
                return expansion.predict(step)
        if (key := point.tobytes()) not in self._known:
            value = self.likelihood.value(point)
            self._known[key] = value if np.isfinite(value) else -np.inf
        return self._known[key]

    def value(self, point: Floats) -> float:
        loglik = self.loglik(point)
        return loglik + self.prior.value(self.coordinates.values(point)) if np.isfinite(loglik) else loglik

    def expand_likelihood(self, point: Floats, guide: Floats | None = None) -> Expansion:
        for known in reversed(self._expansions):
            if _is_near(point - known.point, known, _TINY_STEP):
                return known.moved_to(point)
        expansion = self.likelihood.expand(point, guide)
        if expansion.is_finite():
            self._expansions.append(expansion)
        return expansion

    def climb(self, start: Floats, guide: Floats | None = None) -> Expansion | None:
        """Newton's method to the nearest maximum. None if it finds none."""
        point = start
        almost: Expansion | None = None
        for _ in range(60):
            here = self.prior.added_to(self.expand_likelihood(point, guide))
            if not here.is_finite():
                return None
            # Near a variance of 0 the slope from differences can point the wrong way, and the steps would circle.
            if almost is not None and here.value <= almost.value:
                return almost
            guide = here.information
            sizes, axes = np.linalg.eigh(here.information)
            slopes = axes.T @ here.gradient
            lengths = np.clip(slopes / np.maximum(np.abs(sizes), LEAST_INFORMATION), -2, 2)
            # A variance of 0 is always stationary, and may be a saddle: leave it downhill of the curvature.
            if sizes[0] < -1e-3:
                lengths[0] = np.copysign(max(abs(lengths[0]), min(0.3, (-sizes[0]) ** -0.5)), slopes[0])
            step = axes @ lengths
            if here.predict(step) - here.value < _NO_GAIN and slopes @ lengths < 2 * _NO_GAIN:
                return here
            almost = here if slopes @ lengths < 1e-3 else None
            for _ in range(12):
                if self.value(point + step) > here.value + _NO_GAIN / 10:
                    break
                step = step / 3
            else:
                return almost
            point = point + step
            if self._runs_off and self._runs_off(point):
                raise EndlessClimbError
        return None


def _is_near(step: Floats, expansion: Expansion, longest: float) -> bool:
    return bool(
        not expansion.held.any()
        and np.abs(step).max(initial=0) < longest
        and abs(step @ expansion.information @ step) < _NEAR
    )
