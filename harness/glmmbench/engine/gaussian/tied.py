"""What dependence between levels adds to the Gaussian likelihood. The structures give Q = I + T, from Python.

A parameter changes the standardised effects' covariance by (inverse of Q) G (inverse of Q). For an SD, G = F Q, and for
a parameter of Q it is minus Q's slope. So each adds a multiple of a list of ties to the F of independent levels.
"""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.addresses import call_c
from glmmbench.compiled.callback import Callback
from glmmbench.compiled.jit import routine
from glmmbench.engine.gaussian.products import FIRST, STOP, Products
from glmmbench.engine.laplace.dependence import ROUNDING_PER_TIE, Precisions
from glmmbench.engine.laplace.sparse import Sparse, for_pattern
from glmmbench.engine.laplace.ties import add_tied
from glmmbench.model.model import Model

LINE, _LO, _HI = range(3)  # the columns of `Tied.table`
POINT, _TRACES, START = range(3)  # the lines of `Tied.numbers`
_MOVE = -1


class Tied(NamedTuple):
    callback: int
    """Given _MOVE, fills `lines` and the traces at the point. Given a parameter of Q, divides `vector` by that Q."""
    rounding: float
    """Of the likelihood's value."""
    table: Integers
    """For each parameter: its line, and the range of its term's ties. Empty if all levels are independent."""
    ends: Indices
    """Each tie's two effects, and where the solver keeps its entry."""
    lines: Floats
    """T, and then its slope in each of a term's parameters."""
    numbers: Floats
    """By parameters. The traces are the slopes of log det Q, and end with that itself."""
    S: Floats
    """The solver's inverse."""
    vector: Floats


_NOTHING = np.zeros((0, 0))
INDEPENDENT = Tied(0, 0.0, np.zeros((0, 3), np.int64), np.zeros((3, 0), np.uint32), *[_NOTHING] * 2, *[np.zeros(0)] * 2)


def tie_levels(model: Model, products: Products, threads: int) -> tuple[Sparse, Tied, Callback]:
    first, effects = model.layout.cond.stop, products.mixed.shape[1]
    ranges = products.slots[:, FIRST : STOP + 1].tolist()
    precisions = Precisions(model, [np.arange(*each, dtype=np.uint32) for each in ranges], threads)
    solver, x = for_pattern(products.effects, effects, True, precisions.ties), np.zeros(len(model.parameters))
    table, numbers = np.zeros((len(x) - first - 1, 3), np.int64), np.zeros((3, len(x) - first))
    lines = np.zeros((1 + max(len(term.structure.own) for term in precisions.terms), precisions.ties.shape[1]))
    vector, traces, term_of = np.zeros(effects), numbers[_TRACES], {}
    for index, term in enumerate(precisions.terms):
        table[term.sd - first] = 0, term.place.start, term.place.stop
        for line, ((_, support), value) in enumerate(zip(term.structure.own, term.structure.start(), strict=True), 1):
            k = term.sd - first + line
            table[k], numbers[START, k] = (line, term.place.start, term.place.stop), support.free(value)
            term_of[k] = index

    def serve(request: int) -> None:
        if request != _MOVE:
            term, precision = precisions.at_last_point()[term_of[request]]
            assert precision.solve
            own = vector[slice(*ranges[term.slot])]
            own[:] = precision.solve(own)
            return
        x[first:] = numbers[POINT]
        if all(precisions.visit(x[None], lines[0])):
            total = 0.0
            for term, precision in precisions.at_last_point():
                count, k = len(precision.slopes), term.sd - first + 1
                lines[1 : 1 + count, term.place] = precision.slopes
                traces[k : k + count] = precision.log_determinant_slopes
                total += precision.log_determinant
            traces[-1] = total

    callback, ends = Callback(serve), np.concatenate([precisions.ties, solver.ties.places[None]])
    tied = Tied(
        callback.address, ROUNDING_PER_TIE * lines.shape[1], table, ends, lines, numbers, solver.inverse, vector
    )
    return solver._replace(ties=solver.ties._replace(values=lines[0])), tied, callback


@routine
def is_tied(tied: Tied, k: int) -> bool:
    return k < len(tied.table) and tied.table[k, _HI] > 0


@routine
def move_to(tied: Tied, x: Floats) -> float:
    """Gives log det Q, or NaN."""
    for k in range(len(x)):
        tied.numbers[POINT, k] = x[k]
    tied.numbers[_TRACES, -1] = np.nan
    call_c(tied.callback, (_MOVE,))
    return tied.numbers[_TRACES, -1]


@routine
def add_tied_change(tied: Tied, k: int, F: float, vector: Floats, changed: Floats) -> None:
    """Add what k's ties give to G times the vector."""
    line, lo, hi = tied.table[k, LINE], tied.table[k, _LO], tied.table[k, _HI]
    add_tied(tied.ends[:, lo:hi], tied.lines[line, lo:hi], vector, -1.0 if line else F, changed)


@routine
def tied_slope(tied: Tied, k: int, U: Floats, freedom: int, variances: Floats) -> float:
    """The sum over k's ties of its line times S + U U', less its trace. U's last line counts `freedom` times.

    Also fills in the `variances`, since a level may have no rows.
    """
    slope, line = -tied.numbers[_TRACES, k], tied.lines[tied.table[k, LINE]]
    for tie in range(tied.table[k, _LO], tied.table[k, _HI]):
        a, b, moment = tied.ends[0, tie], tied.ends[1, tie], tied.S[tied.ends[2, tie]]
        if a == b:
            variances[a] = moment
        for j in range(len(U) - 1):
            moment += U[j, a] * U[j, b]
        slope += (1.0 if a == b else 2.0) * line[tie] * (moment + freedom * U[-1, a] * U[-1, b])
    return slope
