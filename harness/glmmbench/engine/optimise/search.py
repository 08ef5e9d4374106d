"""The search for a model's best optimum: starting points, restarts, and priors with limits."""

from functools import cached_property
from typing import NamedTuple, Protocol, cast, runtime_checkable

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.log_prior import inside_support, prior_table, without_limits
from glmmbench.engine.obstacles import is_mixture
from glmmbench.engine.optimise.conflict import Beliefs, is_strained, starts_towards
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.optimise.newton import (
    Objective,
    Optimum,
    Point,
    SelfContained,
    measure_curvature,
    minimise,
    minimise_whole,
)
from glmmbench.engine.optimise.penalty import Penalised, Spring
from glmmbench.engine.optimise.starts import first_start, other_starts, restarts, shorter_steps
from glmmbench.engine.rows.table import Prepared

_MANY_ROWS = 20_000  # from here on, only a fit that ends at a boundary is worth the search for a rival optimum
_BETTER = 1e-6
_MOST_SWITCHED = 20


class Likelihood(Objective, Protocol):
    prepared: Prepared

    def warm_start(self, x: Floats, coordinates: Coordinates) -> Point:
        """A point from which to minimise: x itself, or a better one if that can be had cheaply."""


@runtime_checkable
class Smoothing(Protocol):
    def other_smoothness(self, point: Point) -> dict[int, float]:
        """By their places in x: the SDs at which smooths may have another optimum."""


class Found(NamedTuple):
    optimum: Optimum
    penalty: float
    """The part of the optimum's value that is not the likelihood."""
    held: tuple[Spring, ...]
    """The parameters that press against a limit of their prior."""


