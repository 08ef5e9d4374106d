"""The posterior's modes, weighed by their mass, and whether a sampler's draws do them justice."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Draws, Fit
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.log_prior import prior_density, prior_table
from glmmbench.engine.optimise.result import to_fit
from glmmbench.engine.optimise.search import Found, Search
from glmmbench.engine.sampling.posterior.constraints import priors_of_free_values, scales_of
from glmmbench.model.model import Model

_LEAST_SHARE = 0.002  # a tenth of the tail beyond a 95% interval
_LEAST_VARIANCE = 0.2  # added to that of the heaviest mode, it raises an SD by a tenth
_FEWEST_VISITS = 10
_CAUSE = "The usual cause is a prior that conflicts with the data, or a zero part that they leave open."
_REACH = 8.0  # in standard errors; wide, since a posterior can be far from normal
_SHORTFALL = 3.0  # the masses are themselves approximate


class Mode(NamedTuple):
    fit: Fit
    """It need not have converged, but it has no estimates if it failed."""
    share: float
    """Of the posterior's mass, by Laplace's approximation."""


def posterior_modes(model: Model) -> list[Mode]:
    """The modes that were found on the free scales, the heaviest first. It may not be the highest."""
    scales = scales_of(model)
    search = Search(LaplaceObjective(model.replace(priors=priors_of_free_values(model, scales))))
    distinct = [search.best()]
    for found in search.optima:
        if _is_peak(found) and _is_peak(distinct[0]) and all(_are_apart(found, other) for other in distinct):
            distinct.append(found)
    shares = np.ones(1)
    if len(distinct) > 1:
        masses = np.array([_log_mass(search, found, prior_table(scales.priors)) for found in distinct])
        shares = np.exp(masses - np.logaddexp.reduce(masses))
    return [
        Mode(replace(_guide(search, distinct[index]), model=model), float(shares[index]))
        for index in np.argsort(-shares)
    ]


def _guide(search: Search, found: Found) -> Fit:
    """With the whole curvature: under proper priors no direction is flat, however weak it is beside the others."""
    fit, optimum = to_fit(search, found, {}), found.optimum
    if not _is_peak(found):
        return fit
    along = search.coordinates.to_values(optimum.point.x)[1] @ optimum.axes
    covariance = (along / optimum.curvatures) @ along.T
    se = np.sqrt(covariance.diagonal())
    se[[spring.parameter for spring in found.held]] = np.nan
    return replace(fit, covariance=covariance, se=se)


def _is_peak(found: Found) -> bool:
    return found.optimum.converged and bool(np.all(found.optimum.curvatures > 0))


def _are_apart(first: Found, second: Found) -> bool:
    """The same optimum can have several x, which differ in signs, but it has one height."""
    return abs(first.optimum.point.value - second.optimum.point.value) > 1e-4 or not np.allclose(
        np.abs(first.optimum.point.x), np.abs(second.optimum.point.x), rtol=0.05, atol=0.05
    )


def _log_mass(search: Search, found: Found, priors: Floats) -> float:
    """Less a constant: the height of the density of the reported values, times the volume of its peak."""
    optimum = found.optimum
    values, jacobian = search.coordinates.to_values(optimum.point.x)
    volume = np.linalg.slogdet(jacobian)[1] - np.log(optimum.curvatures).sum() / 2
    for index, limit, give in found.held:
        # Against a limit, the width is one over the slope there, and not that of the spring.
        volume += math.log(give / max(abs(values[index] - limit), 1e-4 * give) / math.sqrt(2 * math.pi))
        values[index] = limit
    return float(found.penalty - optimum.point.value + prior_density(priors, values)[0] + volume)


def missed_rivals(modes: list[Mode], draws: Draws) -> list[Mode]:
    """The lesser modes that matter, if draws from the heaviest neglect any."""
    return [mode for mode in modes[1:] if _matters(mode, modes[0])] if _neglect(modes, draws) else []


def describe_rivals(rivals: list[Mode], heaviest: Mode) -> str:
    places = "; ".join(_describe(mode, heaviest) for mode in rivals)
    return f"The posterior has {len(rivals) + 1} modes, which a mean and an SD describe poorly: {places}. {_CAUSE}"


def checked_against(modes: list[Mode], fit: Fit) -> Fit:
    """A sampler's fit, which has not converged if it neglects a mode. R-hat cannot see where no chain has been."""
    assert fit.draws is not None
    if (note := _neglect(modes, fit.draws)) is None:
        return fit
    return replace(fit, status="not_converged", notes=(note, *fit.notes))


def _neglect(modes: list[Mode], draws: Draws) -> str | None:
    """A note on the first mode that has too few of the draws."""
    pooled = draws.parameters.reshape(-1, draws.parameters.shape[-1])
    if len(modes) == 1:
        return None
    distances = np.array([_distances(mode.fit, pooled).max(axis=1) for mode in modes])
    for number, mode in enumerate(modes):
        visits = np.count_nonzero((distances.argmin(axis=0) == number) & (distances[number] < _REACH))
        if _matters(mode, modes[0]) and visits < max(len(pooled) * mode.share / _SHORTFALL, _FEWEST_VISITS):
            return (
                f"The posterior has more than one mode: {_describe(mode, modes[0 if number else 1])}. The chains were "
                f"there in {visits:,} of {len(pooled):,} draws, so these numbers are not to be used. {_CAUSE}"
            )
    return None


def _matters(mode: Mode, heaviest: Mode) -> bool:
    """Whether it would move an interval, or from afar an SD."""
    assert mode.fit.estimates is not None and heaviest.fit.estimates is not None and heaviest.fit.se is not None
    distance = np.nan_to_num(np.abs(mode.fit.estimates - heaviest.fit.estimates) / heaviest.fit.se).max()
    return bool(mode.share > _LEAST_SHARE or mode.share * distance**2 > _LEAST_VARIANCE)


def _describe(mode: Mode, other: Mode) -> str:
    assert mode.fit.estimates is not None and other.fit.estimates is not None
    index = int(_distances(other.fit, mode.fit.estimates[None]).argmax())
    return (
        f"about {100 * mode.share:.3g}% of it lies where {mode.fit.model.parameters[index].label} is near "
        f"{mode.fit.estimates[index]:.4g} and not {other.fit.estimates[index]:.4g}"
    )


def _distances(mode: Fit, draws: Floats) -> Floats:
    """From a mode to each draw, for each parameter, in the mode's standard errors."""
    assert mode.estimates is not None and mode.se is not None
    gaps = draws - mode.estimates
    positive = np.flatnonzero(scales_of(mode.model).limits["lower"] >= 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps[:, positive] = np.log(draws[:, positive] / mode.estimates[positive]) * mode.estimates[positive]
        return np.nan_to_num(np.abs(gaps) / mode.se)
