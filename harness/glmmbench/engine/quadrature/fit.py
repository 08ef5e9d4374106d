"""The exact likelihood's optimum, climbing from Laplace's with as many nodes as it takes."""

import math

import numpy as np

from glmmbench.contract import Fit
from glmmbench.engine.laplace.fit import compile_laplace, fit_laplace
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.newton import Point
from glmmbench.engine.quadrature.objective import QuadratureObjective
from glmmbench.engine.result import to_fit
from glmmbench.engine.search import Found, Search
from glmmbench.engine.starts import first_start
from glmmbench.engine.structure import MOST_NODES
from glmmbench.model.model import Model
from glmmbench.model.parts import Floats

# Even, since a node at the mode would carry a flat mode's false spike along.
_LADDER = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 360)
_NODES_IN_ALL = 4_000_000  # a hundred times what a usual fit takes with two effects per group
_SETTLED = 2e-5  # in log-likelihood, between one rule and the next


def fit_quadrature(model: Model, nodes: int | None = None, threads: int = 1, start: Floats | None = None) -> Fit:
    """`nodes` per dimension are raised until the answer settles, unless they are given."""
    if not model.layout.blocks:
        return fit_laplace(model, threads=threads, start=start)
    laplace = LaplaceObjective(model, threads=threads)
    rough = Search(laplace).best(start)
    objective = QuadratureObjective(laplace, nodes or _LADDER[0])
    objective.nodes_left = math.inf if nodes else _NODES_IN_ALL
    search = Search(objective)
    x = rough.optimum.point.x if rough.optimum.converged else first_start(search.prepared, search.coordinates)
    found, change = (search.descend(x), 0.0) if nodes else _settle(search, objective, x)
    if start is None and not (
        rough.optimum.converged and abs(found.optimum.point.value - rough.optimum.point.value) < 1
    ):
        rival = search.best_rival(found)  # Laplace's choice among optima counts for little where it is this far off
        if rival is not found:
            found, change = (rival, 0.0) if nodes else _settle(search, objective, rival.optimum.point.x)
    details = {"nodes": objective.nodes, "evaluations": objective.evaluations}
    if objective.nodes_left < 0 and not found.optimum.converged:
        found, change = found if math.isfinite(found.optimum.point.value) else rough, math.inf
    if change > 1e-3:
        unsettled = f"The integrals had not settled at {objective.nodes} nodes, so these numbers are not to be used."
        return to_fit(search, found._replace(optimum=found.optimum._replace(converged=False)), details, unsettled)
    return to_fit(search, found, details)


def compile_quadrature(model: Model) -> None:
    compile_laplace(model)
    if model.layout.blocks:
        QuadratureObjective(LaplaceObjective(model), 1).evaluate(np.zeros(len(model.parameters)), None, 1.0)


def _settle(search: Search, objective: QuadratureObjective, x: Floats) -> tuple[Found, float]:
    """The optimum under the first rule that the next one confirms there, and what the last rule tried still changed."""
    dimensions = len(search.prepared.numbers)
    finer = [count for count in _LADDER if objective.nodes < count and count**dimensions <= MOST_NODES]
    point, found, change = objective.evaluate(x, None, 0.0), None, 0.0
    while True:
        value = point.value - (found.penalty if found else 0.0)
        if finer and objective.nodes_left > 0:
            coarse, objective.nodes = objective.nodes, finer[0]
            check = objective.evaluate(point.x, _if_valid(point), 0.0)
            rounding = 1e-14 * abs(value)
            change = abs(check.value - value) - rounding if math.isfinite(check.value + value) else math.inf
            if change > _SETTLED:
                point, found, finer = check, None, finer[1:]
                continue
            objective.nodes = coarse
        if found:
            return found, change
        found = search.descend(point.x, near=_if_valid(point))
        point = found.optimum.point


def _if_valid(point: Point) -> Point | None:
    return point if math.isfinite(point.value) else None
