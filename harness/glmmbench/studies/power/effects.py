"""Effects in words -> parameter values: "mean = 10; treatment = +50%; sd(plot) = 0.4; theta = 5"."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from glmmbench.arrays import Floats
from glmmbench.data.values import NUMBER
from glmmbench.errors import InputError, unknown_name
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.links import Link
from glmmbench.model.model import Model
from glmmbench.studies.power.design import spelt_like
from glmmbench.studies.terms import PlacedTerm, changed, null_indices, placed_terms, term_named
from glmmbench.studies.truth import assignments_of, check_range
from glmmbench.wording import listed

Stated: TypeAlias = Mapping[str, str]
"""The text of each value, by the name that the user gave."""

MOST_CURVES = 12
_VALUE = re.compile(
    rf"(?P<before>[x×*]|to)? ?(?P<number>[-+]?{NUMBER}) ?"
    r"(?:on the )?(?P<after>%|[x×]|link)?(?: scale)?"
)
_FORMS = {"": "plain", "%": "share", "to": "to", "to%": "to", "link": "link"} | dict.fromkeys("x×*", "ratio")
# On the log scale this puts a hundred-thousandfold range between ordinary groups.
_WIDEST_LOG_SD = 3.0


class _Value(NamedTuple):
    form: str
    """One of `_FORMS`, or "change" for a share with a sign."""
    number: float
    said: str


def read_effects(given: str | Mapping[str, Any]) -> dict[str, Stated]:
    """Every combination of the values that have "or" between them, by a label that tells it from the others."""
    if isinstance(given, Mapping):
        given = ";".join(assignments_of(given))
    if not isinstance(given, str):
        raise InputError("The effects are text or a dict, as in {'mean': 10, 'treatment': '+50%'}.")
    choices: dict[str, list[str]] = {}
    for clause in _clauses(given.replace("−", "-")):
        name, _, text = (" ".join(part.split()) for part in clause.rpartition("="))
        if not (name and text):
            raise InputError(f"Cannot read '{clause.strip()}'. An effect is a name, '=' and a value, as in mean = 10.")
        if name in choices:
            raise InputError(f"{name} is stated twice. For a curve at each value, write {name} = A or B.")
        choices[name] = list(dict.fromkeys(text.split(" or ")))
    if math.prod(map(len, choices.values())) > MOST_CURVES:
        raise InputError(f"These effects make more than {MOST_CURVES} curves. Give fewer values with 'or'.")
    points = [dict(zip(choices, point, strict=True)) for point in product(*choices.values())]
    return {"; ".join(f"{name} = {own[name]}" for name in own if len(choices[name]) > 1): own for own in points}


def _clauses(text: str) -> Iterator[str]:
    """A comma parts two of them where it stands outside brackets, and the words after it have a name of their own."""
    for line in filter(str.strip, re.split(r"[;\n]", text)):
        depths = list(accumulate((sign == "(") - (sign == ")") for sign in line))
        commas = [place for place, sign in enumerate(line) if sign == "," and not depths[place]]
        starts = [start for start, stop in pairwise([*commas, len(line)]) if "=" in line[start:stop]]
        yield from (line[start + 1 : stop] for start, stop in pairwise([-1, *starts, len(line)]))


def design_values(model: Model, stated: Stated, reference: Mapping[str, Any]) -> Floats:
    """A coefficient or a correlation that is not stated is 0. The means are those of the `reference` row."""
    given, parts = _by_index(model, stated), model.predictors_for(pd.DataFrame([reference]))
    _refuse_gaps(model, given)
    values, intercepts = np.zeros(len(model.parameters)), _intercepts(model)
    baselines = {name: _baseline(model, name, given.pop(index)) for name, index in intercepts.items()}
    for index, value in given.items():
        values[index] = _parameter(model, index, value, baselines.get(model.parameters[index].predictor))
    for term in (term for term in placed_terms(model) if values[term.indices].any()):
        for node in (node for node in term.variables if node.is_call("poly", "ns", "bs")):
            raise node.error("These columns change with the sample size, and so would the effect. Write x + I(x^2).")
        if len(term.variables) > 1:
            for name in (node.value for node in term.numbers(model) if node.kind == "name" and reference[node.value]):
                raise InputError(
                    f"With an effect of {term.label}, the other effects are those where {name} is 0, and not "
                    f"{reference[name]:g}. In the design, count {name} from 0, or centre it on 0."
                )
    for name, index in intercepts.items():
        values[index] = baselines[name] - parts[name].at(values[model.layout.fixed[name]])[0]
    check_range(model, values)
    return values


def pilot_values(model: Model, stated: Stated, fitted: Floats) -> Floats:
    """The fitted values, but for those that are stated. A stated effect holds everywhere, so its interactions go."""
    values, given = fitted.copy(), _by_index(model, stated)
    for index in given.keys() & _intercepts(model).values():
        raise InputError(f"'{given[index].said}': a pilot gives its own means. To state them, state a design.")
    for index, parameter in enumerate(model.parameters):
        if parameter.role == "sd" and index not in given and fitted[index] < 1e-8:
            raise InputError(
                f"The pilot puts {_short_names(model)[index]} at 0, as small pilots often do, and that would overstate "
                "the power. State it in the effects: a likely value, or 0 if you mean it."
            )
    numbers = {index: _parameter(model, index, value, None) for index, value in given.items()}
    terms = [term for term in placed_terms(model) if given.keys() & term.indices]
    gone = [index for term in terms for index in null_indices(model, term) if index not in term.indices]
    values = changed(model, values, dict.fromkeys(gone, 0.0) | numbers)
    check_range(model, values)
    return values


def terms_stated(model: Model, stated: Stated) -> list[PlacedTerm]:
    """Those with an effect that is not nil."""
    given = _by_index(model, stated)
    present = {index for index, value in given.items() if value.number != (value.form == "ratio")}
    return [term for term in placed_terms(model) if present.intersection(term.indices)]


def _intercepts(model: Model) -> dict[str, int]:
    return {name: model.layout.fixed[name].start for name, part in model.predictors.items() if INTERCEPT in part.terms}


def _short_names(model: Model) -> dict[int, str]:
    """What the messages call each parameter."""
    names = {index: parameter.label for index, parameter in enumerate(model.parameters)}
    called = {"cond": "mean", "zi": "zeros", "disp": model.family.dispersion or ""}
    names |= {index: called[name] for name, index in _intercepts(model).items()}
    for term, _, place in model.layout.blocks:
        if term.columns[0] == INTERCEPT:
            inner = term.group.split(":")[0]  # (1|block/plot) has the groups plot:block
            alike = [block for block in model.layout.blocks if block.term.group.split(":")[0] == inner]
            group = inner if all(block.term.group == term.group for block in alike) else term.group
            names[place.start] = names[place.start].replace(f"{INTERCEPT}|{term.group}", group)
    return names


def _indices(model: Model, name: str) -> list[int]:
    with suppress(InputError):
        return term_named(model, name).indices
    short, key = _short_names(model), name.replace(" ", "")
    known = {text.replace(" ", ""): index for index, text in short.items()}
    known |= {own.label.replace(" ", ""): index for index, own in enumerate(model.parameters) if own.term != INTERCEPT}
    known |= {text.replace(INTERCEPT, "1"): index for text, index in known.items()}
    if key.endswith(")"):  # sd(plots)
        key = f"{spelt_like(key[:-1], [text[:-1] for text in known]) or key[:-1]})"
    if key in known:
        return [known[key]]
    terms = placed_terms(model)
    levels = [i for term in terms for i in term.indices if model.parameters[i].label == term.label + name]
    if len(levels) == 1:
        return levels
    coefficients = {index for term in terms for index in term.indices}
    choices = [term.label for term in terms] + [text for index, text in short.items() if index not in coefficients]
    raise unknown_name("effect", name, choices)


def _by_index(model: Model, stated: Stated) -> dict[int, _Value]:
    found: dict[int, _Value] = {}
    for name, text in stated.items():
        indices, values = _indices(model, name), list(_values(name, text))
        if len(values) != len(indices):
            raise _wrong_number(model, name, text, indices)
        if found.keys() & indices:
            raise InputError(f"{name} is stated twice, under two names.")
        found |= zip(indices, values, strict=True)
    return found


def _values(name: str, text: str) -> Iterator[_Value]:
    for item in text.split(","):
        match = _VALUE.fullmatch(item.strip())
        form = match and _FORMS.get((match["before"] or "") + (match["after"] or ""))
        if not (match and form and math.isfinite(number := float(match["number"]))):
            raise InputError(f"Cannot read '{name} = {text}'. A value is like 0.4, x1.5, +50%, to 12 or 0.4 link.")
        if match["after"] == "%":
            number /= 100
            form = "change" if form == "share" and match["number"][0] in "+-" else form
        yield _Value(form, number, f"{name} = {item.strip()}")


def _wrong_number(model: Model, name: str, text: str, indices: Sequence[int]) -> InputError:
    if len(indices) == 1:
        return InputError(f"'{name} = {text}': {name} takes one value. For a curve at each, put 'or' between them.")
    labels = listed([model.parameters[index].label for index in indices], 8)
    return InputError(
        f"'{name} = {text}': {name} takes {len(indices)} values with commas between them, for {labels}, each against "
        f"the first level. For a trend, the design must give {name} numbers, such as 0 to 4."
    )


def _refuse_gaps(model: Model, given: Mapping[int, _Value]) -> None:
    """Nothing that moves the power has a default."""
    names, intercepts, link = _short_names(model), _intercepts(model), model.family.link
    if "cond" not in intercepts:
        raise InputError("The formula needs its intercept, which carries the mean. Take out the 0 or the -1.")
    meanings = {
        "cond": f"the {'chance of a success' if model.family.response.has_trials else 'expected response'} at baseline"
        + (", apart from structural zeros" if model.zi else ""),
        "zi": "the chance of a structural zero",
        "disp": f"the dispersion, where the variance is {model.family.variance_formula}",
    }
    pairs = [
        range(place.start, place.stop)[len(term.columns) :][: len(term.structure.pairs)]
        for term, _, place in model.layout.blocks
    ]
    absent = []
    for index, parameter in enumerate(model.parameters):
        is_optional = any(index in own for own in pairs)
        if index in given or is_optional or (parameter.role == "coefficient" and index not in intercepts.values()):
            continue
        if parameter.role == "sd":
            scale = model.predictors[parameter.predictor].link
            absent.append(
                f"{names[index]}, the SD between groups{'' if _is_plain(scale) else f' on the {scale} scale'}"
            )
        elif parameter.role in ("coefficient", "dispersion"):
            absent.append(f"{names[index]}, {meanings[parameter.predictor]}")
        else:
            absent.append(f"{names[index]}, from {parameter.support.lower:g} to {parameter.support.upper:g}")
    if absent:
        lines = "".join(f"\n  {line}" for line in absent)
        raise InputError(f"Power depends on these too ({link} link). State each in the effects as NAME = VALUE:{lines}")


def _is_plain(link: Link) -> bool:
    """Its coefficients are differences in the response's own units."""
    return bool(link.slope(np.array([2.0, 3.0])).tolist() == [1, 1])


