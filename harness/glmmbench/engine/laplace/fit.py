"""Maximum likelihood, or the MAP, by the Laplace approximation. Without random effects it is exact."""

from collections.abc import Callable
from functools import cache

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Fit
from glmmbench.contract.notes import NOT_CONVERGED, SPIKES
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.laplace.scouted import scouted
from glmmbench.engine.log_prior import prior_density, prior_table
from glmmbench.engine.obstacles import SolverName, is_mixture, laplace_is_exact, suits_cross_products
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.optimise.newton import Optimum, Point, approach, descent_from
from glmmbench.engine.optimise.result import log_likelihood, to_fit
from glmmbench.engine.optimise.search import Found, Search
from glmmbench.engine.optimise.starts import first_start
from glmmbench.engine.restricted.objective import RestrictedObjective
from glmmbench.engine.restricted.ranges import best_within_limits
from glmmbench.model.model import Model


def fit_laplace(model: Model, solver: SolverName | None = None, threads: int = 1, start: Floats | None = None) -> Fit:
    """`solver` is picked by structure unless given. With `start`, finds the optimum nearest to those values.

    A fit from cross-products needs no start, and seeks the best optimum.
    """
    if solver is None and (fit := by_cross_products(model, threads)):
        return fit
    objective = LaplaceObjective(model, solver, threads)
    restricted = RestrictedObjective(objective) if model.reml else None
    search = Search(restricted or scouted(objective))
    found = best_within_limits(search, Search(objective), start) if restricted else search.best(start)
    details: dict[str, object] = {"evaluations": objective.evaluations}
    if model.layout.blocks:
        details["solver"] = objective.solver_name
    may_spike = is_mixture(model) and bool(model.layout.blocks)
    failure = NOT_CONVERGED + SPIKES if may_spike else NOT_CONVERGED
    fit = to_fit(search, found, details, failure, objective="exact" if laplace_is_exact(model) else "laplace")
    return restricted.with_errors(fit, found) if restricted else fit


def by_cross_products(model: Model, threads: int = 1, blended: bool = False) -> Fit | None:
    """The Gaussian engine's fit, if it has one. No other model imports that engine."""
    return _fit_gaussian()(model, threads, blended) if suits_cross_products(model) else None


@cache
def _fit_gaussian() -> Callable[[Model, int, bool], Fit | None]:
    from glmmbench.engine.gaussian.fit import fit_gaussian

    return fit_gaussian


def compile_laplace(model: Model, solver: SolverName | None = None) -> None:
    """Compile what this model's fit needs, or load it from disk."""
    objective = LaplaceObjective(model, solver)
    search = Search(objective)
    x = first_start(search.prepared, search.coordinates)
    point = approach(objective, scouted(objective).evaluate(x, None, 1.0), (), np.inf)
    if objective.is_self_contained:
        objective.answer_all(descent_from(objective, x, ())._replace(enough=np.inf), None, 1.0)
    to_fit(search, Found(Optimum(point, np.ones(len(x)), np.eye(len(x)), False), 0.0, ()), {})
    if model.priors:
        prior_density(prior_table(model.priors), x)


class LaplaceEvaluator:
    """values -> the log-likelihood without priors, and its gradient. Minus infinity at a rejected spike.

    The gradient is NaN for the SDs and correlations of a term whose covariance is singular.
    """

    def __init__(self, model: Model) -> None:
        self._objective = LaplaceObjective(model)
        self._coordinates = Coordinates(self._objective.prepared)
        self._last: Point | None = None

    def __call__(self, values: Floats) -> tuple[float, Floats]:
        point = self._objective.evaluate(self._coordinates.from_values(values), self._last, 1e-9)
        if not np.isfinite(point.value):
            return -np.inf, np.full(len(values), np.nan)
        self._last, self._to_x = point, self._coordinates.inverse_jacobian(point.x)
        return log_likelihood(self._objective.prepared, point.value), -point.gradient @ self._to_x

    def linear_information(self) -> Floats:
        """Of a Gaussian model's coefficients, at the last values that were not rejected."""
        assert self._last is not None
        own = (self._coordinates.layout.cond,) * 2
        return np.asarray(self._to_x[own].T @ self._last.information[own] @ self._to_x[own])
