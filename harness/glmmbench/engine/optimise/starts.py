"""Starting points, in the engine's coordinates."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.obstacles import is_mixture
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.rows.columns import ONES
from glmmbench.engine.rows.derivatives import DISPERSION, ZERO
from glmmbench.engine.rows.table import ABSENT, CHANNEL, COLUMN, Prepared
from glmmbench.model.parameters import Support

_START_SD = 0.6
_NARROWER = 12
_RUN_OFF = 4.0
_BEYOND_0: Any = -1.0


def first_start(prepared: Prepared, coordinates: Coordinates) -> Floats:
    """One mean for all rows, moderate variances, and half of the zeros structural."""
    model, x = prepared.model, np.zeros(coordinates.count)
    for column in coordinates.factor_columns:
        is_lone_intercept = len(column) == 1 and prepared.table.parameters.item(column[0], COLUMN) == ONES
        x[column[0]] = _START_SD if is_lone_intercept else _START_SD / 1.5
    if model.layout.has_ties:
        _set_dependence(prepared, x)
    _set_predictors(prepared, x, 1.0 if model.family.truncated else 0.5)
    if model.family.dispersion:
        _set_dispersion(prepared, x, 0.7 if model.family.plain_limit else -0.3)
    return x


def other_starts(prepared: Prepared, coordinates: Coordinates, found: Floats, failed: bool) -> Iterator[Floats]:
    """Zero inflation, overdispersion and random effects can each explain the same zeros, and each may have an optimum.

    These starts keep the slopes that were found, and give the zeros first to the one and then to the others. After a
    failure, one more keeps clear of the spikes that lie between: wide effects on the counts, and none on the zeros.
    Under an unusual link wide effects can push a group's mean out of its range, so the last has narrow ones.
    """
    model, layout = prepared.model, prepared.model.layout
    towards_plain = 1.0 if model.family.plain_limit else -1.0
    for structural, sds, plainness in [(0.95, (0.15, 0.15), 2.5), (0.05, (1.5, 1.5), -1.0), (0.5, (3.0, 0.0), 0.0)][
        : 2 + failed
    ]:
        x = np.zeros(len(found))
        for column in coordinates.factor_columns:
            x[column[0]] = sds[prepared.table.parameters[column[0], CHANNEL]]
        _set_predictors(prepared, x, structural if is_mixture(model) else 1.0 if model.family.truncated else 0.0)
        _set_dependence(prepared, x)
        slopes = slice(1, layout.cond.stop)
        x[slopes] = np.clip(found[slopes], -1.0, 1.0)
        _set_dispersion(prepared, x, plainness * towards_plain if model.family.plain_limit is not None else -0.3)
        yield x
    zero_slopes = slice(layout.zi.start + 1, layout.zi.stop)
    if is_mixture(model) and (np.abs(found[zero_slopes]) > _RUN_OFF).any():
        # The structural zeros have all gone to some rows, and may do better in the others.
        x = first_start(prepared, coordinates)
        x[zero_slopes] = -np.clip(found[zero_slopes], -1.0, 1.0)
        yield x
    if layout.has_ties and (vanished := [own for own, *_ in coordinates.factor_columns if abs(found[own]) < 1e-2]):
        # Once its SD is 0, nothing moves a term's correlation, though at another one the SD might grow.
        x = found.copy()
        x[vanished] = _START_SD / 4
        _set_dependence(prepared, x)
        yield x
    if failed and model.family.chosen_link:
        x = first_start(prepared, coordinates)
        x[[column[0] for column in coordinates.factor_columns]] /= _NARROWER
        yield x


def restarts(prepared: Prepared, found: Floats) -> Iterator[Floats]:
    """Those that the family asks for, with all else as it was found."""
    family, layout = prepared.model.family, prepared.model.layout
    if not family.restarts:
        return
    first, supports = len(found) - len(family.shapes), [shape.support for shape in family.shapes]
    for shift, *shapes in family.restarts(*map(Support.value, supports, found[first:])):
        x = np.zeros(len(found))
        _set_constant(prepared, x, layout.fixed.get("disp", slice(first - 1, first)), shift)
        x += found
        x[first:] = list(map(Support.free, supports, shapes))
        yield x


def shorter_steps(prepared: Prepared, coordinates: Coordinates, found: Floats) -> Iterator[Floats]:
    """Under the sqrt or inverse link, a long step can carry a row past a predictor of 0, and it cannot come back.

    Where no mean lies beyond 0, such a step is refused, and only a model with more than coefficients has rivals.
    """
    model = prepared.model
    if not (link := model.family.chosen_link) or link.ratio or link.gives_logit:
        return
    may_pass = model.family.response.has_units or link.inverse(_BEYOND_0) > 0
    if may_pass or model.layout.blocks or model.priors or len(model.predictors) > 1:
        first = first_start(prepared, coordinates)
        for column in coordinates.factor_columns:
            first[column[0]] /= _NARROWER
        yield from (first + share * (found - first) for share in (0.5, 0.2))


def _set_dependence(prepared: Prepared, x: Floats) -> None:
    parameters = prepared.model.parameters
    for term, _, place in prepared.model.layout.blocks:
        for index, value in enumerate(own := term.structure.start(), place.stop - len(own)):
            x[index] = parameters[index].support.free(value)


def _set_dispersion(prepared: Prepared, x: Floats, level: float) -> None:
    """`level` is the log dispersion, unless the family has a start of its own."""
    model, layout = prepared.model, prepared.model.layout
    if model.family.start and not model.family.is_linear:
        dispersion, *shapes = model.family.start(model.y)
        level = math.log(dispersion * model.sizes.mean() ** 0.5 if model.family.response.has_units else dispersion)
        for index, value in enumerate(shapes, len(x) - len(shapes)):
            x[index] = model.parameters[index].support.free(value)
    if layout.dispersion is not None:
        x[layout.dispersion] = level
    elif "disp" in layout.fixed:
        _set_constant(
            prepared, x, layout.fixed["disp"], level - prepared.table.columns[prepared.table.offsets[DISPERSION]].mean()
        )


def _set_predictors(prepared: Prepared, x: Floats, structural: float) -> None:
    """Constant predictors, if this share of the zeros is structural."""
    model, totals = prepared.model, prepared.totals
    family, rows, inflation = model.family, len(model.y), 0.0
    if (zi := model.predictors.get("zi")) is not None:
        inflation = (structural * totals.zeros + 0.5) / (rows + 1)
        offset = 0.0 if prepared.table.offsets[ZERO] == ABSENT else zi.offset.mean()
        _set_constant(prepared, x, model.layout.zi, math.log(inflation / (1 - inflation)) - offset)
    if family.is_linear:
        return
    link, response, total = family.link, family.response, totals.y
    if not response.has_units:
        total = (total + (0.0 if response.is_density else 0.1)) / (1 - inflation)
    if link.takes_effort and not response.is_share:
        level = math.log(abs(total)) - totals.log_effort
    else:
        mean: Any = np.float64(
            min(total / (totals.trials + 0.2), 1 - 0.1 / rows) if response.is_share else total / rows
        )
        level = float(link.forward(mean)) - totals.offset / rows
    _set_constant(prepared, x, model.layout.cond, level / prepared.unit)


def _set_constant(prepared: Prepared, x: Floats, coefficients: slice, level: float) -> None:
    """The columns are orthonormal, so a constant's projection on each is that constant times its mean."""
    for index in range(coefficients.start, coefficients.stop):
        column = prepared.table.parameters.item(index, COLUMN)
        if column == ONES:
            x[index] = level
            return
        if column != ABSENT:
            x[index] = level * prepared.table.columns[column].mean()
