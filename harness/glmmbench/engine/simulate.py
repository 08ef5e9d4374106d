"""New responses from a model at given parameter values."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from glmmbench.arrays import Floats
from glmmbench.engine.predictors import dispersion_of, linear_predictors
from glmmbench.errors import InputError
from glmmbench.model.model import Model


def refuse_quasi(model: Model) -> None:
    if model.family.quasi:
        raise InputError(f"The family {model.family.name} has no distribution to simulate from. Use nbinom1.")


def draw_effects(model: Model, values: Floats, rng: np.random.Generator) -> list[Floats]:
    """New random effects, levels by columns, for each of `model.layout.blocks`."""
    return [term.draw(values[own], rng) for term, _, own in model.layout.blocks]


def simulate_response(
    model: Model, values: Floats, rng: np.random.Generator, effects: Sequence[Floats] | None = None
) -> Floats:
    """One response per row, with new random effects unless `effects` gives them."""
    eta, zeta = linear_predictors(model, values, draw_effects(model, values, rng) if effects is None else effects)
    y = model.family.simulate(rng, eta, model.trials, dispersion_of(model, values))
    return y if zeta is None else np.where(rng.random(len(y)) < expit(zeta), 0.0, y)
