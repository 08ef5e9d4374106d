"""From what a user gives to a model's numbers and its recipe, with every check on the way."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from glmmbench.data.doubts import refuse_open_levels, refuse_rounded_labels, refuse_summaries
from glmmbench.data.rows import kept_rows, without_rows
from glmmbench.errors import InputError, unknown_name
from glmmbench.formula.expressions import Evaluator
from glmmbench.formula.matrices import check_workload
from glmmbench.formula.terms import parse_formula, parse_zero_formula
from glmmbench.model.design import Design
from glmmbench.model.families import Family
from glmmbench.model.identification import check_identified, grouping_notes
from glmmbench.model.links import get_link
from glmmbench.model.parts import Numbers
from glmmbench.model.recipe import Recipe, Variables, labels_of, table_of
from glmmbench.model.response import read_response, refuse_zeros, without_trials

_CALLED = {"cond": "the formula", "zi": "the zero-inflation formula"}


def build(
    formulas: Mapping[str, str],
    frame: Any,
    family: Family,
    levels: Mapping[str, Any],
    drop_rows: Iterable[int],
    complete: Sequence[str],
    keep_rows: list[int],
) -> tuple[Numbers, Recipe]:
    whole = table_of(frame, keep_rows=keep_rows, levels=levels)
    labels, table = labels_of(frame, whole), without_rows(whole, drop_rows)
    refuse_summaries(whole, table, keep_rows)
    columns = table.columns.tolist()
    response, main = parse_formula(formulas["cond"], columns)
    others = {name: parse_zero_formula(text, response, main) for name, text in formulas.items() if name != "cond"}
    sides = {"cond": main} | {name: terms for name, terms in others.items() if terms}
    for name in (*levels, *complete):
        if name not in columns:
            raise unknown_name("column", name, columns)
    orders = {name: [order] if np.isscalar(order) else list(order) for name, order in levels.items()}

    evaluator = Evaluator(table, orders, {})
    expressions = [response, *(node for terms in sides.values() for node in terms.expressions)]
    offsets = [node for terms in sides.values() for node in terms.offsets]
    evaluator.check_names(expressions)
    evaluator.check_measured([node for terms in sides.values() for node in terms.covariates], [response, *offsets])
    check_workload(expressions, len(table))
    variables = Variables(
        evaluator.columns_used([response]),
        {name: evaluator.columns_used(terms.covariates) for name, terms in sides.items()},
        evaluator.columns_used(offsets),
        evaluator.columns_used([node for terms in sides.values() for node in terms.groups]),
    )
    if not variables.response:
        raise response.error("The response must use a column of the table.")
    unusable = {f"with no {name}": evaluator.missing(name) for name in (*variables.all, *complete)}
    refuse_open_levels(table, (*variables.all, *complete), orders)
    refuse_rounded_labels(table, variables.groups)
    unusable["with no trials"] = without_trials(response, evaluator)
    positions, row_notes = kept_rows(len(table), len(whole) - len(table), unusable)
    evaluator.refuse_needless_gaps(expressions)

    design = Design(evaluator, positions, {})
    y, trials = read_response(response, design, family)
    if family.link.takes_effort:
        design.check_offsets(main)
    links = {"cond": family.link, "zi": get_link("logit")}
    predictors = {name: design.fitted(terms, links[name], _CALLED[name]) for name, terms in sides.items()}
    group_notes = grouping_notes([term for part in predictors.values() for term in part.random])
    notes = tuple(dict.fromkeys([*table.attrs.get("notes", ()), *row_notes, *design.notes, *group_notes]))
    name = response.value if response.kind == "name" else response.label
    numbers = Numbers(name, y, trials, None, family, predictors, design.rows, notes)
    _check_family(numbers)
    _check_identified(numbers)
    labels = labels if table is whole else labels[whole.index.isin(table.index)]
    return numbers, Recipe(formulas, sides, variables, design.factors, evaluator.learnt, table, labels, positions)


def _check_family(model: Numbers) -> None:
    family = model.family
    if model.zi and not family.takes_zero_part:
        raise InputError(f"The family {family.name} cannot have zero inflation. Try poisson, nbinom1 or nbinom2.")
    if family.truncated and not model.zi:
        refuse_zeros(model.response, model.y, model.rows, family)
    if family.dispersion and model.is_binary:
        raise InputError(f"With one trial in each row, {family.name} has no dispersion to estimate. Use binomial.")


def _check_identified(model: Numbers) -> None:
    family, everywhere = model.family, np.ones(model.nobs, bool)
    if (family.response.is_density or family.quasi) and len(model.cond.terms) == model.nobs:
        raise InputError("The dispersion is not identified: there are as many coefficients as rows. Drop a term.")
    if family.is_linear:
        check_identified(model.cond, everywhere, "a row's own effect cannot be told from the residual SD")
    else:
        single = (model.trials == 1) & family.response.has_trials
        check_identified(model.cond, single, "a single success or failure cannot show extra variance")
    if model.zi:
        check_identified(model.zi, everywhere, "whether a single row is a zero cannot show extra variance")
