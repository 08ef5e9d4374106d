"""A Model written in PyMC. The variable `parameters` follows `Model.parameters`; `effects_k` belongs to block k."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from glmmbench.arrays import Floats, Integers
from glmmbench.methods._shared.centring import centred_on_parents, is_field
from glmmbench.methods._shared.dependence import group_starts, known_root
from glmmbench.methods._shared.geometry import Conditioned, conditioned, rough_dispersion, rough_sds
from glmmbench.methods._shared.priors import (
    by_parameter,
    is_on_probability,
    partial_correlation_shapes,
    start_within,
    support,
)
from glmmbench.model.model import Model
from glmmbench.model.parts import Block, Prior
from glmmbench.model.structures.matern import JITTER

Tensor: TypeAlias = Any


def build(model: Model, centred: Sequence[bool]) -> pm.Model:
    """Every node of the graph costs compilation time, so terms that are zero or constant over the rows are left out."""
    priors, layout = by_parameter(model), model.layout
    if model.zi is not None:
        model = model.take(np.argsort(model.y != 0, kind="stable"))  # the zeros become one slice

    def fixed_part(name: str) -> tuple[Tensor, Tensor]:
        return _fixed_part(name, conditioned(model, name, priors), model.predictors[name].offset)

    # The transforms already keep every parameter in range.
    with pm.Model(check_bounds=False) as built:
        if priors[0].applies_to == "shapes":
            a, b = (_variable(name, priors[0]) for name in "ab")
            reported, dispersion = [pt.log(a / b)], a + b
            predictors = {False: reported[0] + _column(model.cond.offset)}
        else:
            coefficients, eta = fixed_part("cond")
            reported, predictors, dispersion = [coefficients], {False: eta}, None
        if model.zi is not None:
            coefficients, predictors[True] = fixed_part("zi")
            reported.append(coefficients)
        parents, by_block = centred_on_parents(model, centred), {}
        for number, block in sorted(enumerate(model.layout.blocks), key=lambda each: each[0] in parents):
            is_zero_part, base = block.predictor == "zi", 0.0
            if number in parents or (centred[number] and is_field(block)):
                base = _level_means(model, block, reported[is_zero_part])
            if number in parents:
                base += built[f"effects_{parents[number].number}"][parents[number].levels, 0]
            part = _dependent_part if block.term.structure.name else _random_part
            by_block[number], contribution = part(number, block, priors, rough_sds(model, block), centred[number], base)
            predictors[is_zero_part] += contribution
        reported += [value for number in sorted(by_block) for value in by_block[number]]
        if "disp" in layout.fixed:
            coefficients, log_dispersion = fixed_part("disp")
            reported.append(coefficients)
            dispersion = pt.exp(log_dispersion)
        elif layout.dispersion is not None:
            if dispersion is None:
                dispersion = _variable("dispersion", priors[layout.dispersion], rough_dispersion(model))
            reported.append(dispersion)
        pm.Deterministic("parameters", pt.concatenate([pt.atleast_1d(values) for values in reported]))
        _observe(model, predictors[False], predictors.get(True), dispersion)
    return built


def _distribution(name: str, arguments: Any) -> tuple[Any, dict[str, Any]]:
    first, second = arguments[0], arguments[-1]
    match name:
        case "t":
            return pm.StudentT, {"mu": first, "sigma": arguments[1], "nu": arguments[2]}
        case "gamma":
            return pm.Gamma, {"alpha": second, "beta": second / first}
        case "halfnormal":
            return pm.HalfNormal, {"sigma": first}
        case "normal" | "lognormal":
            return pm.Normal if name == "normal" else pm.LogNormal, {"mu": first, "sigma": second}
        case "uniform":
            return pm.Uniform, {"lower": first, "upper": second}
    return {"cauchy": pm.Cauchy, "beta": pm.Beta}[name], {"alpha": first, "beta": second}


def _variable(name: str, prior: Prior, start: float = 1.0, shape: tuple[int, ...] = ()) -> Tensor:
    """A variable with this prior, cut off at the ends of its range."""
    lower, upper = support(prior)
    family, arguments = _distribution(prior.distribution, prior.arguments)
    transforms = pm.distributions.transforms
    transform = transforms.log if (lower, upper) == (0, math.inf) else transforms.Interval(lower, upper)
    initial = np.full(shape, start_within(prior, start))
    return family(name, **arguments, shape=shape, default_transform=transform, initval=initial)


def _fixed_part(name: str, columns: Conditioned, offset: Floats) -> tuple[Tensor, Tensor]:
    """The user's coefficients, and the predictor."""
    priors, is_free, free = columns.priors, columns.is_free, np.flatnonzero(columns.is_free)
    eta: Tensor = _column(offset)
    values: dict[int, Tensor] = {}
    if len(free):
        moved = pm.Flat(f"{name}_scaled", shape=len(free), initval=columns.start[free])
        eta = eta + _product(columns.matrix[:, free], moved)
        coefficients = _product(columns.to_user[np.ix_(free, free)], moved)
        _add_priors(name, coefficients, [priors[index] for index in free])
        if all(is_free):
            return coefficients, eta
        values = dict(zip(free.tolist(), pt.atleast_1d(coefficients), strict=True))
    bounded = defaultdict(list)
    for index, prior in enumerate(priors):
        if not is_free[index]:
            bounded[replace(prior, parameters=())].append(index)
    for prior, indices in bounded.items():
        shape = () if len(indices) == 1 else (len(indices),)
        start = 0.5 if is_on_probability(prior) else 0.1 * columns.steps[indices].min()
        value = _variable(f"{name}_{indices[0]}", prior, start, shape)
        if is_on_probability(prior):
            value = pm.math.logit(value)
        eta = eta + _product(columns.matrix[:, indices], value)
        if len(indices) == len(priors):
            return value, eta
        values |= dict(zip(indices, pt.atleast_1d(value), strict=True))
    return pt.stack([values[index] for index in range(len(priors))]), eta


