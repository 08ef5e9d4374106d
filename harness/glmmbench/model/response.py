"""The left side of a formula -> y and trials, checked against the family."""

import re

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.data.rows import name_rows
from glmmbench.errors import InputError
from glmmbench.formula.expressions import Evaluator
from glmmbench.formula.factors import Factor
from glmmbench.formula.syntax import Node
from glmmbench.model.design import Design
from glmmbench.model.families import Family
from glmmbench.wording import listed

MAX_COUNT = 2**53
_ROUNDED = 5.1e-4  # a proportion that was written with three decimals
_NAMES_A_TOTAL = re.compile(r"(?i)n|size|.*(?:total|trials).*").fullmatch


def without_trials(node: Node, evaluator: Evaluator) -> NDArray[np.bool_] | None:
    """The rows of a `cbind()` response that hold no observation."""
    if not node.is_call("cbind"):
        return None
    if len(node.children) != 2:
        raise node.error("cbind() takes two columns: successes and failures.")
    successes, failures = _pair(node)
    return (evaluator.numbers(successes) == 0) & (evaluator.numbers(failures) == 0)


def read_response(node: Node, design: Design, family: Family) -> tuple[Floats, Floats]:
    rows = design.rows
    if node.is_call("cbind"):
        if not family.response.has_trials:
            raise node.error(
                f"cbind(successes, failures) needs the family binomial or betabinomial, not {family.name}."
            )
        successes, failures = _pair(node)
        read = _amounts if family.quasi else _counts
        y, others = read(successes, design), design.numbers(failures)
        _refuse(others < 0, f"There are more successes than trials: {failures.label} is negative", others, rows)
        if failures.kind == "name" and _NAMES_A_TOTAL(failures.value) and (others >= y).all():
            raise failures.error(
                f"The second column of cbind() counts failures, and {failures.label} looks like the number of trials. "
                f"Write cbind({successes.label}, {failures.label} - {successes.label}), or I({failures.label}) "
                "if it does count failures."
            )
        return y, y + read(failures, design)
    if family.response.is_density:
        y = design.numbers(node).copy()
        if not family.response.has_units:
            _check_range(node.label, y, rows, family)
    elif family.response.is_count:
        y = _counts(node, design, is_response=True)
    elif isinstance(design.evaluator.value(node), Factor):
        y = _two_levels(node, design)
    elif family.quasi:
        y = _proportions(node, design).copy()
    else:
        y = design.numbers(node).copy()
        remedy = " For counts out of a total, write cbind(successes, total - successes), or give the total as weights."
        if (wrong := (y != 0) & (y != 1)).any():
            fault = f"{node.label} must be 0 or 1 for a binomial model, but is not"
            _refuse(wrong, fault, y, rows, remedy + _other_family(node.label, y))
    return y, np.ones(len(y))


def read_weighted(node: Node, weigher: Node, design: Design, family: Family) -> tuple[Floats, Floats, Floats | None]:
    """y, trials and weights. A binomial proportion's weights become its trials."""
    name, weights, rows = weigher.label, design.numbers(weigher), design.rows
    _refuse(weights < 0, f"The weights {name} are negative", weights, rows)
    is_proportion = family.response.has_trials and not node.is_call("cbind")
    if is_proportion and not isinstance(design.evaluator.value(node), Factor):
        shares = _proportions(node, design)
        # A 0 or 1 with other weights is a weighted row, and a quasi-likelihood needs no whole numbers.
        if (shares % 1).any() or not (weights % 1).any():
            design.notes.append(f"The weights {name} are each row's number of trials.")
            if family.quasi:
                return shares * weights, weights.copy(), None
            trials, successes = _counts(weigher, design), shares * weights
            fault = f"{node.label} times {name} must be a whole number of successes, but is not"
            _refuse(np.abs(successes - np.rint(successes)) > _ROUNDED * np.minimum(trials, 400), fault, successes, rows)
            return np.rint(successes), trials, None
    meaning = "are precisions: a row's variance is sigma² over its weight" if family.response.has_units else ""
    design.notes.append(f"The weights {name} {meaning or 'multiply the log density of each row'}.")
    return *read_response(node, design, family), weights.copy()


def refuse_zeros(name: str, y: Floats, rows: NDArray[np.int64], family: Family) -> None:
    if not y.all():
        plain = family.untruncated.name if family.untruncated else "ordbeta" if family.response.is_share else "tweedie"
        raise InputError(
            f"{family.name} allows no zeros, but {name} is 0 in {name_rows(rows[y == 0])}. "
            f"Add a zero-inflation formula such as '~1' for a hurdle model, or use the family {plain}."
        )


