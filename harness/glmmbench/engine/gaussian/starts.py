"""The best optimum from a start by moments and, where it may have a rival, from one or two more."""

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.addresses import call
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.vectors import fill, largest, set_scaled, total
from glmmbench.engine.gaussian.likelihood import OF_Q, Work
from glmmbench.engine.gaussian.products import FIRST, STOP, Products
from glmmbench.engine.gaussian.search import FACTOR, GRADIENT, HESSIAN, STEP, X, search
from glmmbench.engine.gaussian.solvers import Solver
from glmmbench.engine.gaussian.tied import START, is_tied

_STARTS = 0.0, 0.2, 30.0  # by moments, far below, and far above
_TIED_STARTS = 1.5, 0.3, 5.0  # for a term whose levels depend on each other, and may have one row each
_MANY_LEVELS = 100  # among thousands of random models, a term with this many never had a second optimum
_FEW_LEVELS, _FEW_ROWS = 10, 100  # with fewer, even an optimum far from the boundary may have a rival
_NEAR_BOUNDARY = 0.1
_BETTER = 1e-6


@kernel
def best_optimum(
    evaluate: int,
    products: Products,
    solver: Solver,
    work: Work,
    vectors: Floats,
    matrices: Floats,
    kept: Integers,
    rows: int,
    has_one_factor: bool,
    value_only: bool,
) -> tuple[float, int]:
    """Gives the least value, which is NaN unless it is a firm optimum's, and the number of evaluations.

    `vectors` and `matrices` have room for two searches. The first is left at the optimum, and so is `work`, unless this
    is for the `value_only`. `kept` is room for the entries.
    """
    least, is_optimum, evaluations, best, attempt, attempts = np.inf, False, 0, 0, 0, 1
    x, entries = vectors[1, X], work.entries
    while attempt < attempts:
        _start(products, work, attempt, vectors[1, STEP], x)
        known = least if is_optimum else np.inf
        value, is_firm, count = search(evaluate, products, solver, work, vectors[1], matrices[1], known, value_only)
        evaluations += count
        if attempt == 0 and (is_firm or not len(work.tied.table)):
            attempts += _rivals(products.slots, work, x, rows, has_one_factor) if is_firm else 2
        if value < (least + _BETTER if is_firm and not is_optimum else least - _BETTER):
            least, is_optimum, best = value, is_firm, attempt
            for k in range(len(x)):
                vectors[0, X, k], kept[k, 0], kept[k, 1] = x[k], entries[k, 0], entries[k, 1]
                set_scaled(matrices[0, HESSIAN, k], matrices[1, HESSIAN, k], 1.0)
                set_scaled(matrices[0, FACTOR, k], matrices[1, FACTOR, k], 1.0)
        attempt += 1
    if is_optimum and best < attempts - 1 and not value_only:
        for k in range(len(x)):
            entries[k, 0], entries[k, 1] = kept[k, 0], kept[k, 1]
        call(evaluate, (products, solver, work, vectors[0, X], vectors[0, GRADIENT], matrices[1, HESSIAN]))
        evaluations += 1
    return least if is_optimum else np.nan, evaluations


@routine
def _rivals(slots: Integers, work: Work, x: Floats, rows: int, has_one_factor: bool) -> int:
    """How many of the other starts found a higher optimum among thousands of random models like this one."""
    fewest, is_inside, entries = _MANY_LEVELS, True, work.entries
    for k in range(len(x)):
        a = entries[k, 0]
        if a == entries[k, 1]:
            fewest = min(fewest, _FEW_LEVELS if is_tied(work.tied, k) else slots[a, STOP] - slots[a, FIRST])
            is_inside = is_inside and abs(x[k]) > _NEAR_BOUNDARY
    if fewest >= _MANY_LEVELS or (is_inside and fewest >= _FEW_LEVELS and rows >= _FEW_ROWS):
        return 0
    return 1 if fewest >= _FEW_LEVELS and has_one_factor else 2


@routine
def _start(products: Products, work: Work, attempt: int, squares: Floats, x: Floats) -> None:
    """By moments: each slot's sum of squares between levels, against that within them.

    A later attempt has its own diagonal of Lambda for terms with few levels.
    """
    slots, entries, sizes, start = products.slots, work.entries, work.spare[0], _STARTS[attempt]
    fill(sizes, 1e-9)
    fill(squares, 0.0)
    freedom = work.freedom
    for k in range(len(x)):
        a = entries[k, 0]
        if a == entries[k, 1] and not is_tied(work.tied, k):
            for cell in range(products.effects.shape[1]):
                sizes[products.effects[a, cell]] += products.random[a, a, cell]
            for e in range(slots[a, FIRST], slots[a, STOP]):
                squares[a] += products.mixed[-1, e] * products.mixed[-1, e] / sizes[e]
            freedom -= slots[a, STOP] - slots[a, FIRST]
    whole = products.fixed[-1, -1] * (1.0 + 1e-9)
    between = total(squares) if total(squares) < whole else largest(squares)
    within = (whole - between) / max(freedom, work.freedom // 4 + 1)
    for k in range(len(x)):
        a, b = entries[k, 0], entries[k, 1]
        levels, x[k] = slots[a, STOP] - slots[a, FIRST], 0.0
        if is_tied(work.tied, k):
            x[k] = work.tied.numbers[START, k] if b == OF_Q else _TIED_STARTS[attempt]
        elif a == b:
            x[k] = start if start and levels < _MANY_LEVELS else np.sqrt(max(squares[a] / levels / within - 1.0, 0.25))
        # A small variance before a large one makes a curved, flat valley. Moments may mislead, so one start differs.
        elif (squares[a] > squares[b]) != (start > 1.0):
            entries[k, 0], entries[k, 1] = b, a