def _add_priors(name: str, coefficients: Tensor, priors: list[Prior]) -> None:
    alike = defaultdict(list)
    for index, prior in enumerate(priors):
        alike[prior.distribution].append(index)
    for distribution, indices in alike.items():
        family, arguments = _distribution(distribution, np.array([priors[index].arguments for index in indices]).T)
        chosen = coefficients if len(alike) == 1 else coefficients[indices]
        pm.Potential(f"{name}_{distribution}", pm.logp(family.dist(**arguments), chosen))


def _column(values: Floats) -> Floats | float:
    return float(values[0]) if (values == values[0]).all() else values


def _product(matrix: Floats, vector: Tensor) -> Tensor:
    """A lone constant column gives a scalar, so that a constant zero part is worked out once and not for each row."""
    return vector.sum() * _column(matrix[:, 0]) if matrix.shape[1] == 1 else pt.dot(matrix, vector)


def _level_means(model: Model, block: Block, coefficients: Tensor) -> Tensor:
    """Of the fixed part, in each level of the term."""
    matrix, codes, levels = model.predictors[block.predictor].matrix, block.term.codes, len(block.term.levels)
    sums = np.zeros((levels, matrix.shape[1]))
    np.add.at(sums, codes, matrix)
    means = sums / np.maximum(np.bincount(codes, minlength=levels), 1)[:, None]
    return _product(means, coefficients) if means.size else 0.0


def _random_part(
    number: int, block: Block, priors: dict[int, Prior], starts: Floats, centred: bool, base: Tensor
) -> tuple[list[Tensor], Tensor]:
    """The SDs and correlations, and the term's share of the predictor. Centred effects are moved with `base` added."""
    term, first = block.term, block.parameters.start
    width, levels = len(term.columns), len(term.levels)
    sds = [_variable(f"sd_{number}_{k}", priors[first + k], starts[k]) for k in range(width)]

    # The Cholesky factor of the correlations, row by row.
    factor: list[list[Tensor]] = [[] for _ in range(width)]
    left: list[Tensor] = [1.0] * width
    for row, column, shape in partial_correlation_shapes(width, priors[first + width].arguments[0] if width > 1 else 1):
        partial = 2 * pm.Beta(f"partial_{number}_{row}_{column}", shape, shape) - 1
        factor[row].append(partial * left[row])
        left[row] = left[row] * pt.sqrt(1 - partial**2)
    for row in range(width):
        factor[row].append(left[row])

    standard: list[Tensor] = []
    effects = []
    for k in range(width):
        mean = sds[k] * sum(factor[k][j] * standard[j] for j in range(k))
        spread = sds[k] * factor[k][k]
        if centred:
            effects.append(pm.Normal(f"u_{number}_{k}", base + mean, spread, shape=levels) - base)
            standard.append((effects[k] - mean) / spread)
        else:
            standard.append(pm.Normal(f"z_{number}_{k}", shape=levels))
            effects.append(mean + spread * standard[k])
    pm.Deterministic(f"effects_{number}", pt.stack(effects, axis=1))
    correlations = [sum(x * y for x, y in zip(factor[i], factor[j], strict=False)) for i, j in term.structure.pairs]
    return [*sds, *correlations], sum(effects[k][term.codes] * _column(term.matrix[:, k]) for k in range(width))


