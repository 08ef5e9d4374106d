"""The Laplace objective where large crossed factors leave a dense tail, whose algebra is nearly all the cost.

A scout, the same objective on the iterative solver, goes ahead. It finds the start, and each point's modes, so that a
point takes one factorisation. Every value and gradient is the exact objective's. Only the Hessian is in part the
scout's: among the axes along which the two are seen to curve alike.
"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.laplace import iterative
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.laplace.sparse import Sparse
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.optimise.newton import Point, approach
from glmmbench.engine.optimise.search import Likelihood
from glmmbench.engine.restricted.adjustment import TIGHT

_ALIKE = 1e-4  # as a share of the curvature; a standard error is then off by half as much
_LEAST_TAIL = 1000
_TAIL_WORK = 1e4  # the tail's order cubed that takes as long as a scout does over one row's pair of slots
_LOOSE, _TIGHT = 1e-3, 1e-10  # a Newton step need not be exact, but a gradient that is differenced must


def scouted(exact: LaplaceObjective) -> Likelihood:
    """The quicker way to search this objective."""
    solver = exact.solver
    if not isinstance(solver, Sparse) or exact.border or exact.prepared.model.layout.is_dependent:
        return exact
    tail = len(solver.starts) - 1 - solver.head
    return Scouted(exact) if tail >= _LEAST_TAIL and tail**3 > _TAIL_WORK * solver.places.size else exact


class Scouted:
    information_is_exact = False

    def __init__(self, exact: LaplaceObjective) -> None:
        assert isinstance(exact.solver, Sparse)
        self.exact, self.prepared, self.value_error = exact, exact.prepared, exact.value_error
        solver = iterative.beside(exact.solver, exact.table, _LOOSE)
        self._scout, self._surveyor = exact.on(solver), exact.on(solver._replace(tolerance=_TIGHT))
        self._last: Point | None = None

    def warm_start(self, x: Floats, coordinates: Coordinates) -> Point:
        start = approach(self._scout, self._scout.evaluate(x, None, 1e-2), coordinates.factor_columns, 1e-3)
        if start.value < np.inf and (point := self.evaluate(start.x, start, 1e-2)).value < np.inf:
            return point
        return self.evaluate(x, None, 1e-2)

    def evaluate(self, x: Floats, near: Point | None, tolerance: float) -> Point:
        """The information is the scout's. A loose one will do for a step, but not for a restricted likelihood."""
        ahead = (self._scout if tolerance > TIGHT else self._surveyor).evaluate(x, near, 1e-9)
        if not ahead.value < np.inf:
            return self.exact.evaluate(x, near, tolerance)
        self._last = self.exact.survey(x[None], ahead)[1]
        return self._last

    def survey(self, points: Floats, near: Point) -> tuple[Floats, Point]:
        """The scout's gradients, plus their gaps to the exact ones."""
        x, steps, last = points[-1], points[:-1] - points[-1], self._last
        centre = last if last is not None and np.array_equal(last.x, x) else self.evaluate(x, near, 1e-8)
        self._surveyor.measures_error = self.exact.measures_error
        gradients, scouts_centre = self._surveyor.survey(points, near)
        length = np.linalg.norm(steps[0])
        axes, gap = steps / length, centre.gradient - gradients[-1]
        curvatures = ((gradients[:-1] - gradients[-1]) * axes).sum(axis=1) / length
        alike = np.abs(axes @ gap) < 0.1 * _ALIKE * curvatures  # a guess, which `_curve_alike` tests
        if not (
            centre.value + scouts_centre.value < np.inf
            and np.count_nonzero(alike) > 1
            and self._curve_alike(centre, gap, steps[alike], curvatures[alike])
        ):
            return self.exact.survey(points, near)
        changes = np.zeros(steps.shape)
        for axis in np.flatnonzero(~alike):
            changes[axis] = self._gap(points[axis], centre) - gap
        changes[alike] = axes[alike] @ changes.T @ axes  # the Hessian is symmetric
        if not np.isfinite(changes).all():
            return self.exact.survey(points, near)
        gradients[:-1] += changes
        state = centre.state._replace(error_slopes=scouts_centre.state.error_slopes)
        return gradients + gap, centre._replace(information=near.information, state=state)

    def _curve_alike(self, centre: Point, gap: Floats, steps: Floats, curvatures: Floats) -> bool:
        """Tested by one move along all these steps at once, each scaled to its own standard error."""
        scales = np.sqrt(curvatures.min() / curvatures) * np.random.default_rng(0).choice((-1, 1), len(steps))
        change = self._gap(centre.x + scales @ steps, centre) - gap
        return bool(np.abs(scales * (steps @ change)).max() < _ALIKE * curvatures.min() * (steps[0] @ steps[0]))

    def _gap(self, x: Floats, near: Point) -> Floats:
        """The exact gradient less the scout's. NaN on failure."""
        ahead = self._surveyor.survey(x[None], near)[1]
        point = self.exact.survey(x[None], ahead)[1] if ahead.value < np.inf else ahead
        return point.gradient - ahead.gradient if point.value < np.inf else np.full(len(x), np.nan)
