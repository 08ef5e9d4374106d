"""How a predictor's terms became its columns, with those that were dropped as combinations of others."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from math import prod
from weakref import WeakKeyDictionary

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.formula.columns import Columns
from glmmbench.formula.expressions import Evaluator
from glmmbench.formula.matrices import model_columns, term_widths
from glmmbench.formula.syntax import Node
from glmmbench.formula.terms import Term
from glmmbench.model.design import Design
from glmmbench.model.model import Model
from glmmbench.model.parts import Predictor

_MOST_CORRECTIONS, _SETTLED = 8, 1e-7
_OUTSIDE = 1e-6  # the share of a column's length past which the fitted columns do not give it

_codings: WeakKeyDictionary[Predictor, "Coding"] = WeakKeyDictionary()


def coding_of(model: Model, predictor: str) -> "Coding":
    """Made once for all the models that share the predictor, as those of a simulation do."""
    part = model.predictors[predictor]
    if part not in _codings:
        _codings[part] = Coding(model, predictor)
    return _codings[part]


def term_label(term: Term) -> str:
    return ":".join(variable.label for variable in term)


class Coding:
    def __init__(self, model: Model, predictor: str) -> None:
        self.terms, self.fitted = model.recipe.terms[predictor], model.predictors[predictor].fixed
        self._design = Design(Evaluator(model.frame, {}, dict(model.recipe.learnt)), None, dict(model.factors))
        self.widths = dict(zip(self.terms.fixed, term_widths(self.terms, self._design.variable), strict=True))
        ends = list(accumulate(map(prod, self.widths.values()), initial=int(self.terms.intercept)))
        self.places = dict(zip(self.terms.fixed, map(range, ends, ends[1:]), strict=True))
        """Each term's, among the whole columns."""
        self.is_complete = ends[-1] == len(self.fitted.names) and not model.predictors[predictor].is_unfolded
        """The fitted columns are the whole ones, in their order."""
        self.whole = self.fitted if self.is_complete else self._design.columns(self.terms)

    def relatives(self, term: Term) -> list[Term]:
        """The interactions that contain the term."""
        return [other for other in self.terms.fixed if set(term) < set(other)]

    def names(self, terms: Sequence[Term]) -> list[str]:
        return [self.whole.names[place] for term in terms for place in self.places[term]]

    def numbers(self, variable: Node) -> Floats:
        """Of one that is no factor, for each row. A basis, such as poly(), has several columns."""
        return np.asarray(self._design.variable(variable))

    @cached_property
    def kept(self) -> list[int]:
        """The places of the fitted columns among the whole."""
        places = {name: place for place, name in enumerate(self.whole.names)}
        return [places[name] for name in self.fitted.names]

    @cached_property
    def sizes(self) -> Floats:
        """Each whole column's largest value, or 1 if it is empty."""
        largest = np.maximum(self.whole.matrix.max(axis=0), -self.whole.matrix.min(axis=0))
        return np.where(largest > 0, largest, 1)

    @cached_property
    def sum_to_zero(self) -> Columns:
        """In place of the whole columns, under the same names."""
        columns = model_columns(self.terms, self._design.variable, len(self._design.rows), sum_to_zero=True)
        return replace(columns, names=self.whole.names)

    @cached_property
    def whole_as_fitted(self) -> Floats | None:
        return self._as_fitted(self.whole)

    @cached_property
    def sum_to_zero_as_fitted(self) -> Floats | None:
        return self._as_fitted(self.sum_to_zero)

    def _as_fitted(self, columns: Columns) -> Floats | None:
        """The weights of the fitted columns in each of these. None unless they give them all."""
        weights = regressed(columns.matrix, self.fitted)
        lengths = np.sqrt(np.einsum("ij,ij->j", columns.matrix, columns.matrix))
        mixture = np.random.default_rng(0).standard_normal(len(lengths)) / np.where(lengths > 0, lengths, 1)
        left = columns @ mixture - self.fitted @ (weights @ mixture)
        return weights if left @ left < _OUTSIDE**2 * len(lengths) else None

    @cached_property
    def aliases(self) -> Floats:
        """Whole columns by the directions in which their coefficients can move, unseen by any fitted row."""
        dropped = np.setdiff1d(np.arange(len(self.whole.names)), self.kept)
        directions = np.zeros((len(self.whole.names), len(dropped)))
        if len(dropped):
            columns = self.whole.select([self.whole.names[place] for place in dropped]).matrix
            directions[dropped, np.arange(len(dropped))] = 1
            directions[self.kept] = -regressed(columns, self.fitted)
            directions /= self.sizes[dropped]
        return directions


def regressed(columns: Floats, basis: Columns) -> Floats:
    """The least-squares weights of the basis in each column, whatever the units of either."""
    gram = basis.gram()
    lengths = np.sqrt(gram.diagonal())[:, None]
    if basis.sparse is None:
        return np.asarray(np.linalg.lstsq(basis.dense / lengths.T, columns, rcond=None)[0] / lengths)
    # Cross-products keep the basis sparse. The digits that they lose come back by regressing what is left.
    inverse = np.linalg.inv(gram / lengths / lengths.T)
    scaled, left = np.zeros((len(gram), columns.shape[1])), columns
    for _ in range(_MOST_CORRECTIONS):
        scaled += (correction := inverse @ ((left.T @ basis).T / lengths))
        if (np.abs(correction).max(axis=0) <= _SETTLED * np.abs(scaled).max(axis=0)).all():
            break
        left = columns - basis @ (scaled / lengths)
    return np.asarray(scaled / lengths)