def _check_range(name: str, y: Floats, rows: NDArray[np.int64], family: Family) -> None:
    """Of an amount or a share. Whether it may be 0 depends on the zero part."""
    kind = family.response
    if y.min() < 0:
        _refuse(y < 0, f"{family.name} allows nothing below 0, but {name} is negative", y, rows, _other_family(name, y))
    if kind.is_share and y.max() > 1:
        fault = f"{family.name} is for shares from 0 to 1, but {name} is above 1"
        _refuse(y > 1, fault, y, rows, _if_percentages(name, y) + _other_family(name, y, percentages=False))
    if kind.has_probability(y).all():
        if kind.is_share and y.any():
            raise InputError(f"{name} is never between 0 and 1, so {family.name} has nothing to fit. Use binomial.")
        raise InputError(f"{name} is 0 in every row, so {family.name} has nothing to fit.")
    if kind.stays_below_one and y.max() == 1:
        raise InputError(
            f"{family.name} allows no ones, but {name} is 1 in {name_rows(rows[y == 1])}. "
            "Use the family ordbeta, which takes 0s and 1s."
        )


def _other_family(name: str, y: Floats, percentages: bool = True) -> str:
    """A sentence that names the family whose range holds these values."""
    if y.min() < 0:
        return " For a measurement of either sign, use the family gaussian."
    for_shares = "beta" if y.all() and not np.isin(y, (1, 100)).any() else "ordbeta"
    if y.max() <= 1:
        return f" For a share that was measured, such as cover, use the family {for_shares}."
    if not (y % 1).any():
        return " For counts with no upper limit, use the family poisson or nbinom2."
    said = f" For an amount that was measured, such as biomass, use the family {'gamma' if y.all() else 'tweedie'}."
    if percentages and y.max() <= 100:
        said += f" For a percentage, use {for_shares} on I({name}/100)."
    return said


def _if_percentages(name: str, y: Floats) -> str:
    return f" If it is a percentage, write I({name}/100)." if y.min() >= 0 and y.max() <= 100 else ""


def _pair(node: Node) -> list[Node]:
    return [child.children[0] if child.kind == "keyword" else child for child in node.children]


def _refuse(wrong: NDArray[np.bool_], fault: str, values: Floats, rows: NDArray[np.int64], remedy: str = "") -> None:
    if wrong.any():
        raise InputError(f"{fault} in {name_rows(rows[wrong], values[wrong])}.{remedy}")


def _proportions(node: Node, design: Design) -> Floats:
    shares, fault = design.numbers(node), f"{node.label} must be a proportion from 0 to 1, but is not"
    _refuse((shares < 0) | (shares > 1), fault, shares, design.rows, _if_percentages(node.label, shares))
    return shares


def _amounts(node: Node, design: Design) -> Floats:
    values = design.numbers(node).copy()
    _refuse(values < 0, f"{node.label} is negative", values, design.rows)
    return values


def _counts(node: Node, design: Design, is_response: bool = False) -> Floats:
    name, values, rows = node.label, design.numbers(node), design.rows
    if values.min() < 0 or values.max() > MAX_COUNT:
        remedy = _other_family(name, values) if is_response else ""
        _refuse(values < 0, f"{name} must hold counts, but is negative", values, rows, remedy)
        _refuse(values > MAX_COUNT, f"{name} is above the largest count, 2^53,", values, rows)
    if design.evaluator.holds_integers(node):
        return values
    whole = np.rint(values)
    if not np.array_equal(whole, values):
        # A count worked out as a rate times an effort may be off by rounding.
        remedy = " For a rate, model the count and add offset(log(effort))."
        remedy += _other_family(name, values) if is_response else ""
        _refuse(np.abs(values - whole) > 1e-8, f"{name} must hold counts, but is fractional", values, rows, remedy)
    return whole


def _two_levels(node: Node, design: Design) -> Floats:
    codes, levels = design.factor(node)
    if len(levels) != 2:
        rarest = int(np.bincount(codes).argmin())
        raise node.error(
            f"A binomial response has two levels, and {node.label} has {len(levels):,}: {listed(levels, 8)}. "
            f"'{levels[rarest]}' is in {name_rows(design.rows[codes == rarest])}."
        )
    design.notes.append(f"{node.label}: '{levels[1]}' is a success and '{levels[0]}' a failure.")
    return codes.astype(np.float64)
