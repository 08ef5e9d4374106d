"""Priors as users write them -> Priors bound to a model's parameters."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

from glmmbench.data.values import is_number
from glmmbench.errors import InputError, unknown_name
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.parts import Parameter, Prior, PriorClass
from glmmbench.wording import parameter_name

if TYPE_CHECKING:
    from glmmbench.model.model import Model

_ARGUMENTS = {
    "normal": ("mean", "sd"),
    "halfnormal": ("sd",),
    "t": ("mean", "sd", "df"),
    "cauchy": ("location", "scale"),
    "gamma": ("mean", "shape"),
    "uniform": ("a", "b"),
    "beta": ("a", "b"),
    "lkj": ("eta",),
}
_MAY_BE_NEGATIVE = {"normal": 1, "t": 1, "cauchy": 1, "uniform": 2}
"""How many leading arguments."""
_ON_THE_LINE = ("normal", "t", "cauchy", "uniform")
_ON_POSITIVES = (*_ON_THE_LINE, "halfnormal", "gamma")
_DISTRIBUTIONS = {
    "fixef": (*_ON_THE_LINE, "beta"),
    "fixef_zi": _ON_THE_LINE,
    "zi_prob": ("beta", "uniform"),
    "ranef": _ON_POSITIVES,
    "ranef_cor": ("lkj",),
    "disp": _ON_POSITIVES,
    "shapes": _ON_POSITIVES,
}
_NEEDS = {
    "fixef": "a fixed effect",
    "fixef_zi": "a zero-inflation formula",
    "zi_prob": "a zero-inflation formula whose only fixed effect is the intercept",
    "ranef": "a random effect",
    "ranef_cor": "correlated random effects, such as (x|g)",
    "disp": "a family with a dispersion parameter",
    "shapes": "a beta-binomial model with nothing but an intercept",
}


class PriorDoesNotApply(InputError):
    """A well-formed prior for parameters that this model lacks."""


def bind_priors(stated: Mapping[str, str], model: Model) -> tuple[Prior, ...]:
    """Where priors overlap, the one that covers fewer parameters holds, and `zi_prob` and `shapes` come first."""
    bound = [_bind(key, text, model) for key, text in stated.items()]
    bound.sort(key=lambda found: (found[0][0].applies_to not in ("zi_prob", "shapes"), len(found[0]), not found[1]))
    return without_overlap(prior for priors, _ in bound for prior in priors)


def applicable(stated: Mapping[str, str], model: Model) -> dict[str, str]:
    """Those of the priors that have a parameter in this model."""
    found = {}
    for key, text in stated.items():
        try:
            _bind(key, text, model)
        except PriorDoesNotApply:
            continue
        found[key] = text
    return found


def without_overlap(priors: Iterable[Prior]) -> tuple[Prior, ...]:
    """The first prior on each parameter, in the order of the parameters."""
    kept: list[Prior] = []
    covered: set[int] = set()
    for prior in priors:
        if covered.isdisjoint(prior.parameters):
            kept.append(prior)
            covered.update(prior.parameters)
    return tuple(sorted(kept, key=lambda prior: prior.parameters))


def carried_over(priors: Iterable[Prior], old: tuple[Parameter, ...], new: tuple[Parameter, ...]) -> tuple[Prior, ...]:
    """The priors whose parameters are all still there, at their new places."""
    place = {parameter: index for index, parameter in enumerate(new)}
    return tuple(
        replace(prior, parameters=tuple(place[old[index]] for index in prior.parameters))
        for prior in priors
        if all(old[index] in place for index in prior.parameters)
    )


def describe(prior: Prior, parameters: tuple[Parameter, ...]) -> str:
    component, subject = parameters[prior.parameters[0]]
    if prior.applies_to == "shapes":
        subject = "each of the shapes a and b"
    elif prior.applies_to == "ranef_cor":
        subject = ", ".join(parameters[index].term for index in prior.parameters)
    elif prior.applies_to == "zi_prob":
        subject = "P(structural zero)" if component == "zi" else f"inverse logit of {subject}"
    if prior.applies_to != "zi_prob":
        subject = parameter_name((component, subject))
    return f"{subject} ~ {prior}{' (default)' * prior.is_default}"


def _parse(text: str) -> tuple[Any, tuple[float, ...]]:
    match = re.fullmatch(r"(\w+)\((.*)\)", "".join(str(text).split()))
    if not match:
        raise InputError(f"Cannot read the prior '{text}'. Write it like normal(0, 3).")
    name, arguments = match[1], match[2].split(",")
    if name not in _ARGUMENTS:
        raise unknown_name("prior distribution", name, _ARGUMENTS)
    names = _ARGUMENTS[name]
    arguments = [given.removeprefix(f"{wanted}=") for given, wanted in zip(arguments, names + ("",) * len(arguments))]  # noqa: B905
    if len(arguments) != len(names) or not all(map(is_number, arguments)):
        raise InputError(f"Cannot read the prior '{text}'. Write {name}({', '.join(names)}) with numbers.")
    values = tuple(map(float, arguments))
    for position, (wanted, value) in enumerate(zip(names, values, strict=True)):
        must_be_positive = position >= _MAY_BE_NEGATIVE.get(name, 0)
        if not math.isfinite(value) or (must_be_positive and value <= 0):
            raise InputError(f"In the prior '{text}', {wanted} must be finite{' and above 0' * must_be_positive}.")
    if name == "uniform" and values[0] >= values[1]:
        raise InputError(f"In the prior '{text}', the lower limit must be below the upper.")
    return name, values


def _bind(key: str, text: str, model: Model) -> tuple[list[Prior], bool]:
    """The priors that one entry gives, and whether it names an element."""
    kind: Any
    kind, bracket, element = str(key).strip().removesuffix("]").partition("[")
    if kind not in _DISTRIBUTIONS:
        raise unknown_name("prior class", kind, get_args(PriorClass))
    distribution, arguments = _parse(text)
    if distribution not in _DISTRIBUTIONS[kind]:
        raise InputError(f"A prior of class {kind} is one of {', '.join(_DISTRIBUTIONS[kind])}; not {distribution}.")
    if distribution == "uniform" and kind not in ("fixef", "fixef_zi"):
        upper = 1 if kind == "zi_prob" else math.inf
        if arguments[0] < 0 or arguments[1] > upper:
            raise InputError(f"The prior {key} = '{text}' reaches outside its parameter's range, 0 to {upper}.")
    targets = list(_targets(kind, model))
    if not targets:
        raise PriorDoesNotApply(f"A prior of class {kind} needs {_NEEDS[kind]}.")
    if bracket:
        known = [name for _, names in targets for name in names]
        targets = [target for target in targets if _unspaced(element) in map(_unspaced, target[1])]
        if not targets:
            raise PriorDoesNotApply(str(unknown_name(f"element of {kind}", element, known)))
    if kind == "fixef" and distribution == "beta":
        if model.family.link != "logit" or not model.cond.has_one_rate_per_row:
            raise PriorDoesNotApply("A beta prior on fixef needs a binomial model of rates: '~ 1' or '~ 0 + group'.")
        kind = "zi_prob"
    return [Prior(kind, indices, distribution, arguments) for indices, _ in targets], bool(bracket)


def _unspaced(name: str) -> str:
    return "".join(name.split())


def _targets(kind: str, model: Model) -> Iterator[tuple[tuple[int, ...], list[str]]]:
    """The parameters of each prior of this class, with the names that select it as an element."""
    layout, terms = model.layout, [parameter.term for parameter in model.parameters]
    indices = range(len(terms))
    if kind in ("fixef", "fixef_zi"):
        yield from (((index,), [terms[index]]) for index in indices[layout.cond if kind == "fixef" else layout.zi])
    elif kind == "zi_prob" and model.zi and model.zi.terms == (INTERCEPT,):
        yield (layout.zi.start,), []
    elif kind == "disp" and layout.dispersion is not None:
        yield (layout.dispersion,), [terms[layout.dispersion]]
    elif kind == "shapes" and model.family.link == "logit" and terms == [INTERCEPT, model.family.dispersion]:
        yield (0, 1), []
    elif kind in ("ranef", "ranef_cor"):
        for term, in_zero_part, parameters in layout.blocks:
            own, width = indices[parameters], len(term.columns)
            sets = [(index,) for index in own[:width]] if kind == "ranef" else [tuple(own[width:])] * (width > 1)
            for members in sets:
                names = [term.group, terms[members[0]]] if kind == "ranef" else [term.group]
                yield members, names + [f"{'zi' if in_zero_part else 'cond'}:{name}" for name in names]
