"""The sweep of the Gibbs sampler: the structural zeros, then one slice-sampling update for each unknown in turn."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats, Indices, Integers
from glmmbench.compiled.jit import inlined, kernel, scalar
from glmmbench.compiled.vectors import dot, set_scaled, total
from glmmbench.engine.log_prior import log_prior
from glmmbench.engine.rows.derivatives import COND, ZERO, L, RowLikelihood, differentiate
from glmmbench.engine.sampling.posterior.observations import set_constants

VECTOR_WIDTH = 8
"""A few stale rows that fill the last vector cost less than the scalar loop that would finish without them."""
UNKNOWN = np.dtype(
    [(name, np.int64) for name in ("channel", "sd", "first_effect", "end_effect", "first_prior", "end_prior")]
    + [("lower", float), ("upper", float)]
)
"""An effect has the index of its SD, and others -1. An SD has a range of effects, and a parameter one of priors."""
_MOST_STEPS_OUT = 20
_STEPPING_SHARE = 0.1  # a tuned slice is wide, so stepping out seldom repays its two evaluations
_WIDTH_PER_MOVE = 8.0
_MOST_SHRINKS = 200


class Conditionals(NamedTuple):
    counts: RowLikelihood
    """Of a row, given that it is not a structural zero."""
    constants: NDArray[np.void]
    unknowns: NDArray[np.void]
    starts: Integers
    """With `rows` and `entries`: for each unknown, the rows that depend on it and their multipliers."""
    rows: Indices
    entries: Floats
    priors: Floats
    latent_zeros: bool


class Gathered(NamedTuple):
    """The rows that depend on the unknown being updated."""

    counts: RowLikelihood
    zeros: RowLikelihood
    """Of whether a row is a structural zero. It shares the arrays of `counts`."""
    start: Floats
    entries: Floats
    """The unknown's predictor before the update, and its slope in the unknown."""
    predictors: Floats


class State(NamedTuple):
    values: Floats
    widths: Floats
    predictors: Floats
    structural: Floats
    """1 for a structural zero."""
    gathered: Gathered
    derivatives: Floats
    unused_gradient: Floats


@inlined
def _gather(model: Conditionals, state: State, index: int) -> int:
    """Gives the number of rows. Beside its own predictor, an unknown sees only the mean's and the constants."""
    channel, gathered, used = model.unknowns[index].channel, state.gathered, 0
    y, trials = gathered.counts.y, gathered.counts.trials
    for k in range(np.uint64(model.starts[index]), np.uint64(model.starts[index + 1])):
        i = model.rows[k]
        y[used], trials[used] = (
            (state.structural[i], 1.0) if channel == ZERO else (model.counts.y[i], model.counts.trials[i])
        )
        gathered.start[used], gathered.entries[used] = state.predictors[channel, i], model.entries[k]
        gathered.predictors[COND, used] = state.predictors[COND, i]
        used += channel == ZERO or state.structural[i] == 0.0
    return used


@scalar  # with several callers, it compiles faster this way than `inlined`
def _conditional(model: Conditionals, state: State, index: int, used: int, origin: float, value: float) -> float:
    """The log density, less a constant, of one unknown given all others. The `used` rows were gathered at `origin`."""
    values, unknown, gathered = state.values, model.unknowns[index], state.gathered
    values[index] = value
    if unknown.sd >= 0:
        prior = -0.5 * (value / values[unknown.sd]) ** 2
    elif unknown.lower < value < unknown.upper:
        prior = log_prior(model.priors[unknown.first_prior : unknown.end_prior], values, state.unused_gradient)
    else:
        return -np.inf
    effects = values[unknown.first_effect : unknown.end_effect]
    if len(effects):
        return prior - len(effects) * np.log(value) - 0.5 * dot(effects, effects) / (value * value)
    padded = (used + VECTOR_WIDTH - 1) // VECTOR_WIDTH * VECTOR_WIDTH if used > 2 else used
    likelihood, channel = (gathered.zeros, COND) if unknown.channel == ZERO else (gathered.counts, unknown.channel)
    for i in range(padded):
        gathered.predictors[channel, i] = gathered.start[i] + (value - origin) * gathered.entries[i]
    set_constants(model.constants, values, gathered.predictors)
    differentiate(likelihood, 0, padded, gathered.predictors, state.derivatives)
    return prior + total(state.derivatives[L][:used])


@inlined
def _draw_structural_zeros(model: Conditionals, state: State) -> None:
    set_constants(model.constants, state.values, state.predictors)
    differentiate(model.counts, 0, len(state.structural), state.predictors, state.derivatives)
    for i in range(len(state.structural)):
        if model.counts.y[i] == 0.0:
            odds_against = np.exp(state.derivatives[L, i] - state.predictors[ZERO, i])
            state.structural[i] = np.random.random() * (1.0 + odds_against) < 1.0


@inlined
def _update(model: Conditionals, state: State, unknown: int, gain: float) -> None:
    """Neal's slice sampler, with stepping out and shrinkage."""
    origin, width, used = state.values[unknown], state.widths[unknown], _gather(model, state, unknown)
    level = _conditional(model, state, unknown, used, origin, origin) + np.log(np.random.random())
    low = origin - width * np.random.random()
    high, down = low + width, int(_MOST_STEPS_OUT * np.random.random())
    up = _MOST_STEPS_OUT - 1 - down
    if gain == 0.0 and np.random.random() > _STEPPING_SHARE:
        down = up = 0
    while down > 0 and _conditional(model, state, unknown, used, origin, low) > level:
        low, down = low - width, down - 1
    while up > 0 and _conditional(model, state, unknown, used, origin, high) > level:
        high, up = high + width, up - 1
    value = origin
    for _ in range(_MOST_SHRINKS):
        candidate = low + (high - low) * np.random.random()
        if _conditional(model, state, unknown, used, origin, candidate) >= level:
            value = candidate
            break
        low, high = (candidate, high) if candidate < origin else (low, candidate)
    state.values[unknown] = value
    state.widths[unknown] += gain * (_WIDTH_PER_MOVE * abs(value - origin) - width)
    predictor = state.predictors[model.unknowns[unknown].channel]
    for k in range(np.uint64(model.starts[unknown]), np.uint64(model.starts[unknown + 1])):
        predictor[model.rows[k]] += (value - origin) * model.entries[k]


@kernel
def sweeps(model: Conditionals, state: State, gain: float, thinning: int, seed: int, trace: Floats) -> None:
    """Keep the values after one sweep in `thinning`. A `gain` above 0 tunes the widths, as only a warm-up may."""
    np.random.seed(seed)
    for draw in range(len(trace)):
        for _ in range(thinning):
            if model.latent_zeros:
                _draw_structural_zeros(model, state)
            for unknown in range(len(state.values)):
                _update(model, state, unknown, gain)
        set_scaled(trace[draw], state.values, 1.0)
