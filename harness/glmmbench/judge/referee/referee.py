"""One model's objectives and their optima, each worked out when it is first needed."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.laplace.fit import fit_laplace
from glmmbench.engine.obstacles import is_mixture
from glmmbench.judge.referee.coordinates import Coordinates
from glmmbench.judge.referee.dense import is_within_reach
from glmmbench.judge.referee.expected import ExpectedLaplace, can_use_expected_weights
from glmmbench.judge.referee.factors import SeveralFactors, can_integrate_given_others
from glmmbench.judge.referee.laplace import laplace_likelihood
from glmmbench.judge.referee.linear import Linear
from glmmbench.judge.referee.objective import EndlessClimbError, Objective
from glmmbench.judge.referee.optimum import Optimum, find_optimum
from glmmbench.judge.referee.quadrature import Quadrature, can_integrate, grouping_factors, observation_effect
from glmmbench.judge.referee.restricted import Restricted
from glmmbench.model.model import Model

_MOST_DOUBT = 0.005
# In standard errors and in the log-likelihood: what Laplace over the other factors may leave where it looks harmless.
_LEAST_DOUBT = 0.1
_BLINDING_DOUBT, _FAR = 0.5, 1.0
# With fewer trials than this for each level, Laplace can be far off on a logit scale.
_SMALL_GROUP = 5


class NearlyExact(NamedTuple):
    """The optimum by quadrature over one factor and Laplace over the others, and how far off the exact one may lie."""

    optimum: Optimum
    scored_by: str
    estimate_doubt: float
    """In standard errors."""
    loglik_doubt: float


class Referee:
    """`candidates` are places to climb from. None is trusted: each counts only for its score.

    `integrated` are those that came from quadrature. Where it has only Laplace, they can cast doubt on that.
    """

    def __init__(self, model: Model, candidates: Sequence[Floats] = (), integrated: Sequence[Floats] = ()) -> None:
        self._integrated = integrated
        self.model = model
        self.coordinates = Coordinates(model)
        self._candidates = candidates
        self.laplace_is_exact = not model.layout.blocks or (model.family.is_linear and model.zi is None)
        self.laplace_has_spikes = is_mixture(model) and bool(observation_effect(model))
        """A zero's integrand can then be flat at its mode, where the Laplace value rises without bound."""

    @cached_property
    def exact(self) -> Optimum | None:
        """None where the integrals are out of reach, or do not settle."""
        if self.model.layout.is_dependent or not can_integrate(self.model):
            return None
        optimum = find_optimum(Objective(self.coordinates, self._quadrature), self._starts)
        return optimum if self._quadrature.doubt < _MOST_DOUBT else None

    @cached_property
    def laplace(self) -> Optimum | None:
        if self.laplace_is_exact and self.exact:
            return self.exact
        guide = self.exact.top.information if self.exact else None
        return find_optimum(Objective(self.coordinates, laplace_likelihood(self.coordinates)), self._starts, guide)

    @cached_property
    def laplace_expected(self) -> Optimum | None:
        """With the expected weights in the determinant. None where that is out of reach."""
        if not (self.laplace and self.model.layout.blocks and can_use_expected_weights(self.model)):
            return None
        objective = Objective(self.coordinates, ExpectedLaplace(self.coordinates))
        return find_optimum(objective, [self.laplace.values], self.laplace.top.information)

    @cached_property
    def expected_errors(self) -> Floats | None:
        """Of the mean's coefficients, by the expected information, which R's glm and most textbooks use."""
        family = self.model.family
        if not self.best or not can_use_expected_weights(self.model) or family.quasi or family.is_linear:
            return None
        return ExpectedLaplace(self.coordinates).errors(self.best.top.point)

    @cached_property
    def nearly_exact(self) -> NearlyExact | None:
        """For several factors, of which it integrates the one where Laplace is worst. None if that is out of reach."""
        model, factors = self.model, grouping_factors(self.model)
        if len(factors) < 2 or model.layout.is_dependent or self.laplace_is_exact or self.laplace_has_spikes:
            return None
        if not (laplace := self.laplace):
            return None
        if not any(can_integrate_given_others(model, factor) for factor in factors):
            return None
        alone = [Quadrature(self.coordinates, factor) for factor in factors]
        index = int(np.argmax([quadrature.laplace_error(laplace.top.point) for quadrature in alone]))
        if not can_integrate_given_others(model, worst := factors[index]):
            return None
        likelihood = SeveralFactors(self.coordinates, worst, laplace)
        starts = [laplace.values, *self._candidates]
        optimum = find_optimum(Objective(self.coordinates, likelihood), starts, laplace.top.information)
        if optimum is None or not likelihood.doubt < _MOST_DOUBT:
            return None
        # What is left of Laplace's error is taken as what was removed, in proportion to the factors' own errors.
        errors = [quadrature.laplace_error(optimum.top.point) for quadrature in alone]
        share = (sum(errors) - errors[index]) / max(*errors, 1e-12)
        moved = optimum.standing(laplace.values)
        change = abs(moved.loglik - laplace.objective.loglik(laplace.top.point))
        return NearlyExact(
            optimum,
            f"quadrature over {worst[0].term.group} ({likelihood.nodes} nodes) and Laplace over the other factors",
            _LEAST_DOUBT + 2 * share * float(moved.error),
            _LEAST_DOUBT + change + sum(errors),
        )

    @cached_property
    def restricted(self) -> Optimum | None:
        """The optimum of a Gaussian model's restricted likelihood, if it has one."""
        if not (plain := self.best):
            return None
        restricted = Restricted(plain)
        objective = Objective(
            self.coordinates, Linear(self.coordinates, restricted.in_coefficients), restricted.runs_off
        )
        starts = [
            values for values in (plain.values, *self._candidates) if np.isfinite(self.coordinates.point(values)).all()
        ]
        starts.sort(key=lambda values: -objective.value(self.coordinates.point(values)))
        try:
            return find_optimum(objective, starts, plain.top.information)
        except EndlessClimbError:
            return None

    @property
    def has_only_laplace(self) -> bool:
        return not (self.exact or self.nearly_exact or self.laplace_is_exact)

    @property
    def is_blind(self) -> bool:
        """It leans on Laplace over small binary groups or dependent levels, and so may be far from the exact answer."""
        if self.exact or self.laplace_is_exact:
            return False
        if self.nearly_exact and self.nearly_exact.estimate_doubt <= _BLINDING_DOUBT:
            return False
        return self.model.layout.has_ties or self._has_small_groups  # a dependent level is often one row

    @cached_property
    def distrusts_laplace(self) -> bool:
        """It has only Laplace, and cause to think that far off: a fit by quadrature, or else small binary groups."""
        if not (self.has_only_laplace and self.laplace):
            return False
        distances = [self.laplace.distances(values, self.laplace.values).max() for values in self._integrated]
        return bool(min(distances) >= _FAR) if distances else self._has_small_groups

    def loglik_doubt(self, of_exact: bool) -> float:
        """How far the exact log-likelihood, or else Laplace's, may lie from the value that it has for that."""
        if not of_exact:
            return 0.0 if self.laplace else np.inf
        return self.nearly_exact.loglik_doubt if self.nearly_exact else np.inf if self.has_only_laplace else 0.0

    @property
    def _has_small_groups(self) -> bool:
        model = self.model
        levels = max((np.unique(block.term.codes).size for block in model.layout.blocks), default=0)
        return bool(model.family.response.has_trials and levels * _SMALL_GROUP > model.trials.sum())

    @property
    def best(self) -> Optimum | None:
        """The optimum of the objective that every method is scored on; None if there is no fair one."""
        if self.nearly_exact:
            return self.nearly_exact.optimum
        return self.exact or (None if self.laplace_has_spikes else self.laplace)

    @property
    def scored_by(self) -> str:
        if self.nearly_exact:
            return self.nearly_exact.scored_by
        if not self.best:
            return ""
        if not self.exact:
            doubts = [] if self.laplace_is_exact else ["the integrals are out of reach"]
            if self.model.layout.is_dependent and not is_within_reach(self.model):
                doubts.append("too many effects for the referee's own, so it is our engine's")
            if any(block.term.structure.approximation for block in self.model.layout.blocks):
                doubts.append("the field is approximated on knots")
            return f"Laplace ({'; '.join(doubts)})" if doubts else "Laplace"
        return f"quadrature ({self._quadrature.nodes} nodes)" if self.model.layout.blocks else "closed form"

    @cached_property
    def _quadrature(self) -> Quadrature:
        return Quadrature(self.coordinates)

    @cached_property
    def _starts(self) -> list[Floats]:
        """With a fit of our own, in case every method stopped at the same lesser optimum."""
        own = fit_laplace(self.model.replace(reml=False)).estimates
        return [*([] if own is None else [own]), *self._candidates]
