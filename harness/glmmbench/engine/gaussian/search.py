"""Newton's method over the entries of Lambda, compiled whole: on a small model a loop in Python would be all the time.

Steps are taken on the likelihood's stand-in for the Hessian. Convergence is declared only on the true one, differenced
from exact gradients. Entries are measured against `_scale`, which is about 1 where a level's own rows and the other
levels say as much about its effect.
"""

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.addresses import call
from glmmbench.compiled.jit import routine
from glmmbench.compiled.triangular import factor_in_place
from glmmbench.compiled.vectors import add_scaled, dot, set_scaled
from glmmbench.engine.gaussian.likelihood import OF_Q, Work
from glmmbench.engine.gaussian.products import FIRST, STOP, Products
from glmmbench.engine.gaussian.solvers import Solver

X, GRADIENT, STEP, _TRIAL, _TRIAL_GRADIENT, _SCALES = range(6)  # the lines of `vectors`
HESSIAN, FACTOR, _STAND_IN, _TRIAL_STAND_IN = range(4)  # and of `matrices`
VECTORS, MATRICES = 6, 4

_LEAST_DIAGONAL = 1e-6  # the derivatives divide by Lambda, and lose digits as the square of this
_RADIUS = 0.7
_SHORT = 1e-4  # a step across which the Hessian holds
_FAR = 0.03  # a step that is better taken as a leap
_LOW = 0.3  # a leap lands no nearer to 0
_STEEP = 4.0  # with a smaller decrement, a leap from near 0 could pass over a shallow optimum
_DIFFERENCE = 1e-5
_FLAT = 1e-4  # a curvature, or its share of a parameter's own, that differences cannot vouch for
_RUN_OFF = 1e-3  # along a step with less curvature, a series or a field is on its way to a limit
_SCALE_OF_Q = 2.0
_MOST_STEPS = 100


@routine
def search(
    evaluate: int,
    products: Products,
    solver: Solver,
    work: Work,
    vectors: Floats,
    matrices: Floats,
    known: float,
    value_only: bool,
) -> tuple[float, bool, int]:
    """Gives the value that it reached, whether that is a firm optimum's, and the number of evaluations.

    Starts from `vectors[X]`. A search about to reach the `known` value gives that. Unless it does, or is for the
    `value_only`, `work` is left at `vectors[X]`, and `matrices` hold the Hessian and its factor.
    """
    x, gradient, step, trial = vectors[X], vectors[GRADIENT], vectors[STEP], vectors[_TRIAL]
    trial_gradient, scales, entries = vectors[_TRIAL_GRADIENT], vectors[_SCALES], work.entries
    hessian, stand_in, trial_stand_in = matrices[HESSIAN], matrices[_STAND_IN], matrices[_TRIAL_STAND_IN]
    value, count = call(evaluate, (products, solver, work, x, gradient, stand_in)), 1
    for k in range(len(x)):
        set_scaled(hessian[k], stand_in[k], 1.0)
    radius, last, is_measured = _RADIUS, np.inf, False
    has_ties = len(work.tied.table) > 0
    may_leap = len(x) == len(products.slots) and not has_ties
    settled = 1e-7 if has_ties else 0.01  # with ties, the stand-in is too rough to foretell more
    for _ in range(_MOST_STEPS if value < np.inf else 0):
        _scale(x, entries, scales)
        length, firmness = _plan(hessian, gradient, scales, radius, matrices[FACTOR], step)
        decrement = -dot(step, gradient)
        if firmness > 0.0 and decrement < 0.02 and abs(value - decrement / 2 - known) < 0.1 * decrement + 1e-7:
            return known, False, count
        if has_ties and length > 0.1 and decrement < _RUN_OFF * length * length:
            break
        if value_only and firmness > 0.0 and length < 10 * _SHORT and decrement < settled:
            return value - decrement / 2, True, count
        leaps = may_leap and length > _FAR
        if leaps:
            for k in range(len(x)):  # the average information, without the bend
                set_scaled(trial_stand_in[k], stand_in[k], 1.0)
                trial_stand_in[k, k] -= gradient[k] / x[k]
            leaps = _plan(trial_stand_in, gradient, scales, np.inf, matrices[FACTOR], trial)[1] > 0.0
            leaps = leaps and _leap(products.slots, products.effects.shape[1], work.moves, x, gradient, trial)
        if not (is_measured or leaps) and (length < _SHORT or 0.1 * last < decrement < 1.0):
            for k in range(len(x)):
                set_scaled(trial, x, 1.0)
                difference = np.copysign(_DIFFERENCE * scales[k], x[k])
                trial[k] += difference
                if not call(evaluate, (products, solver, work, trial, trial_gradient, stand_in[:0])) < np.inf:
                    return value, False, count
                for j in range(len(x)):
                    hessian[k, j] = (trial_gradient[j] - gradient[j]) / difference
            for k in range(len(x)):
                for j in range(k):
                    hessian[k, j] = (hessian[k, j] + hessian[j, k]) / 2
            is_measured, count = True, count + len(x)
            continue
        for k in range(0 if leaps else len(x)):
            trial[k] = x[k] + step[k]
            if entries[k, 0] == entries[k, 1] and abs(trial[k]) < _LEAST_DIAGONAL:
                trial[k] = _LEAST_DIAGONAL
        reached, count = call(evaluate, (products, solver, work, trial, trial_gradient, trial_stand_in)), count + 1
        is_last = length < _SHORT and firmness > 0.0
        if not (reached <= value + work.tied.rounding or (is_last and reached < np.inf)):  # rounding hides its gain
            radius, may_leap = radius if leaps else length / 4, False
            continue
        set_scaled(x, trial, 1.0)
        set_scaled(gradient, trial_gradient, 1.0)
        if is_last:
            _plan(hessian, gradient, scales, _RADIUS, matrices[FACTOR], step)
            decrement = -dot(step, gradient)
            if decrement < 1e-7 + 1e-11 * work.freedom:
                return reached - decrement / 2, firmness > _FLAT, count
        for k in range(len(x)):  # what the stand-in last missed is kept, while steps are short
            add_scaled(hessian[k], stand_in[k], -1.0)
            set_scaled(hessian[k], hessian[k], 1.0 if length < 0.3 else 0.0)
            set_scaled(stand_in[k], trial_stand_in[k], 1.0)
            add_scaled(hessian[k], stand_in[k], 1.0)
        value, radius, last, is_measured = reached, 2 * radius if radius < _RADIUS else radius, decrement, False
    return value, False, count


