"""One model's objectives and their optima, each worked out when it is first needed."""

from collections.abc import Sequence
from functools import cached_property

from glmmbench.engine.laplace.fit import fit_laplace
from glmmbench.engine.structure import is_mixture
from glmmbench.judge.referee.coordinates import Coordinates
from glmmbench.judge.referee.laplace import Laplace
from glmmbench.judge.referee.objective import Objective
from glmmbench.judge.referee.optimum import Optimum, find_optimum
from glmmbench.judge.referee.quadrature import Quadrature, can_integrate, observation_effect
from glmmbench.model.model import Model
from glmmbench.model.parts import Floats

_MOST_DOUBT = 0.005


class Referee:
    """`candidates` are places to climb from. None is trusted: each counts only for its score."""

    def __init__(self, model: Model, candidates: Sequence[Floats] = ()) -> None:
        self.model = model
        self.coordinates = Coordinates(model)
        self._candidates = candidates
        self.laplace_is_exact = not model.layout.blocks or (model.family.link == "identity" and model.zi is None)
        self.laplace_has_spikes = is_mixture(model) and bool(observation_effect(model))
        """A zero's integrand can then be flat at its mode, where the Laplace value rises without bound."""

    @cached_property
    def exact(self) -> Optimum | None:
        """None where the integrals are out of reach, or do not settle."""
        if not can_integrate(self.model):
            return None
        optimum = find_optimum(Objective(self.coordinates, self._quadrature), self._starts)
        return optimum if self._quadrature.doubt < _MOST_DOUBT else None

    @cached_property
    def laplace(self) -> Optimum | None:
        if self.laplace_is_exact and self.exact:
            return self.exact
        guide = self.exact.top.information if self.exact else None
        return find_optimum(Objective(self.coordinates, Laplace(self.coordinates)), self._starts, guide)

    @property
    def best(self) -> Optimum | None:
        """The optimum of the objective that every method is scored on; None if there is no fair one."""
        return self.exact or (None if self.laplace_has_spikes else self.laplace)

    @property
    def scored_by(self) -> str:
        if not self.exact:
            return "Laplace" if self.best else ""
        return f"quadrature ({self._quadrature.nodes} nodes)" if self.model.layout.blocks else "closed form"

    @cached_property
    def _quadrature(self) -> Quadrature:
        return Quadrature(self.coordinates)

    @cached_property
    def _starts(self) -> list[Floats]:
        """With a fit of our own, in case every method stopped at the same lesser optimum."""
        own = fit_laplace(self.model).estimates
        return [*([] if own is None else [own]), *self._candidates]
