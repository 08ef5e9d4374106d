"""Hamiltonian transitions for a posterior that is close to a standard normal.

The motion under the standard normal is a rotation, which is followed exactly; only what the posterior adds to it is
integrated, by half kicks on either side. Where that is small, one gradient gives an independent draw.

A trajectory whose energy wanders is run again with half the step, until it is smooth. The move stays reversible because
it is refused unless every longer step is rough from the far end too. So a funnel's neck gets short steps without
slowing the rest of the posterior, and a divergence means that even the shortest step failed.
"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.addresses import call
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.vectors import dot, set_scaled
from glmmbench.engine.sampling.posterior.density import GRADIENT, POSITION, Geometry, Target, Workspace, copy_point

_ROUGH_ENERGY = 5.0
_MOMENTUM = 3
_LONGEST_STEP = 2.5
_HALVINGS = 7
_MOST_STEPS = 128
_AIMED_ACCEPTANCE = 0.83
_SMOOTH, _ROUGH, _OUTSIDE = range(3)


@routine
def _follow(
    target: Target, geometry: Geometry, work: Workspace, point: Floats, energy: float, step: float, steps: int
) -> tuple[int, float, float, int]:
    """Move a point, whose last row is its momentum. Gives the outcome, log density, energy and steps taken."""
    position, gradient, momentum = point[POSITION], point[GRADIENT], point[_MOMENTUM]
    cosine, sine, kick = np.cos(step), np.sin(step), 0.5 * step
    lowest, highest, density = energy, energy, 0.0
    for taken in range(1, steps + 1):
        for i in range(len(position)):
            here = position[i]
            pushed = momentum[i] + kick * (gradient[i] + here)
            position[i], momentum[i] = cosine * here + sine * pushed, cosine * pushed - sine * here
        density = call(target.evaluate, (target, geometry, work, point))
        if density == -np.inf:
            return _OUTSIDE, density, energy, taken
        energy = -density
        for i in range(len(position)):
            momentum[i] += kick * (gradient[i] + position[i])
            energy += 0.5 * momentum[i] * momentum[i]
        if not (energy - lowest < _ROUGH_ENERGY and highest - energy < _ROUGH_ENERGY):
            return _ROUGH, density, energy, taken
        lowest, highest = min(lowest, energy), max(highest, energy)
    return _SMOOTH, density, energy, steps


@kernel
def transitions(
    target: Target,
    geometry: Geometry,
    work: Workspace,
    points: Floats,
    density: float,
    momenta: Floats,
    dice: Floats,
    step_size: float,
    gain: float,
    trace: Floats,
) -> tuple[float, float, int, int, int]:
    """Make `len(trace)` transitions from `points[0]`, whose log density is given.

    Gives the last log density, the step size, and the numbers of moves, divergences and gradients. `points` has room
    for three points with their momenta. Each row of `dice` has a trajectory's duration and two uniform numbers.
    A `gain` above 0 tunes the step size, as only a warm-up may.
    """
    current, proposal, probe = points[0], points[1], points[2]
    moves = divergences = gradients = 0
    for draw in range(len(trace)):
        set_scaled(current[_MOMENTUM], momenta[draw], 1.0)
        energy, time = 0.5 * dot(momenta[draw], momenta[draw]) - density, dice[draw, 0]
        steps = min(max(1, int(time / step_size + dice[draw, 1])), _MOST_STEPS)
        step = min(time / steps, 2.0 * step_size)
        outcome, halvings, new_density, new_energy = _ROUGH, -1, density, energy
        while outcome == _ROUGH and halvings < _HALVINGS:
            halvings += 1
            copy_point(current, proposal)
            finer = 1 << halvings
            outcome, new_density, new_energy, taken = _follow(
                target, geometry, work, proposal, energy, step / finer, steps * finer
            )
            gradients += taken
        divergences += outcome == _ROUGH
        chance = min(1.0, np.exp(energy - new_energy)) if outcome == _SMOOTH else 0.0
        accepted = dice[draw, 2] < chance
        for fewer in range(halvings):
            if accepted:
                copy_point(proposal, probe)
                finer = 1 << fewer
                back, _, _, taken = _follow(target, geometry, work, probe, new_energy, -step / finer, steps * finer)
                gradients += taken
                accepted = back == _ROUGH
        if accepted:
            copy_point(proposal, current)
            density, moves = new_density, moves + 1
        if gain > 0.0 and outcome != _OUTSIDE:
            change = gain * ((0.0 if halvings else chance) - _AIMED_ACCEPTANCE)
            step_size = min(max(step_size * np.exp(change), 1e-4), _LONGEST_STEP)
        copy_point(current, trace[draw])
    return density, step_size, moves, divergences, gradients
