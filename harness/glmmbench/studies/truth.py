"""The known parameters that a study draws from, and what they mean for a model other than their own."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract.fit import CONVERGED
from glmmbench.errors import InputError, unknown_name
from glmmbench.model.cases.case import Case
from glmmbench.model.model import Model
from glmmbench.model.parts import Predictor

MOST_SCENARIOS = 1000


class Scenario(NamedTuple):
    """One point of the grid."""

    label: str
    values: Floats


def case_model(case: Case, name: str) -> Model:
    if name not in case.variants:
        raise unknown_name(f"model of {case.name}", name, case.variants)
    return case.models[name]


def model_phrase(name: str, model: Model) -> str:
    zero_part = f"; zero part {model.zi_formula}" if model.zi else ""
    return f"the model {name} ({model.family.name}: {model.formula}{zero_part})"


def by_label(model: Model, values: Floats) -> dict[str, float]:
    return {parameter.label: value for parameter, value in zip(model.parameters, values.tolist(), strict=True)}


def scenarios(case: Case, name: str, assignments: Sequence[str] = ()) -> tuple[list[Scenario], str]:
    """Every combination of the `TERM=VALUE,VALUE` given, and a phrase for where the other values come from."""
    model = case_model(case, name)
    if model.family.quasi:
        raise InputError(f"A {model.family.name} model has no distribution to draw from. Use an nbinom1 model instead.")
    labels = [parameter.label for parameter in model.parameters]
    grid = _read_grid(assignments, labels)
    if math.prod(map(len, grid.values())) > MOST_SCENARIOS:
        raise InputError(f"The grid has more than {MOST_SCENARIOS:,} points. Give fewer values with --set.")
    stated = case.variants[name].truth
    base, origin = np.array([stated.get(parameter, np.nan) for parameter in model.parameters]), "the case's true values"
    unknown = np.isnan(base)
    unknown[list(grid)] = False
    if unknown.any():
        base, origin = np.where(unknown, _fitted_values(model, name), base), "its fitted values"
    found = []
    for point in product(*grid.values()):
        values = base.copy()
        values[list(grid)] = point
        _check_range(model, values, labels)
        label = ", ".join(f"{labels[index]} = {values[index]:.10g}" for index in grid if len(grid[index]) > 1)
        found.append(Scenario(label, values))
    return found, origin + (", except as set" if grid else "")


def _read_grid(assignments: Sequence[str], labels: list[str]) -> dict[int, list[float]]:
    grid: dict[int, list[float]] = {}
    for assignment in assignments:
        label, _, text = (part.strip() for part in assignment.rpartition("="))
        try:
            values = list(dict.fromkeys(map(float, text.split(","))))
        except ValueError:
            values = []
        if not (label and values and np.isfinite(values).all()):
            raise InputError(
                f"--set takes a parameter and finite numbers, as in '{labels[-1]}=0.5,1'; not '{assignment}'."
            )
        if label not in labels:
            raise unknown_name("parameter", label, labels)
        if grid.setdefault(labels.index(label), values) is not values:
            raise InputError(f"{label} is set twice. Give all its values at once, with commas between them.")
    return grid


def _fitted_values(model: Model, name: str) -> Floats:
    from glmmbench.engine.auto import fit_auto

    fit = fit_auto(model)
    if fit.estimates is None or fit.status not in CONVERGED:
        raise InputError(
            f"The fit of {name} did not converge, so there is nothing to draw from. Use --set for each parameter."
        )
    values = fit.estimates.copy()
    for term, _, place in model.layout.blocks:  # a correlation has no value, and does not matter, where an SD is 0
        values[place][len(term.columns) :] = np.nan_to_num(values[place][len(term.columns) :])
    if (index := model.layout.dispersion) is not None and model.family.plain_limit is not None:
        values[index] = np.clip(values[index], 1e-9, 1e9)
    return np.nan_to_num(values, posinf=50.0, neginf=-50.0)


def _check_range(model: Model, values: Floats, labels: list[str]) -> None:
    for term, _, place in model.layout.blocks:
        width, own = len(term.columns), values[place]
        if own[:width].min() < 0:
            raise InputError(f"{labels[place][int(own[:width].argmin())]} cannot be negative.")
        if np.linalg.eigvalsh(term.structure.covariance(np.concatenate([np.ones(width), own[width:]])))[0] < -1e-8:
            raise InputError(f"No covariance matrix has these values of {', '.join(labels[place][width:])}.")
    if (index := model.layout.dispersion) is not None and values[index] <= 0:
        raise InputError(f"{labels[index]} must be above 0.")


def on_shared_rows(source_name: str, models: dict[str, Model]) -> dict[str, Model]:
    """The models on the rows that they all have. Raises InputError if one cannot take the source's responses."""
    source = models[source_name]
    rows = source.rows
    for model in models.values():
        rows = np.intersect1d(rows, model.rows)
    if not len(rows):
        raise InputError(f"The models {', '.join(models)} have no row in common.")
    models = {name: m if m.nobs == len(rows) else m.subset(np.isin(m.rows, rows)) for name, m in models.items()}
    for name, model in models.items():
        same_kind = model.family.response == source.family.response and np.array_equal(
            model.trials, models[source_name].trials
        )
        if not (same_kind or model.family.is_linear) or (_has_zeros(source) and not _has_zeros(model)):
            raise InputError(
                f"{name} ({model.family.name}) cannot be fitted to responses from {source_name} ({source.family.name})."
            )
    return models


def _has_zeros(model: Model) -> bool:
    return model.zi is not None or not model.family.truncated


def true_values(source: Model, values: Floats, fitted: Model) -> Floats:
    """What each parameter of `fitted` should estimate. NaN where the source has no such parameter."""
    by_name = dict(zip(source.parameters, values, strict=True))
    truth = np.array([by_name.get(parameter, np.nan) for parameter in fitted.parameters])
    if source.family.link != fitted.family.link:
        return np.full(len(truth), np.nan)
    if source is fitted:
        return truth
    layout = fitted.layout
    _restate(source.cond, values[source.layout.cond], fitted.cond, truth[layout.cond])
    if source.family.truncated != fitted.family.truncated:  # a hurdle's zero part is not a mixture's
        truth[[parameter.component.startswith("zi") for parameter in fitted.parameters]] = np.nan
    elif source.zi and fitted.zi:
        _restate(source.zi, values[source.layout.zi], fitted.zi, truth[layout.zi])
    return truth


def _restate(source: Predictor, coefficients: Floats, fitted: Predictor, truth: Floats) -> None:
    """If the fitted columns can give the true predictor, put their coefficients in `truth`: 0 for a needless term."""
    target = source.matrix @ coefficients + source.offset - fitted.offset
    scales = np.linalg.norm(fitted.matrix, axis=0)
    solution = np.linalg.lstsq(fitted.matrix / scales, target)[0]
    noise = 1e-9 * (1 + np.linalg.norm(target))
    if np.linalg.norm(fitted.matrix @ (solution / scales) - target) < noise:
        solution = np.where(np.abs(solution) < noise, 0.0, solution) / scales
        truth[:] = np.where(np.isclose(solution, truth, rtol=1e-6, atol=0), truth, solution)
