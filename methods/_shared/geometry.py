"""The coordinates that an expert would give a general sampler, and where it starts. No choice alters the posterior."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.laplace.fit import fit_laplace
from glmmbench.methods._shared.priors import is_on_probability, support
from glmmbench.methods._shared.scaling import level_start, standardise
from glmmbench.model.distribution import pearson_dispersion
from glmmbench.model.model import Model
from glmmbench.model.parts import Block, Prior

OUT_OF_REACH = 20.0
"""In usual changes of a predictor: no sampler will meet a bound that lies this far from 0."""
MOST_DISPERSION = 1.5


class Conditioned(NamedTuple):
    """A predictor's fixed part. The priors stay on the user's coefficients: a linear map has a constant Jacobian."""

    matrix: Floats
    to_user: Floats
    """The user's coefficients = to_user @ those of `matrix`."""
    priors: list[Prior]
    is_free: list[bool]
    """The free columns are orthogonal. One whose prior has a bound in reach is left as it is."""
    steps: Floats
    """A usual change in each of the user's coefficients."""
    start: Floats


def conditioned(model: Model, name: str, by_parameter: Mapping[int, Prior]) -> Conditioned:
    """By QR, which leaves an intercept's column constant."""
    predictor, unit = model.predictors[name], link_unit(model, name)
    priors = [by_parameter[index] for index in range(len(model.parameters))[model.layout.fixed[name]]]
    steps = unit * np.diag(standardise(predictor).to_user)
    is_free = [
        not is_on_probability(prior) and min(-support(prior)[0], support(prior)[1]) > OUT_OF_REACH * step
        for prior, step in zip(priors, steps, strict=True)
    ]
    to_user = np.eye(len(priors))
    if any(is_free):
        upper: Any = np.linalg.qr(predictor.matrix[:, is_free], mode="r")
        to_user[np.ix_(is_free, is_free)] = np.linalg.inv(upper) * np.sign(upper.diagonal()) * unit * model.nobs**0.5
    matrix, start = predictor.matrix @ to_user, np.zeros(len(priors))
    if name == "cond":
        with np.errstate(all="ignore"):  # where every count is 0, there is no level
            start = np.nan_to_num(level_start(model, matrix), posinf=0, neginf=0)
    elif name == "disp":
        start = np.linalg.lstsq(matrix, np.log(rough_dispersion(model)) - predictor.offset)[0]
    return Conditioned(matrix, to_user, priors, is_free, steps, start)


def link_unit(model: Model, name: str) -> float:
    """A usual change in this predictor. Where the link has an edge, it is small enough to stay clear of that."""
    family = model.family
    if name != "cond" or family.link == "log" or family.link.gives_logit:
        return 1.0
    if family.is_linear:
        return float(np.std(model.y - model.cond.offset)) or 1.0
    return 0.05 * abs(float(family.link.forward(model.y.mean()))) or 1.0


def rough_sds(model: Model, block: Block) -> Floats:
    return np.asarray(0.5 * link_unit(model, block.predictor) / np.sqrt(np.mean(block.term.magnitudes**2, axis=0)))


def rough_dispersion(model: Model) -> float:
    family = model.family
    if family.response.has_units:
        return float(model.y.std()) or 1.0
    return float(family.start(model.y)[0]) if family.start else 1.0


def is_overdispersed(model: Model) -> bool:
    """Whether the rows vary well beyond what the family allows, even given the effects of a Laplace fit."""
    pilot = fit_laplace(model)
    assert pilot.estimates is not None
    return not pearson_dispersion(model, pilot.estimates, [own.modes for own in pilot.effects]) < MOST_DISPERSION
