"""EM for zero inflation: weigh each zero by its chance of being structural, refit the two parts apart, and repeat.

The weights are taken at the random effects' conditional modes, so the fixed point lies a little away from the
likelihood's optimum. It is reported as it is. Its standard errors come from the marginal likelihood's Hessian there,
since those of the two weighted fits would treat the weights as known.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from glmmbench.arrays import Floats
from glmmbench.contract import Fit
from glmmbench.engine.laplace.fit import compile_laplace
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.optimise.result import group_modes, to_fit
from glmmbench.engine.optimise.search import Found, Search
from glmmbench.engine.optimise.starts import first_start
from glmmbench.engine.rows.derivatives import log_density
from glmmbench.model.distribution import Distribution
from glmmbench.model.model import Model

# Nearly all zeros start as structural. Otherwise an observation-level effect bends to explain each one, and keeps it.
_START = 6.0
_MOST_CYCLES = 300  # of three steps each
_SETTLED = 1e-6  # the change of all weights together in one step, per square root of their number
_STALLED = "EM had not reached a fixed point after {steps} steps, so these numbers are not to be used."
_NO_ERRORS = "The likelihood has no peak near EM's fixed point, which therefore has no standard errors."


class _Part:
    """One of the two fits. Each starts where the last one ended."""

    def __init__(self, model: Model, threads: int) -> None:
        self.search = Search(LaplaceObjective(model, threads=threads))
        self.rows = self.search.prepared.table.likelihood
        self.found: Found | None = None

    def refit(self) -> tuple[Floats, Distribution]:
        """The reported values, and the distribution at the modes."""
        search = self.search
        if self.found is None or not self.found.optimum.converged:
            self.found = search.descend(first_start(search.prepared, search.coordinates))
        else:
            self.found = search.descend(self.found.optimum.point.x, near=self.found.optimum.point)
        x, modes = self.found.optimum.point.x, self.found.optimum.point.state
        values = search.coordinates.to_values(x)[0]
        effects = group_modes(search, x, modes.values + (x - modes.x) @ modes.slopes)
        return values, Distribution.of(search.model, values, effects)


class _Steps:
    def __init__(self, model: Model, threads: int) -> None:
        self.model, self.count = model, 0
        self.zeros = np.flatnonzero(model.y == 0)
        self.in_zero_part = np.array([parameter.predictor == "zi" for parameter in model.parameters])
        self.values = np.full(len(model.parameters), np.nan)
        self.weights = np.ones(model.nobs) if model.weights is None else model.weights
        self.counts = _Part(model.replace(zi=None, weights=self.weights), threads)
        self.structure = _Part(_logistic_model(model, self.in_zero_part), threads)

    def __call__(self, log_odds: Floats) -> Floats:
        """From each zero's log odds of being structural to the next."""
        structural = np.zeros(self.model.nobs)
        structural[self.zeros] = expit(log_odds)
        self.counts.rows.weights[:] = self.counts.search.prepared.in_order(self.weights * (1 - structural))
        self.structure.rows.y[:] = self.structure.search.prepared.in_order(structural)
        self.values[~self.in_zero_part], counts = self.counts.refit()
        self.values[self.in_zero_part], zeros = self.structure.refit()
        self.count += 1
        return self.expect(counts, zeros.predictors["cond"])

    def expect(self, counts: Distribution, zeta: Floats) -> Floats:
        return np.clip(zeta[self.zeros] - log_density(counts.take(self.zeros), np.zeros(len(self.zeros))), -40, 40)

    @property
    def converged(self) -> bool:
        return all(part.found and part.found.optimum.converged for part in (self.counts, self.structure))


def _logistic_model(model: Model, in_zero_part: np.ndarray) -> Model:
    place = np.cumsum(in_zero_part) - 1
    priors = [
        replace(prior, parameters=tuple(place[list(prior.parameters)].tolist()))
        for prior in model.priors
        if in_zero_part[prior.parameters[0]]
    ]
    parts = {"y": (model.y == 0) / 2, "trials": np.ones(model.nobs), "predictors": {"cond": model.zi}}
    return model.replace(family="binomial", priors=priors, sampling_priors=(), **parts)


def _fixed_point(step: _Steps) -> bool:
    """Varadhan and Roland's squared extrapolation: two steps, a jump along them, and a step to steady it."""
    current, longest = step(np.full(len(step.zeros), _START)), 4.0
    for _ in range(_MOST_CYCLES):
        first = step(current)
        moved = expit(first) - expit(current)
        if not np.abs(moved).sum() > _SETTLED * np.sqrt(len(moved)) * min(1.0, expit(first).sum() + 1e-3):
            return step.converged and bool(np.isfinite(moved.sum()))
        change = first - current
        bend = step(first) - first - change
        matters = expit(first) * expit(-first)  # the log odds of a zero that is surely structural can do as they like
        ratio = np.sqrt((matters @ change**2) / (matters @ bend**2 + 1e-300))
        length = min(max(ratio, 1.0), longest)
        longest *= 4 if length == longest else 1
        current = step(current + np.clip(2 * length * change + length**2 * bend, -5, 5))
    return False


def fit_em(model: Model, threads: int = 1) -> Fit:
    steps = _Steps(model, threads)
    settled = _fixed_point(steps)
    search = Search(LaplaceObjective(model, threads=threads))
    found = search.stay_at(steps.values, settled)
    details = {"steps": steps.count}
    fit = to_fit(search, found, details, _STALLED.format(steps=steps.count))
    has_errors = fit.se is not None and np.isfinite(np.delete(fit.se, fit.at_boundary)).all()
    if fit.estimates is None or (settled and not has_errors):
        return Fit(model, steps.values, None, fit.loglik, "not_converged", (_NO_ERRORS,), details=details)
    return fit


def em_steps(model: Model, values: Floats, count: int) -> Floats:
    """Where `count` plain steps lead from these values. NaN if the likelihood has no value there."""
    search = Search(LaplaceObjective(model))
    point = search.likelihood.evaluate(search.coordinates.from_values(values), None, 1e-8)
    steps = _Steps(model, 1)
    if np.isfinite(point.value):
        whole = Distribution.of(model, values, group_modes(search, point.x, point.state.values))
        log_odds = steps.expect(whole.without("zi"), whole.predictors["zi"])
        for _ in range(count):
            log_odds = steps(log_odds)
    return steps.values


def compile_em(model: Model) -> None:
    for part in (model, model.replace(zi=None), _logistic_model(model.replace(priors=()), np.zeros(0, bool))):
        compile_laplace(part)
    log_density(Distribution.of(model, np.ones(len(model.parameters))), model.y)
