"""A Model written in PyMC. The variable `parameters` follows `Model.parameters`; `effects_k` belongs to block k."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from glmmbench.arrays import Floats
from glmmbench.formula.columns import INTERCEPT
from glmmbench.methods._shared.priors import (
    by_parameter,
    is_on_probability,
    partial_correlation_shapes,
    start_within,
    support,
)
from glmmbench.methods._shared.scaling import standardise
from glmmbench.model.model import Model
from glmmbench.model.parts import Block, Predictor, Prior

Tensor: TypeAlias = Any

OUT_OF_REACH = 20.0
"""On the link scale: no sampler will meet a bound that lies this far from 0."""


def build(model: Model, centred: bool) -> pm.Model:
    """Every node of the graph costs compilation time, so terms that are zero or constant over the rows are left out."""
    if model.zi is not None:
        model = model.subset(np.argsort(model.y != 0, kind="stable"))  # the zeros become one slice
    priors, layout = by_parameter(model), model.layout
    # The transforms already keep every parameter in range.
    with pm.Model(check_bounds=False) as built:
        if priors[0].applies_to == "shapes":
            a, b = (_variable(name, priors[0]) for name in "ab")
            reported, dispersion = [pt.log(a / b)], a + b
            predictors = {False: reported[0] + _column(model.cond.offset)}
        else:
            coefficients, eta = _fixed_part("cond", model.cond, [priors[i] for i in range(layout.cond.stop)])
            reported, predictors, dispersion = [coefficients], {False: eta}, None
        if model.zi is not None:
            zi_priors = [priors[index] for index in range(layout.zi.start, layout.zi.stop)]
            coefficients, predictors[True] = _fixed_part("zi", model.zi, zi_priors)
            reported.append(coefficients)
        for number, block in enumerate(layout.blocks):
            values, contribution = _random_part(number, block, priors, centred)
            reported += values
            predictors[(block.predictor == "zi")] += contribution
        if "disp" in layout.fixed:
            own = [priors[index] for index in range(layout.fixed["disp"].start, layout.fixed["disp"].stop)]
            coefficients, log_dispersion = _fixed_part("disp", model.predictors["disp"], own)
            reported.append(coefficients)
            dispersion = pt.exp(log_dispersion)
        elif layout.dispersion is not None:
            if dispersion is None:
                dispersion = _variable("dispersion", priors[layout.dispersion])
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
        case "normal":
            return pm.Normal, {"mu": first, "sigma": second}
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


def _fixed_part(name: str, predictor: Predictor, priors: list[Prior]) -> tuple[Tensor, Tensor]:
    """The user's coefficients, and the predictor.

    NUTS moves the coefficients of centred and scaled columns, while the priors stay on the user's coefficients; the map
    is linear, so its Jacobian is a constant. A coefficient whose prior has a bound in reach is moved by itself.
    """
    scaled = standardise(predictor)
    steps = np.diag(scaled.to_user)
    is_free = [
        not is_on_probability(prior) and min(-support(prior)[0], support(prior)[1]) > OUT_OF_REACH * step
        for prior, step in zip(priors, steps, strict=True)
    ]
    free = np.flatnonzero(is_free)
    eta: Tensor = _column(predictor.offset)
    values: dict[int, Tensor] = {}
    if len(free):
        moved = pm.Flat(f"{name}_scaled", shape=len(free))
        # Columns can stay centred only if the intercept is free to take up the shift.
        centred = is_free[0] or predictor.terms[0] != INTERCEPT
        eta = eta + _product(scaled.matrix[:, free] if centred else predictor.matrix[:, free] * steps[free], moved)
        coefficients = _product(scaled.to_user[np.ix_(free, free)], moved)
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
        start = 0.5 if is_on_probability(prior) else 0.1 * steps[indices].min()
        value = _variable(f"{name}_{indices[0]}", prior, start, shape)
        if is_on_probability(prior):
            value = pm.math.logit(value)
        eta = eta + _product(predictor.matrix[:, indices], value)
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


def _random_part(number: int, block: Block, priors: dict[int, Prior], centred: bool) -> tuple[list[Tensor], Tensor]:
    """The SDs and correlations, and the term's share of the predictor."""
    term, first = block.term, block.parameters.start
    width, levels = len(term.columns), len(term.levels)
    spreads = np.sqrt(np.mean(term.matrix**2, axis=0))
    sds = [_variable(f"sd_{number}_{k}", priors[first + k], 0.5 / spreads[k]) for k in range(width)]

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
            effects.append(pm.Normal(f"u_{number}_{k}", mean, spread, shape=levels))
            standard.append((effects[k] - mean) / spread)
        else:
            standard.append(pm.Normal(f"z_{number}_{k}", shape=levels))
            effects.append(mean + spread * standard[k])
    pm.Deterministic(f"effects_{number}", pt.stack(effects, axis=1))
    correlations = [sum(x * y for x, y in zip(factor[i], factor[j], strict=False)) for i, j in term.structure.pairs]
    return [*sds, *correlations], sum(effects[k][term.codes] * _column(term.matrix[:, k]) for k in range(width))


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
