"""The optimiser behind every likelihood fit, as stages. Each gives the next, until one needs the objective.

Steps are taken on a cheap stand-in for the Hessian. Convergence is declared only on the true one, differenced from
exact gradients, which the standard errors need anyway. A saddle, such as a variance of 0 that wants to grow, is left
along its direction of negative curvature.
"""

from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.vectors import add_scaled, dot, fill, largest, set_scaled, total
from glmmbench.engine.optimise.curvature import is_in_bowl, lay_out_survey, learn_hessian, read_survey
from glmmbench.engine.optimise.descent import (
    AXES,
    CONVERGED,
    CURVATURES,
    EVALUATE,
    FINISHED,
    GRADIENT,
    INFORMATION,
    KNOWN,
    STAND_IN,
    STEP,
    SURVEY,
    TRIAL,
    TRIAL_INFORMATION,
    Descent,
    X,
)
from glmmbench.engine.optimise.steps import bounded_step, plan_step

DECREMENT = 1e-8  # g' H^-1 g at convergence: twice the gain still to be had, or (1e-4 standard errors)²
_NOISY_DECREMENT = 1e-5  # accepted only where rounding keeps every step from helping
_ESCAPES = (0.5, 0.1, 0.02, 0.004)
# The first four wait for an answer, and nothing follows the fifth.
_START, _STEPPED, _ESCAPED, _SURVEYED, _END, _MOVE, _PLAN, _STEP, _MEASURE, _JUDGE, _ESCAPE, _STOP = range(12)


@kernel
def advance(descent: Descent, value: float) -> float:
    """Take in the answer to the last request, whose last point has this value, and give the next request."""
    progress, vectors = descent.progress[0], descent.vectors
    progress.evaluations += len(descent.answers) if progress.request == SURVEY else 1
    progress.has_moved, stage = False, progress.stage
    while True:
        if stage == _START:
            stage = _MOVE
        elif stage == _STEPPED:
            slope = dot(vectors[STEP], descent.answers[0])
            stage = _weigh_step(progress, progress.value - value, slope, descent.value_error)
        elif stage == _ESCAPED:
            stage = _MOVE if progress.value - value > DECREMENT + _noise(progress.value) else _ESCAPE
        elif stage == _MOVE:
            stage = _move(descent, value)
        elif stage == _PLAN:
            stage = _plan(descent)
        elif stage == _STEP:
            stage = _try_step(progress, vectors)
        elif stage == _MEASURE:
            stage = _measure(descent)
        elif stage == _SURVEYED:
            stage = _take_survey(descent, value)
        elif stage == _JUDGE:
            stage = _judge(descent)
        elif stage == _ESCAPE:
            stage = _try_escape(progress, vectors, descent.matrices[AXES])
        else:
            stage = _stop(progress, vectors)
        if stage <= _END:
            break
    progress.stage = stage
    progress.request = FINISHED if stage == _END else SURVEY if stage == _SURVEYED else EVALUATE
    return float(progress.request)


@routine
def _noise(value: float) -> float:
    return 2e-15 * abs(value) + 1e-12


@routine
def _move(descent: Descent, value: float) -> int:
    progress, vectors, matrices = descent.progress[0], descent.vectors, descent.matrices
    if progress.is_surveyed:
        learn_hessian(vectors[CURVATURES], matrices)
    progress.value, progress.has_moved, progress.is_surveyed = value, True, False
    set_scaled(vectors[X], vectors[TRIAL], 1.0)
    set_scaled(vectors[GRADIENT], descent.answers[0], 1.0)
    for j in range(matrices.shape[1]):
        set_scaled(matrices[INFORMATION, j], matrices[TRIAL_INFORMATION, j], 1.0)
    if not abs(value) < np.inf:
        progress.value = np.inf
        fill(vectors[CURVATURES], np.nan)
        return _END
    if progress.steps and is_in_bowl(vectors, matrices, value - descent.known_value):
        progress.outcome = KNOWN
        return _END
    return _PLAN