@routine
def _leap(slots: Integers, cells: int, moves: Floats, x: Floats, gradient: Floats, trial: Floats) -> bool:
    """Turn the step in `trial` into the point where it ends if taken in the precisions of the levels' means.

    For variances without correlations, and equal groups, that is the optimum. False near 0, where steps in x do better.
    """
    is_steep, finest, rest = -dot(trial, gradient) > _STEEP, 0, 1.0
    for k in range(len(x)):
        finest = k if slots[k, STOP] - slots[k, FIRST] > slots[finest, STOP] - slots[finest, FIRST] else finest
        rest += moves[k, -1] * trial[k]  # the share of the rows' own precision that the step leaves
    inner = inner_change = inner_reached = 0.0  # of a factor that lies within all the others
    for turn in range(len(x)):
        k = (finest + turn) % len(x)
        share = 0.0 if slots[k, STOP] - slots[k, FIRST] == cells else 1.0
        variance, change = x[k] * x[k] + share * inner, 2 * x[k] * trial[k] + share * inner_change
        left = rest - change / (1.0 + variance)
        reached = variance + change / left - share * inner_reached
        if not left > 0.0 or (abs(x[k]) < 2 * _LOW and (reached < _LOW * _LOW or not is_steep)):
            return False
        trial[k] = np.sqrt(max(reached, _LOW * _LOW))
        if turn == 0 and share == 0.0:
            inner, inner_change, inner_reached = variance, change, reached
    return True


@routine
def _scale(x: Floats, entries: Integers, scales: Floats) -> None:
    for k in range(len(x)):
        square = 1.0
        for j in range(len(x)):
            if j == k or entries[j, 0] == entries[k, 0] != entries[k, 1]:
                square += x[j] * x[j]
        scales[k] = _SCALE_OF_Q if entries[k, 1] == OF_Q else np.sqrt(square)


@routine
def _plan(
    hessian: Floats, gradient: Floats, scales: Floats, radius: float, factor: Floats, step: Floats
) -> tuple[float, float]:
    """A step within the radius. Gives its length, and the least curvature as for `_FLAT`: 0 if the step was damped."""
    damping, length, firmness = 0.0, np.inf, 0.0
    while damping < np.inf:
        for k in range(len(step)):
            set_scaled(factor[k], hessian[k], 1.0)
            factor[k, k] += damping / (scales[k] * scales[k])
        firmness = factor_in_place(factor)
        if firmness > 0.0:
            length = 0.0
            for k in range(len(step)):
                step[k] = (-gradient[k] - dot(step[:k], factor[k])) / factor[k, k]
            for k in range(len(step) - 1, -1, -1):
                step[k] /= factor[k, k]
                add_scaled(step[:k], factor[k], -step[k])
                length = max(length, abs(step[k]) / scales[k])
                firmness = min(firmness, factor[k, k] * scales[k] * factor[k, k] * scales[k])
            if length <= radius:
                break
        damping = 2.0 * damping + 0.01
    return length, 0.0 if damping else firmness