class Search:
    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.prepared, self.model = likelihood, likelihood.prepared, likelihood.prepared.model
        self.coordinates = Coordinates(self.prepared)
        self.optima: list[Found] = []
        """Where each start of the last `best_rival` ended. The same optimum may be there several times."""

    @cached_property
    def _priors(self) -> Floats:
        return prior_table(self.model.priors)

    def best(self, start: Floats | None = None) -> Found:
        """The best optimum from our own starts, or the one nearest to the reported values `start`."""
        if start is not None:
            return self.descend(self.resume(start))
        return self.best_rival(self.descend(first_start(self.prepared, self.coordinates), warm=True))

    def best_rival(self, found: Found) -> Found:
        """`found`, or a better optimum from other starts where the model can have several."""
        self.optima = [found]
        if self._may_have_rivals(found.optimum):
            for x in other_starts(self.prepared, self.coordinates, found.optimum.point.x, not found.optimum.converged):
                found = self._challenge(found, x, warm=True)
        for x in shorter_steps(self.prepared, self.coordinates, found.optimum.point.x):
            rival = self._challenge(found, x)
            if rival is found and self._negative_rows(self.optima[-1]) < self._negative_rows(found):
                rival = _better(self.optima[-1], found)  # mirror images tie, and the positive one is meant
            found = rival
        for x in restarts(self.prepared, found.optimum.point.x):
            found = self._challenge(found, x)
        if self.model.layout.smooths and found.optimum.converged and isinstance(self.likelihood, Smoothing):
            for index, sd in self.likelihood.other_smoothness(found.optimum.point).items():
                x = found.optimum.point.x.copy()
                x[index] = sd
                found = self._challenge(found, x)
        return self._settle_conflict(found) if self.model.priors else found

    def _challenge(self, found: Found, x: Floats, warm: bool = False) -> Found:
        self.optima.append(self.descend(x, warm=warm, known=found.optimum))
        return _better(found, self.optima[-1])

    def _negative_rows(self, found: Found) -> int:
        values = self.coordinates.to_values(found.optimum.point.x)[0]
        return int((self.model.cond.at(values[self.model.layout.cond]) < 0).sum())

    def _settle_conflict(self, found: Found) -> Found:
        """Where a prior and the data disagree, either may give way, and each way can have an optimum of its own."""
        beliefs, point, coordinates = Beliefs(self.model), found.optimum.point, self.coordinates
        if not beliefs.may_split or not np.isfinite(point.value):
            return found
        unpenalised = self.likelihood.evaluate(point.x, point, 1e-3)
        if not (found.held or beliefs.doubted(coordinates.to_values(point.x)[0]) or is_strained(unpenalised)):
            return found
        alone = self._unpenalised(first_start(self.prepared, coordinates), None, True, None)
        estimates = coordinates.to_values(alone.point.x)[0]
        if not (doubted := beliefs.doubted(estimates)):
            return found
        found = self._challenge(found, self.resume(estimates))
        for x in starts_towards(coordinates, self.resume(estimates), doubted):
            found = self._challenge(found, x)
        # A heavy tail lets each parameter side with its prior or with the data, whatever the others do.
        for index in [index for index in doubted if index in beliefs.heavy_tailed][:_MOST_SWITCHED]:
            x = found.optimum.point.x
            value = coordinates.to_values(x)[0][index]
            other_side = max(doubted[index], estimates[index], key=lambda side: abs(side - value))
            found = self._challenge(found, next(starts_towards(coordinates, x, {index: other_side})))
        return found

    def objective(self, springs: tuple[Spring, ...] = ()) -> Objective:
        """The likelihood with any priors, whose limits only these springs hold."""
        if not self.model.priors:
            return self.likelihood
        priors = without_limits(self._priors, self.coordinates.count)[0]
        return Penalised(self.likelihood, self.coordinates, priors, springs)

    def stay_at(self, values: Floats, converged: bool) -> Found:
        """Estimates that were found some other way, with this objective's value and curvature there."""
        _, lower, upper = without_limits(self._priors, len(values))
        x, columns = self.coordinates.from_values(values), self.coordinates.factor_columns
        held = self._springs_at_limits(x, lower + 1e-9, upper - 1e-9)
        objective = self.objective(held)
        point = objective.evaluate(x, None, 1e-3)
        if not np.isfinite(point.value):
            return Found(Optimum(point, x, point.information, False), 0.0, ())
        optimum = measure_curvature(objective, point, columns)._replace(converged=converged)
        return Found(optimum, objective.penalty(values)[0] if isinstance(objective, Penalised) else 0.0, held)

    def resume(self, values: Floats) -> Floats:
        """x for these values, moved off the flat far reaches, from where no gradient leads back."""
        x = self.coordinates.from_values(values)
        for column in self.coordinates.factor_columns:
            x[column[0]] = max(x[column[0]], 0.02)
        if (index := self.model.layout.dispersion) is not None and self.model.family.plain_limit is not None:
            x[index] = min(x[index], 12.0) if self.model.family.plain_limit else max(x[index], -8.0)
        return x

    def descend(
        self,
        x: Floats,
        springs: tuple[Spring, ...] = (),
        near: Point | None = None,
        warm: bool = False,
        known: Optimum | None = None,
    ) -> Found:
        """The optimum below x. A prior's limits are ignored at first; a value found past one is then held at it."""
        columns = self.coordinates.factor_columns
        if not springs and not self.model.priors:
            return Found(self._unpenalised(x, near, warm, known), 0.0, ())
        priors, lower, upper = without_limits(self._priors, len(x))
        values = self.coordinates.to_values(x)[0]
        if not np.array_equal(feasible := inside_support(priors, values), values):
            x = self.coordinates.from_values(feasible)
        held: tuple[Spring, ...] = ()
        for _ in range(2 * len(x) + 1):
            objective = Penalised(self.likelihood, self.coordinates, priors, springs + held)
            optimum = minimise(objective, objective.evaluate(x, near, 1e-3), columns, None if held else known)
            near, x = optimum.point, optimum.point.x
            penalty = objective.penalty(self.coordinates.to_values(x)[0])[0]
            needed = self._springs_at_limits(x, lower, upper)
            if [spring[:2] for spring in needed] == [spring[:2] for spring in held]:
                return Found(optimum, penalty, held)
            held = needed
        return Found(optimum._replace(converged=False), penalty, ())

    def _unpenalised(self, x: Floats, near: Point | None, warm: bool, known: Optimum | None) -> Optimum:
        likelihood, columns = self.likelihood, self.coordinates.factor_columns
        if getattr(likelihood, "is_self_contained", False):
            return minimise_whole(cast(SelfContained, likelihood), x, near, 1e-2 if warm else 1e-3, columns, known)
        start = likelihood.warm_start(x, self.coordinates) if warm else likelihood.evaluate(x, near, 1e-3)
        return minimise(likelihood, start, columns, known)

    def _springs_at_limits(self, x: Floats, lower: Floats, upper: Floats) -> tuple[Spring, ...]:
        values, jacobian = self.coordinates.to_values(x)
        limits, stiffness = np.clip(values, lower, upper), 1e4 * np.sqrt(self.model.nobs)
        outside = np.flatnonzero((values < lower) | (values > upper)).tolist()
        return tuple(
            Spring(index, limits[index], float(np.linalg.norm(jacobian[index])) / stiffness) for index in outside
        )

    def _may_have_rivals(self, optimum: Optimum) -> bool:
        model = self.model
        if not optimum.converged:
            return True
        variances = len(self.coordinates.factor_columns) + (model.family.dispersion is not None)
        if variances < 2 and not (is_mixture(model) or model.layout.has_ties):
            return False
        at_boundary = min(optimum.curvatures[:1].tolist(), default=1.0) < 1e-2 or any(
            abs(optimum.point.x[column[0]]) < 1e-2 for column in self.coordinates.factor_columns
        )
        if at_boundary:
            return True
        return (
            is_mixture(model)
            and model.nobs < _MANY_ROWS
            and (
                variances > 1 or model.family.dispersion is not None or model.layout.zi.stop - model.layout.zi.start > 1
            )
        )


def _better(first: Found, second: Found) -> Found:
    """The lower of two optima; a converged one gives way only to another."""
    if first.optimum.converged != second.optimum.converged:
        return first if first.optimum.converged else second
    return first if first.optimum.point.value <= second.optimum.point.value + _BETTER else second