def _dependent_part(
    number: int, block: Block, priors: dict[int, Prior], starts: Floats, centred: bool, base: Tensor
) -> tuple[list[Tensor], Tensor]:
    """The same for a smooth, or a term whose levels depend on each other."""
    structure: Any = block.term.structure
    guesses = enumerate([starts[0], *structure.start()], block.parameters.start)
    sd, *own = (_variable(f"parameter_{index}", priors[index], guess) for index, guess in guesses)
    levels = len(block.term.levels)
    if centred and is_field(block):
        effects = pm.Flat(f"u_{number}", shape=levels) - base
        pm.Potential(f"field_{number}", _field_density(structure, own[0], effects / sd) - levels * pt.log(sd))
    elif centred:
        effects = pm.Flat(f"u_{number}", shape=levels)
        earlier, carried = _steps_back(structure, own[0], 1)
        given_last = pm.Normal.dist(carried * effects[earlier], sd * pt.sqrt(1 - carried**2))
        pm.Potential(f"series_{number}", pm.logp(given_last, effects))
    else:
        standard = pm.Normal(f"z_{number}", shape=levels)
        if block.term.is_smooth:
            effects = sd * standard
        elif structure.is_chain:
            effects = sd * _series(structure, own[0], standard)
        elif own:
            effects = sd * _field(structure, own[0], standard)
        else:
            root = known_root(structure).tocoo()
            effects = sd * pt.zeros(levels)[root.row].inc(root.data * standard[root.col])
    pm.Deterministic(f"effects_{number}", effects[:, None])
    term = block.term
    return [sd, *own], pt.dot(term.matrix, effects) if term.is_smooth else effects[term.codes]


def _steps_back(structure: Any, dependence: Tensor, steps: int) -> tuple[Integers, Tensor]:
    """For each level of a series, the one so many before it, and their correlation: 0 if that is in another group."""
    times, groups = structure.points[:, 0], structure.groups.codes
    earlier = np.arange(len(times)) - steps
    is_tied = (earlier >= 0) & (groups[earlier] == groups)
    lags, lag_of = np.unique(np.where(is_tied, times - times[earlier], structure.gaps[0]), return_inverse=True)
    by_lag = dependence**lags if structure.name == "ar1" else pt.exp(-lags / dependence)
    return earlier % len(times), (by_lag[lag_of] if len(lags) > 1 else by_lag.sum()) * is_tied


def _series(structure: Any, dependence: Tensor, standard: Tensor) -> Tensor:
    """The recursion u[t] = r u[t - 1] + innovation, by doubling the reach of each sum, which needs no loop."""
    total = pt.sqrt(1 - _steps_back(structure, dependence, 1)[1] ** 2) * standard
    for doubling in range(math.ceil(math.log2(np.diff(group_starts(structure)).max()))):
        earlier, carried = _steps_back(structure, dependence, 2**doubling)
        total = total + carried * total[earlier]
    return total


def _field(structure: Any, reach: Tensor, standard: Tensor) -> Tensor:
    root, slots, is_real = _field_roots(structure, reach)
    return (root * standard[slots][..., None, :]).sum(axis=-1).ravel()[np.flatnonzero(is_real)]


def _field_density(structure: Any, reach: Tensor, field: Tensor) -> Tensor:
    """With an SD of 1, and less a constant."""
    root, slots, is_real = _field_roots(structure, reach)
    standard = pt.linalg.solve_triangular(root, field[slots] * is_real, lower=True, b_ndim=1)
    return -(standard**2).sum() / 2 - pt.log(pt.diagonal(root, axis1=-2, axis2=-1)).sum()


