"""The one interface of the Hessian solvers.

H = Q - sum_i V_i' l''_i V_i is the curvature in a shard's standardised random effects, where V_i holds row i's V
values and l'' its second derivatives in the predictors. Solvers see those numbers and nothing of the family.
"""

from types import ModuleType
from typing import Any, TypeAlias

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import by_first_argument
from glmmbench.engine.laplace import dense, iterative, separable, sparse
from glmmbench.engine.obstacles import SolverName
from glmmbench.engine.rows.linear import Span
from glmmbench.engine.rows.table import Table

Solver: TypeAlias = dense.Dense | iterative.Iterative | separable.Separable | sparse.Sparse

SOLVERS: dict[SolverName, ModuleType] = {"dense": dense, "separable": separable, "sparse": sparse}
_CLASSES = {dense.Dense: dense, iterative.Iterative: iterative, separable.Separable: separable, sparse.Sparse: sparse}


def _per_solver(interface: Any) -> Any:
    return by_first_argument(interface, {kind: getattr(home, interface.__name__) for kind, home in _CLASSES.items()})


@_per_solver
def factorise(solver: Solver, table: Table, span: Span, out: Floats, V: Floats) -> None:
    """Build and factor H. Gives log det H and the smallest pivot, which is 0 unless H is positive definite."""


@_per_solver
def subtract_ties(solver: Solver, u: Floats, score: Floats) -> None:
    """score -= T u. Gives what `ties.add_tied` does."""


@_per_solver
def solve(solver: Solver, span: Span, vector: Floats) -> None:
    """Multiply the shard's part of `vector` by the inverse of H, in place."""


@_per_solver
def invert(solver: Solver, span: Span) -> None:
    """Get ready for `inverse_entries`."""


@_per_solver
def inverse_entries(solver: Solver, table: Table, span: Span, a: int, b: int, entries: Floats) -> None:
    """For each row, the entry of the inverse of H between its effects in slots a and b, where a >= b."""