def _is_log(link: Link) -> bool:
    return bool(np.isclose(link.inverse(np.array(1.0)), math.e))


def _linked(link: Link, value: _Value) -> float:
    with np.errstate(all="ignore"):
        linked = float(link.forward(np.array(value.number)))
        if not (math.isfinite(linked) and np.isclose(link.inverse(np.array(linked)), value.number)):
            is_chance = math.isclose(link.inverse(np.array(50.0)), 1)
            raise InputError(f"'{value.said}': this must be {'a chance between 0 and 1' if is_chance else 'above 0'}.")
    return linked


def _baseline(model: Model, name: str, value: _Value) -> float:
    if value.form == "link":
        return value.number
    if value.form not in ("plain", "share"):
        raise InputError(f"'{value.said}': this is no change, so give a plain number.")
    return _linked(model.predictors[name].link, value)


def _parameter(model: Model, index: int, value: _Value, baseline: float | None) -> float:
    parameter = model.parameters[index]
    if parameter.role == "coefficient":
        term = next(term for term in placed_terms(model) if index in term.indices)
        is_step = len(term.variables) == 1 and not term.numbers(model)
        return _coefficient(model.predictors[parameter.predictor].link, value, baseline if is_step else None)
    is_log_sd = parameter.role == "sd" and _is_log(model.predictors[parameter.predictor].link)
    if is_log_sd and value.form == "share":
        return math.sqrt(2 * math.log(math.hypot(1, value.number)))  # the lognormal's coefficient of variation
    if value.form not in ("plain", "link"):
        raise InputError(f"'{value.said}': give a plain number.")
    if is_log_sd and value.form == "plain" and value.number >= _WIDEST_LOG_SD:
        raise InputError(
            f"'{value.said}': this SD is on the log scale, where 0.4 is usual and 1 is large. Give it as a share of "
            f"the mean, such as 40%, or write '{value.said} link' if you mean it."
        )
    return value.number


def _coefficient(link: Link, value: _Value, baseline: float | None) -> float:
    """`baseline` is the predictor that the effect is a step from, if it is one."""
    form, number, said = value
    if form == "link" or (form == "plain" and (_is_plain(link) or number == 0)):
        return number
    if form == "to" and baseline is not None:
        return _linked(link, value) - baseline
    if (form == "ratio" and link.ratio) or (form == "change" and _is_log(link)):
        if (ratio := number if form == "ratio" else 1 + number) <= 0:
            raise InputError(f"'{said}': a ratio must be above 0, and a fall less than 100%.")
        return math.log(ratio)
    ways = [f"x1.5 for that {link.ratio}"] if link.ratio else []
    ways += ["+50% or -30% for a change"] if _is_log(link) else []
    ways += ["'to VALUE' for the mean that it leads to"] if baseline is not None else []
    ways += [
        "a plain number for a difference" if _is_plain(link) else f"'0.4 link' for a coefficient on the {link} scale"
    ]
    raise InputError(f"'{said}' is unclear with the {link} link. Write {', or '.join(ways)}.")