@routine
def _plan(descent: Descent) -> int:
    progress = descent.progress[0]
    if progress.steps < descent.most_steps:
        plan_step(descent)
    progress.steps, progress.unchecked, progress.scale = progress.steps + 1, progress.unchecked + 1, 1.0
    is_due = progress.steps > descent.most_steps or progress.unchecked > 12 + descent.vectors.shape[1] // 2
    return _STEP if progress.decrement > max(DECREMENT, descent.enough) and not is_due else _MEASURE


@routine
def _try_step(progress: Any, vectors: Floats) -> int:
    if not progress.scale > 1e-6:
        return _MEASURE if progress.unchecked else _ESCAPE
    set_scaled(vectors[TRIAL], vectors[X], 1.0)
    add_scaled(vectors[TRIAL], vectors[STEP], progress.scale)
    reach = min(largest(vectors[STEP]), np.sqrt(progress.decrement), 1.0)
    progress.tolerance = max(0.01 * progress.scale * reach, 1e-9)
    return _STEPPED


@routine
def _weigh_step(progress: Any, gain: float, slope: float, value_error: float) -> int:
    promised = progress.scale * progress.decrement
    if not abs(gain) < np.inf:
        progress.scale *= 0.3
        return _STEP
    # The value's own error may hide a small gain; the slope then shows whether the step was right.
    blur = 10 * _noise(progress.value) + 1e-3 * progress.decrement + value_error
    if gain >= 1e-4 * promised or (gain > -blur and abs(slope) < 0.5 * progress.decrement):
        return _MOVE
    progress.scale *= max(0.1, 0.5 * promised / (promised - gain))
    return _STEP


@routine
def _measure(descent: Descent) -> int:
    progress = descent.progress[0]
    set_scaled(descent.vectors[TRIAL], descent.vectors[X], 1.0)
    if descent.enough > 0.0:
        return _END
    lay_out_survey(descent, descent.matrices[INFORMATION if progress.steps > descent.most_steps else STAND_IN])
    return _JUDGE if descent.is_exact else _SURVEYED


@routine
def _take_survey(descent: Descent, value: float) -> int:
    progress = descent.progress[0]
    progress.has_moved = progress.is_surveyed = abs(value) < np.inf
    if not progress.is_surveyed:
        fill(descent.vectors[CURVATURES], np.nan)
        return _END
    progress.value = value
    read_survey(descent)
    return _JUDGE


@routine
def _judge(descent: Descent) -> int:
    """With the true Hessian in hand."""
    progress, curvatures = descent.progress[0], descent.vectors[CURVATURES]
    if progress.steps > descent.most_steps or not abs(total(curvatures)) < np.inf:
        return _END
    progress.unchecked, progress.escapes, progress.scale = 0, 0, 1.0
    if not (descent.is_exact and len(curvatures) and curvatures[0] > 1e-2):
        progress.decrement = bounded_step(descent.vectors, descent.matrices[AXES], progress.radius)
    return _STEP if progress.decrement > 10 * DECREMENT else _ESCAPE


@routine
def _try_escape(progress: Any, vectors: Floats, axes: Floats) -> int:
    curvatures = vectors[CURVATURES]
    is_saddle = len(axes) > 0 and curvatures[0] < min(0.0, -1e-5 - 1e-13 * curvatures[-1])
    if not is_saddle or progress.escapes == len(_ESCAPES):
        return _STOP
    downhill = -1.0 if dot(axes[0], vectors[GRADIENT]) > 0 else 1.0
    set_scaled(vectors[TRIAL], vectors[X], 1.0)
    add_scaled(vectors[TRIAL], axes[0], downhill * _ESCAPES[progress.escapes])
    progress.escapes, progress.tolerance = progress.escapes + 1, 1e-7
    return _ESCAPED


@routine
def _stop(progress: Any, vectors: Floats) -> int:
    """No step helps. A very short one is taken on trust."""
    set_scaled(vectors[TRIAL], vectors[X], 1.0)
    if largest(vectors[STEP]) < 1e-3:
        add_scaled(vectors[TRIAL], vectors[STEP], 1.0)
        progress.value -= progress.decrement / 2
    if progress.decrement < _NOISY_DECREMENT and (vectors.shape[1] == 0 or vectors[CURVATURES, 0] > -1e-2):
        progress.outcome = CONVERGED
    return _END
