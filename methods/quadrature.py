"""Adaptive Gauss-Hermite quadrature for one grouping factor, with nodes added until the answer settles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from glmmbench.contract import Fit, Method, Settings
from glmmbench.methods._shared.native import WITHOUT_EFFECTS
from glmmbench.model.features import BASIC, WIDER

if TYPE_CHECKING:
    from glmmbench.model.model import Model


@dataclass
class Quadrature(Method):
    aim = "exact"
    handles = BASIC | WIDER
    native = True
    suits_large_data = True
    packages = ("numba",)

    nodes: int | None = None
    """A fixed number per dimension. One node is the Laplace approximation."""

    def __post_init__(self) -> None:
        if self.nodes is not None and not 1 <= self.nodes <= 360:
            raise ValueError("nodes must be from 1 to 360.")

    def supports(self, model: Model) -> str | None:
        from glmmbench.engine.obstacles import quadrature_obstacle

        return quadrature_obstacle(model, self.nodes)

    def route(self, model: Model) -> str | None:
        return None if model.layout.blocks else WITHOUT_EFFECTS

    def prepare(self, model: Model) -> None:
        from glmmbench.engine.quadrature.fit import compile_quadrature

        compile_quadrature(model)

    def fit(self, model: Model, settings: Settings) -> Fit:
        from glmmbench.engine.quadrature.fit import fit_quadrature

        return fit_quadrature(model, self.nodes, settings.threads)
