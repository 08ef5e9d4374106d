"""The sweep of the Gibbs sampler: the structural zeros, then one slice-sampling update for each unknown in turn."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import kernel, routine
from glmmbench.engine.log_prior import log_prior
from glmmbench.engine.rows.derivatives import DISPERSION, L, RowLikelihood, differentiate

LANES = 8
"""A few stale rows that fill the last vector cost less than the scalar loop that would finish without them."""
_MOST_STEPS_OUT = 20
_STEPPING_SHARE = 0.1  # a tuned slice is wide, so stepping out seldom repays its two evaluations
_WIDTH_PER_MOVE = 8.0
_MOST_SHRINKS = 200


class Conditionals(NamedTuple):
    """Part 0 is the count part, over the rows that are not structural zeros. Part 1 models which rows are."""

    families: tuple[int, int]
    trials: Floats
    """By part and row."""
    starts: NDArray[np.int64]
    """With `rows` and `entries`: for each unknown, the rows that depend on it and their multipliers."""
    rows: NDArray[np.uint32]
    entries: Floats
    parts: NDArray[np.int64]
    sd_of: NDArray[np.int64]
    """For each random effect, the index of its SD; -1 for a parameter."""
    effects_of: NDArray[np.int64]
    """For each SD, its first and past-the-last effect; an empty range for any other unknown."""
    limits: Floats
    priors: Floats
    prior_rows: NDArray[np.int64]
    """For each parameter, its first and past-the-last row in `priors`."""
    dispersion: int
    latent_zeros: bool


class State(NamedTuple):
    values: Floats
    widths: Floats
    predictors: Floats
    responses: Floats
    """By part and row: the counts, and 1 for a structural zero."""
    gathered: Floats
    """Five lines: the response, trials, predictor, multiplier and moved predictor of the rows in use."""
    derivatives: Floats
    unused_gradient: Floats


@routine
def _log_dispersion(model: Conditionals, values: Floats) -> float:
    return np.log(values[model.dispersion]) if model.dispersion >= 0 else np.nan


@routine
def _conditional(model: Conditionals, state: State, unknown: int, used: int, origin: float, value: float) -> float:
    """The log density, less a constant, of one unknown given all others. The `used` rows were gathered at `origin`."""
    values, total = state.values, 0.0
    values[unknown] = value
    if model.sd_of[unknown] >= 0:
        total = -0.5 * (value / values[model.sd_of[unknown]]) ** 2
    elif not model.limits[unknown, 0] < value < model.limits[unknown, 1]:
        return -np.inf
    else:
        own = model.priors[model.prior_rows[unknown, 0] : model.prior_rows[unknown, 1]]
        total = log_prior(own, values, state.unused_gradient)
    first, last = model.effects_of[unknown, 0], model.effects_of[unknown, 1]
    if last > first:
        squares, effects = 0.0, values[first:last]
        for j in range(len(effects)):
            squares += effects[j] * effects[j]
        return total - len(effects) * np.log(value) - 0.5 * squares / (value * value)
    lines, distance = state.gathered, value - origin
    padded = (used + LANES - 1) // LANES * LANES if used > 2 else used
    for i in range(padded):
        lines[4, i] = lines[2, i] + distance * lines[3, i]
    family, log_dispersion = model.families[model.parts[unknown]], _log_dispersion(model, values)
    lines[4 + DISPERSION, 0] = log_dispersion
    differentiate(
        RowLikelihood(family, False, 1, 0, lines[0], lines[1], lines[0, :0]), 0, padded, lines[4:], state.derivatives
    )
    for i in range(used):
        total += state.derivatives[L, i]
    return total


@routine
def _draw_structural_zeros(model: Conditionals, state: State) -> None:
    y, eta, log_dispersion = state.responses[0], state.predictors[0], _log_dispersion(model, state.values)
    lines = state.gathered[4:]
    for i in range(len(y)):
        lines[0, i] = eta[i]
    lines[DISPERSION, 0] = log_dispersion
    differentiate(
        RowLikelihood(model.families[0], False, 1, 0, y, model.trials[0], y[:0]), 0, len(y), lines, state.derivatives
    )
    for i in range(len(y)):
        if y[i] == 0.0:
            odds_against = np.exp(state.derivatives[L, i] - state.predictors[1, i])
            state.responses[1, i] = np.random.random() * (1.0 + odds_against) < 1.0


@routine
def _update(model: Conditionals, state: State, unknown: int, gain: float) -> None:
    """Neal's slice sampler, with stepping out and shrinkage."""
    part, origin, width, used = model.parts[unknown], state.values[unknown], state.widths[unknown], 0
    rows = model.rows[model.starts[unknown] : model.starts[unknown + 1]]
    entries, lines = model.entries[model.starts[unknown] :], state.gathered
    for k in range(len(rows)):
        i = rows[k]
        lines[0, used], lines[1, used] = state.responses[part, i], model.trials[part, i]
        lines[2, used], lines[3, used] = state.predictors[part, i], entries[k]
        used += part == 1 or state.responses[1, i] == 0.0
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
    for k in range(len(rows)):
        state.predictors[part, rows[k]] += (value - origin) * entries[k]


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
        for unknown in range(len(state.values)):
            trace[draw, unknown] = state.values[unknown]