def _field_roots(structure: Any, reach: Tensor) -> tuple[Tensor, Integers, Any]:
    """Each group's Cholesky factor, the level in each of its slots, and which slots are in use.

    The groups form one batch, in which the smaller ones are filled up with places that are tied to no other.
    """
    starts, nu = group_starts(structure), structure.given["nu"]
    slots = starts[:-1, None] + np.arange(np.diff(starts).max())
    is_real = slots < starts[1:, None]
    slots = np.where(is_real, slots, 0)
    points = structure.points[slots]
    distances = np.linalg.norm(points[:, :, None] - points[:, None], axis=-1) * math.sqrt(2 * nu)
    are_real = is_real[:, :, None] & is_real[:, None]
    if len(slots) == 1:
        slots, is_real, distances, are_real = slots[0], is_real[0], distances[0], are_real[0]
    scaled = distances / reach
    correlations = {0.5: 1, 1.5: 1 + scaled, 2.5: 1 + scaled + scaled**2 / 3}[nu] * pt.exp(-scaled)
    return pt.linalg.cholesky(correlations * are_real + JITTER * np.eye(slots.shape[-1])), slots, is_real


def _observe(model: Model, eta: Tensor, zeta: Tensor | None, dispersion: Tensor | None) -> None:
    name, truncated, weights = model.family.name.removeprefix("truncated_"), model.family.truncated, model.multipliers
    y = model.y if model.family.response.is_density else model.y.astype(np.int64)
    family, arguments = _response(name, _on_scale(model, eta), model.sizes, dispersion)
    if zeta is None and model.family.untruncated is None and weights is None:
        family("y", **arguments, observed=y)
        return

    def total(rows: Tensor, among: slice) -> Tensor:
        """`rows` may be one value for all."""
        each = (np.ones(len(y)) if weights is None else weights)[among]
        return rows * each.sum() if rows.ndim == 0 else rows.sum() if weights is None else pt.dot(rows, each)

    # Written out, as PyMC has no weights, and has zero-inflated and hurdle forms of only some families.
    response, zeros = family.dist(**arguments), 0 if zeta is None else int((y == 0).sum())
    # A hurdle's zeros are not counted, but outside a density's range they would spoil the gradient.
    density = pm.logp(response, np.where(y == 0, y.max(), y) if truncated else y)
    if model.family.untruncated is not None:
        density -= pt.log1mexp(pm.logp(response, np.zeros_like(y)))
    loglik = total(density[zeros:], np.s_[zeros:])
    if zeta is not None:
        at_zero = zeta[:zeros] if zeta.ndim else zeta
        at_zero = at_zero if truncated else pt.logaddexp(at_zero, density[:zeros])
        loglik += total(at_zero, np.s_[:zeros]) - total(pt.softplus(zeta), np.s_[:])
    pm.Potential("y", loglik)


def _on_scale(model: Model, eta: Tensor) -> Tensor:
    """The predictor under the family's usual link. Logits come from the logs of both tails, which keep their digits."""
    match model.family.chosen_link:
        case "log":
            return pt.exp(eta)
        case "probit":
            return pt.log(pt.erfc(-eta / math.sqrt(2))) - pt.log(pt.erfc(eta / math.sqrt(2)))
        case "cloglog":
            return pt.log1mexp(-pt.exp(eta)) + pt.exp(eta)
    return eta


def _response(name: str, eta: Tensor, sizes: Floats, dispersion: Tensor) -> tuple[Any, dict[str, Tensor]]:
    mean, trials = pt.exp(eta), sizes.astype(np.int64)
    match name:
        case "poisson":
            return pm.Poisson, {"mu": mean}
        case "nbinom1":
            return pm.NegativeBinomial, {"n": mean / dispersion, "p": 1 / (1 + dispersion)}
        case "nbinom2" | "geometric":
            return pm.NegativeBinomial, {"mu": mean, "alpha": 1.0 if dispersion is None else dispersion}
        case "binomial" if (trials == 1).all():
            return pm.Bernoulli, {"logit_p": eta}
        case "binomial":
            return pm.Binomial, {"n": trials, "logit_p": eta}
        case "beta" | "betabinomial":
            shapes = {"alpha": pt.sigmoid(eta) * dispersion, "beta": pt.sigmoid(-eta) * dispersion}
            return (pm.Beta, shapes) if name == "beta" else (pm.BetaBinomial, {"n": trials, **shapes})
        case "gamma":
            return pm.Gamma, {"alpha": dispersion, "beta": dispersion / mean}
        case "lognormal":
            variance = pt.log1p((dispersion / mean) ** 2)
            return pm.LogNormal, {"mu": eta - variance / 2, "sigma": pt.sqrt(variance)}
        case "gaussian":
            return pm.Normal, {"mu": eta, "sigma": dispersion / _column(np.sqrt(sizes))}
    raise ValueError(f"The family {name} has no translation to PyMC.")
