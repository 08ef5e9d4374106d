"""What our own optimisers share. Light enough to import for `glmmbench list`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, ClassVar

from glmmbench.contract import Aim, Fit, Method, Settings
from glmmbench.model.features import BASIC, WIDER

if TYPE_CHECKING:
    from glmmbench.engine.obstacles import SolverName
    from glmmbench.model.model import Model

WITHOUT_EFFECTS = "Laplace, without random effects"


class LaplaceEngine(Method):
    aim: ClassVar[Aim] = "laplace"
    handles = BASIC | WIDER | {"reml", "structure:*"}
    native = True
    suits_large_data = True
    packages = ("numba",)
    solver: ClassVar[SolverName | None] = None

    def supports(self, model: Model) -> str | None:
        from glmmbench.engine.obstacles import laplace_obstacle

        return laplace_obstacle(model, self.solver)

    def route(self, model: Model) -> str | None:
        from glmmbench.engine.obstacles import has_one_factor, suits_cross_products

        if not model.layout.blocks:
            return WITHOUT_EFFECTS
        if not self.solver and suits_cross_products(model):
            return None
        return f"Laplace, {self.solver or ('separable' if has_one_factor(model) else 'sparse')}"

    def prepare(self, model: Model) -> None:
        from glmmbench.engine.laplace.fit import by_cross_products, compile_laplace

        if self.solver or not by_cross_products(model):
            compile_laplace(model, self.solver)

    def fit(self, model: Model, settings: Settings) -> Fit:
        return _fit_laplace()(model, self.solver, settings.threads)


@cache
def _fit_laplace() -> Callable[[Model, SolverName | None, int], Fit]:
    """Imported once: the statement alone takes a twentieth of a small fit's time."""
    from glmmbench.engine.laplace.fit import fit_laplace

    return fit_laplace
