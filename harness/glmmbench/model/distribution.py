"""The response's distribution in each row, at given values of the parameters and of the random effects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.errors import InputError
from glmmbench.model.families import Family
from glmmbench.model.links.logit import LINK as LOGIT
from glmmbench.model.parameters import Support
from glmmbench.model.parts import Numbers, Parts


class Distribution(NamedTuple):
    """Its arrays broadcast together."""

    family: Family
    trials: Floats
    predictors: Mapping[str, Any]
    """Each linear predictor by name. "disp" is the log dispersion, and is one number unless it has a formula.
    "shape1" and "shape2" are on their free scales."""

    @classmethod
    def of(
        cls, model: Numbers, values: Floats, effects: Sequence[Floats] = (), parts: Parts | None = None
    ) -> Distribution:
        """`effects` has levels by columns for each of `model.layout.blocks`; without it they are 0.

        `parts` stands for new rows, each of one trial. There a new group's effect is 0, unless `effects` holds one more
        level for it.
        """
        layout, predictors = model.layout, {}
        for name, part in (parts or model.predictors).items():
            own = [effect for block, effect in zip(layout.blocks, effects, strict=False) if block.predictor == name]
            predictors[name] = part.at(values[layout.fixed[name]], own)
        for name, index in layout.constants.items():
            predictors[name] = _free(model.parameters[index].support, values[index])
        return cls(model.family, np.ones(len(predictors["cond"])) if parts else model.sizes, predictors)

    def moved(self, **shifts: Any) -> Distribution:
        """With these amounts added to the predictors that they are named after."""
        moved = {name: value + shifts[name] if name in shifts else value for name, value in self.predictors.items()}
        return self._replace(predictors=moved)

    def without(self, predictor: str) -> Distribution:
        return self._replace(predictors={name: value for name, value in self.predictors.items() if name != predictor})

    def take(self, rows: Any) -> Distribution:
        """An index into the last axis."""
        taken = {name: value[..., rows] if np.ndim(value) else value for name, value in self.predictors.items()}
        return Distribution(self.family, self.trials[rows], taken)

    @property
    def dispersion(self) -> Any:
        """NaN if the family has none."""
        return np.exp(self.predictors.get("disp", np.nan))

    @property
    def shapes(self) -> list[float]:
        return [shape.support.value(self.predictors[f"shape{k}"]) for k, shape in enumerate(self.family.shapes, 1)]

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance, structural zeros included."""
        eta = self.family.on_scale(self.predictors["cond"])
        mean, variance = self.family.moments(eta, self.trials, self.dispersion, *self.shapes)
        if (zeta := self.predictors.get("zi")) is None:
            return mean, variance
        counted = LOGIT.inverse(-zeta)
        return counted * mean, counted * (variance + LOGIT.inverse(zeta) * mean**2)

    def simulate(self, rng: np.random.Generator, replicates: int | None = None) -> Floats:
        """One response for each row, or replicates by rows."""
        eta = self.family.on_scale(self.predictors["cond"])
        if self.family.chosen_link and np.isnan(eta).any():
            raise InputError(
                f"With the {self.family.link} link, these effects give means that {self.family.name} lacks."
            )
        eta = eta if replicates is None else np.tile(eta, (replicates, 1))
        y = self.family.simulate(rng, eta, np.broadcast_to(self.trials, eta.shape), self.dispersion, *self.shapes)
        zeta = self.predictors.get("zi")
        return y if zeta is None else np.where(rng.random(y.shape) < LOGIT.inverse(zeta), 0.0, y)


def _free(support: Support, value: float) -> Any:
    """An estimate that ran to one of two limits may have rounded to it."""
    if support.upper < np.inf:
        value = min(max(value, np.nextafter(support.lower + 1e-300, np.inf)), np.nextafter(support.upper, -np.inf))
    return support.free(value)


def refuse_quasi(model: Numbers) -> None:
    if model.family.quasi:
        other = "betabinomial" if model.family.response.has_trials else "nbinom1"
        raise InputError(f"The family {model.family.name} has no distribution to simulate from. Use {other}.")


def draw_effects(model: Numbers, values: Floats, rng: np.random.Generator) -> list[Floats]:
    """New random effects, levels by columns, for each of `model.layout.blocks`."""
    return [term.structure.draw(values[own], len(term.levels), rng) for term, _, own in model.layout.blocks]


def simulate_response(
    model: Numbers, values: Floats, rng: np.random.Generator, effects: Sequence[Floats] | None = None
) -> Floats:
    """One response per row, with new random effects unless `effects` gives them."""
    return Distribution.of(model, values, draw_effects(model, values, rng) if effects is None else effects).simulate(
        rng
    )


def residual_df(model: Numbers) -> int:
    """Rows less parameters. As in R, a dispersion is not counted."""
    return model.nobs - sum(parameter.component != "disp" for parameter in model.parameters)


def pearson_residuals(y: Floats, mean: Floats, variance: Floats) -> Floats:
    return (y - mean) / np.sqrt(np.maximum(variance, 1e-300))


def pearson_dispersion(model: Numbers, values: Floats, effects: Sequence[Floats] = ()) -> float:
    """Pearson's χ² over its degrees of freedom; NaN if there are none."""
    residuals = pearson_residuals(model.y, *Distribution.of(model, values, effects).moments())
    if (weights := model.multipliers) is not None:  # only a quasi-likelihood takes up their scale
        residuals = residuals * np.sqrt(weights if model.family.quasi else weights / weights.mean())
    return float(residuals @ residuals / residual_df(model)) if residual_df(model) > 0 else np.nan
