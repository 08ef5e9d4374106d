"""What it means for a term to have no effect, whatever the baselines: the hypotheses of types II and III."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.errors import InputError, unknown_name
from glmmbench.formula.columns import Columns
from glmmbench.formula.rank import independent_columns
from glmmbench.formula.terms import Term
from glmmbench.inference.coding import Coding, coding_of, term_label
from glmmbench.model.model import Model


class FixedTerm(NamedTuple):
    predictor: str
    variables: Term
    is_contained: bool
    """In an interaction."""
    curve: str = ""
    """The label of a smooth, of which one call may make several."""

    @property
    def name(self) -> str:
        return self.curve or term_label(self.variables)

    @property
    def label(self) -> str:
        """As a user types it."""
        return self.name if self.predictor == "cond" else f"{self.predictor}:{self.name}"


class Hypothesis(NamedTuple):
    """The fitted columns in another basis: first the rest, then the term's own, and last those that are set aside."""

    predictor: str
    columns: Columns
    order: list[str]
    own: slice
    rows: Floats
    """The fitted coefficients -> those of the term's own columns and of the ones set aside."""

    @property
    def df(self) -> int:
        return self.own.stop - self.own.start

    def models(self, model: Model) -> tuple[Model, Model]:
        """Without the term, and with it."""
        part = model.predictors[self.predictor]

        def having(count: int) -> Model:
            if count == len(part.terms):
                return model
            wanted = set(self.order[:count])
            fixed = self.columns.select([name for name in self.columns.names if name in wanted])
            return model.replace(**{self.predictor: replace(part, fixed=fixed)})

        return having(self.own.start), having(self.own.stop)


def fixed_terms(model: Model, labels: str | Sequence[str] | None = None) -> list[FixedTerm]:
    """All, or those named. a:b is b:a, and spaces do not count."""
    codings = {name: coding_of(model, name) for name in model.predictors}
    terms = [
        FixedTerm(name, term, bool(coding.relatives(term)), curve)
        for name, coding in codings.items()
        for term in coding.places
        for curve in (model.recipe.learnt[term[0].label].labels if term[0].is_call("s") else [""])
    ]
    if not terms:
        raise InputError(
            "The model has no fixed term to test. For a random term, use glmmbench.anova(smaller, larger)."
        )
    if labels is None:
        return terms
    known = {_key(term.label): term for term in terms}
    labels = [labels] if isinstance(labels, str) else labels
    for label in labels:
        if "|" in label and _key(label) not in known:
            raise InputError(
                f"To test the random term {label}, fit without it and use glmmbench.anova(smaller, larger)."
            )
        if _key(label) not in known:
            raise unknown_name("term", label, [term.label for term in terms])
    return [known[_key(label)] for label in labels]


def without_smooth(model: Model, term: FixedTerm) -> Model:
    part = model.predictors[term.predictor]
    block = next(
        block for block in model.layout.smooths if (block.predictor, block.term.group) == (term.predictor, term.curve)
    )
    linear = [model.parameters[index].term for index in model.unpenalised(block)]
    fixed = part.fixed.select([name for name in part.terms if name not in linear])
    random = tuple(each for each in part.random if each is not block.term)
    return model.replace(**{term.predictor: replace(part, fixed=fixed, random=random)})


def _key(label: str) -> tuple[str, ...]:
    return tuple(sorted("".join(label.split()).replace("`", "").split(":")))


_known: WeakKeyDictionary[Coding, dict[tuple[Term, int], Hypothesis]] = WeakKeyDictionary()


def hypothesis_of(model: Model, term: FixedTerm, type: int) -> Hypothesis:
    """Type II sets aside the interactions that contain the term. Type III keeps them, coded to sum to zero."""
    coding = coding_of(model, term.predictor)
    known, key = _known.setdefault(coding, {}), (term.variables, type)
    if key not in known:
        known[key] = _hypothesis(coding, term, type)
    return known[key]


def _hypothesis(coding: Coding, term: FixedTerm, type: int) -> Hypothesis:
    fitted, is_recoded = coding.fitted, type == 3 and term.is_contained
    columns = coding.sum_to_zero if is_recoded else coding.whole
    own, aside = coding.names([term.variables]), coding.names(coding.relatives(term.variables) if type == 2 else [])
    taken = {*own, *aside}
    rest = [name for name in columns.names if name not in taken]
    order = [*rest, *own, *aside]
    if coding.is_complete and not is_recoded:
        places = {name: place for place, name in enumerate(fitted.names)}
        rows = np.equal.outer([places[name] for name in order[len(rest) :]], np.arange(len(order))).astype(float)
        return Hypothesis(term.predictor, columns, order, slice(len(rest), len(rest) + len(own)), rows)
    weights = coding.sum_to_zero_as_fitted if is_recoded else coding.whole_as_fitted
    if weights is not None:
        # The columns depend on each other just as their weights do, which have far fewer rows.
        places, lengths = {name: place for place, name in enumerate(columns.names)}, np.sqrt(fitted.gram().diagonal())
        weights = lengths[:, None] * weights[:, [places[name] for name in order]]
        kept = independent_columns(weights)
    if weights is None or len(kept) != len(fitted.names):
        raise InputError(
            f"{term.label} has no test of type {type}: an interaction lacks one of its margins, so the model itself "
            "depends on the baselines. Add the missing terms."
        )
    order = [order[place] for place in kept]
    start, count = (len(set(order).intersection(names)) for names in (rest, own))
    rows = np.linalg.inv(weights[:, kept])[start:] * lengths
    return Hypothesis(term.predictor, columns, order, slice(start, start + count), rows)
