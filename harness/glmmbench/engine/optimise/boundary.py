"""Finds the parameters whose optimum lies at a limit, and says in plain words what that means."""

from bisect import bisect

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.optimise.newton import DECREMENT, Objective, Optimum
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.model import Model
from glmmbench.model.parts import Predictor
from glmmbench.wording import listed

_FLAT = 1e-5  # curvature per squared unit of a linear predictor: a standard error above 300
_NAMED = 25
_NEGLIGIBLE = 1e-5  # twice the log-likelihood that setting an entry of a covariance factor to 0 may cost


def vanished_entries(optimum: Optimum, coordinates: Coordinates) -> list[int]:
    """The entries of covariance factors that cannot be told from 0, in those columns whose diagonal cannot."""
    x, vanished = optimum.point.x.tolist(), []

    def is_negligible(index: int) -> bool:
        axes = optimum.axes[index]
        return abs(x[index]) < 0.05 and x[index] ** 2 * abs((axes * axes).dot(optimum.curvatures)) < _NEGLIGIBLE

    for diagonal, *others in coordinates.factor_columns:
        if is_negligible(diagonal):
            vanished += [diagonal, *filter(is_negligible, others)]
    return vanished


def singular_parameters(model: Model, values: Floats, vanished: list[int]) -> list[int]:
    """The SDs at 0 and the correlations of every term whose covariance is singular."""
    found = []
    for term, _, place in model.layout.blocks:
        width = len(term.columns)
        if any(place.start <= index < place.start + width for index in vanished):
            found += [index for index in range(place.start, place.start + width) if values[index] == 0]
            found += range(place.start + width, place.stop)
    return found


def flat_directions(
    model: Model, objective: Objective, optimum: Optimum, jacobian: Floats
) -> tuple[list[int], list[int]]:
    """The Hessian's axes along which the likelihood is flat, and the parameters that move along them.

    An estimate that runs off to infinity leaves a curvature near the last decrement, times the square of the rate at
    which the axis moves the rows concerned. That rate is large when they are few.
    """
    curvatures, flat, moving = optimum.curvatures.tolist(), [], set()
    if not curvatures:
        return [], []
    rounding = 1e-14 * curvatures[-1]
    parts = [(part, model.layout.fixed[name]) for name, part in model.predictors.items()]
    unit = np.inf if model.family.is_linear else 1.0  # a Gaussian mean never runs off
    for axis in range(bisect(curvatures, _FLAT + 20 * DECREMENT * model.nobs + rounding)):
        direction = optimum.axes[:, axis]
        change = jacobian @ direction / unit
        rate = max(1.0, *(np.abs(part.fixed @ change[place]).max() for part, place in parts))
        is_low = -1e-2 < curvatures[axis] < max(_FLAT, 20 * DECREMENT * rate**2) + rounding
        if is_low and not _is_bowl(objective, optimum, axis):
            flat.append(axis)
            shares = np.abs(direction)
            for part, place in parts:
                shares[place] = np.abs(change[place]) * _ranges(part) / rate
            moving.update(np.flatnonzero(shares > 1e-2).tolist())
    return flat, sorted(moving)


def _is_bowl(objective: Objective, optimum: Optimum, axis: int) -> bool:
    """Whether a small curvature holds over a hundredth of a standard error, as none does on the way to infinity.

    A well-determined coefficient has one where a few far rows, which say nothing, set the scale of its column.
    """
    curvature, direction, point = optimum.curvatures[axis], optimum.axes[:, axis], optimum.point
    if not curvature > 1e-14 * optimum.curvatures[-1]:
        return False
    for step in (0.01 * curvature**-0.5, -0.01 * curvature**-0.5):
        moved = objective.evaluate(point.x + step * direction, point, 1e-8)
        if not (moved.value < np.inf and 0.8 < (moved.gradient - point.gradient) @ direction / step / curvature < 1.25):
            return False
    return True


def _ranges(part: Predictor) -> Floats:
    highest, lowest = part.matrix.max(axis=0), part.matrix.min(axis=0)
    return np.where(highest > lowest, highest - lowest, np.abs(highest))


def boundary_notes(
    model: Model, values: Floats, singular: list[int], unbounded: list[int], held: list[int]
) -> list[str]:
    def names(indices: list[int], *components: str) -> list[str]:
        return [model.parameters[index].term for index in indices if model.parameters[index].component in components]

    notes = []
    for component, where in (("ranef", ""), ("zi_ranef", " in the zero part")):
        terms = names(singular, component)
        if sds := [term for term in terms if term.startswith("sd(")]:
            notes.append(
                f"{listed(sds, _NAMED)}{where}: estimated at 0, as the groups differ no more than chance explains. "
                "The other estimates and their errors are valid. The prior ranef=gamma(1e8, 2.5) keeps an SD off 0."
            )
        if correlations := [term for term in terms if term.startswith("cor(")]:
            notes.append(
                f"{listed(correlations, _NAMED)}{where}: the covariance is singular, so the data cannot tell these "
                "effects apart. The fixed effects and their errors are valid. Try || for |, or the prior "
                "ranef_cor=lkj(2)."
            )
    if model.family.truncated and model.layout.dispersion in unbounded and values[-1] < 1 and names(unbounded, "cond"):
        notes.append(
            "theta runs to 0 and the intercept to minus infinity: the counts have so long a tail that the fit is at "
            "the family's limit, the log-series distribution. The log-likelihood and the fitted means hold."
        )
        ridge = (model.layout.dispersion, 0 if model.cond.terms[0] == INTERCEPT else None)
        unbounded = [index for index in unbounded if index not in ridge]
    if terms := names(unbounded, "cond"):
        cause = "are perfectly separated" if model.family.response.has_trials else "hold only zeros"
        cause = "hold only the smallest count" if model.family.truncated else cause
        notes.append(
            f"No finite estimate for {listed(terms, _NAMED)}{_baselines(model, terms)}: the rows concerned {cause}. "
            "The prior fixef=normal(0, 3) gives one."
        )
    if model.zi and (terms := names(unbounded, "zi")):
        if model.zi.terms == (INTERCEPT,) and values[model.layout.zi.start] < 0:
            notes.append("Zero inflation is estimated at 0: the counts need no extra zeros. The other estimates hold.")
        else:
            notes.append(
                f"In the zero part, no finite estimate for {listed(terms, _NAMED)}{_baselines(model, terms)}: the "
                "chance of a structural zero runs to 0 or 1 there. The prior fixef_zi=normal(0, 3) gives one."
            )
    for name in names(unbounded, "disp"):
        grows = values[-1] > 1
        plain = model.family.plain_limit is not None and grows == (model.family.plain_limit > 0)
        meaning = "the data show no overdispersion. The other estimates hold" if plain else "the data do not bound it"
        notes.append(f"{name} runs to {'infinity' if grows else 0}: {meaning}.")
    if terms := names([index for index in unbounded if index not in singular], "ranef", "zi_ranef"):
        notes.append(f"The data say nothing about {listed(terms, _NAMED)}: the likelihood is flat there.")
    if held:
        notes.append(f"{listed([model.parameters[index].term for index in held], _NAMED)}: at a limit of the prior.")
    return notes


def _baselines(model: Model, terms: list[str]) -> str:
    """A baseline level has no term of its own: when it runs off, the intercept and all other levels move instead."""
    blamed = [
        f"{factor} = {levels[0]}"
        for factor, levels in model.factors.items()
        if INTERCEPT in terms and all(f"{factor}{level}" in terms for level in levels[1:])
    ]
    return f" (see the baseline level, {' and '.join(blamed)})" if blamed else ""
