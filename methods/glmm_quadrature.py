"""glmm with `nagq`: adaptive Gauss-Hermite quadrature for one grouping factor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from glmmbench.methods._shared.peer import quadrature_obstacle
from glmmbench.methods.glmm import Glmm

if TYPE_CHECKING:
    from glmmbench.model.model import Model

NODES = {1: 25, 2: 9, 3: 7}
"""In each dimension, by the number of effects in a group. Binary pairs need all 25 that it allows."""


class GlmmQuadrature(Glmm):
    aim = "exact"
    implementation = "glmm"
    slow = True

    def supports(self, model: Model) -> str | None:
        return super().supports(model) or quadrature_obstacle(model, "glmm", max(NODES))

    def nodes(self, model: Model) -> int:
        return NODES[len(model.cond.random[0].columns)]
