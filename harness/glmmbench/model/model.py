"""A table, formulas, a family and priors, turned once into the numbers that every method gets."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from glmmbench.errors import InputError, unknown_name
from glmmbench.model.build import build
from glmmbench.model.design import on_rows
from glmmbench.model.families import Family, get_family, names_link
from glmmbench.model.features import features_of
from glmmbench.model.new_rows import NewRows
from glmmbench.model.parts import Numbers, Parts, Prior
from glmmbench.model.priors.defaults import default_priors
from glmmbench.model.priors.stated import applicable, as_stated, bind_priors, carried_over, describe, without_overlap
from glmmbench.model.recipe import Recipe, Variables, kept_arguments
from glmmbench.model.relatives import read_known

Priors: TypeAlias = Mapping[str, str] | Iterable[Prior] | None


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Model(Numbers):
    """A regression model on fixed data.

    `frame` is a pandas or polars frame, or the path of a file. `priors` hold for every method, and `sampling_priors`
    fill in the rest for samplers; both map a class such as "fixef" or "fixef[x]" to text such as "normal(0, 3)".
    `levels` gives a column's baseline or the order of its levels. `drop_rows` count from 1. A row that lacks a value in
    a column named by `complete` is left out too, so that several models can share their rows. `keep_rows` are data,
    though they look like totals. `zi` and `disp` are formulas for the zero part and the log dispersion, and `weights`
    is a column, or an expression of columns. `reml` fixes every method's objective: True is the restricted likelihood,
    and False is maximum likelihood with no allowance for few groups. `known` maps a name in a `gr()` term to a labelled
    matrix, a pedigree or a Newick tree, or to the path of one.
    """

    recipe: Recipe
    priors: tuple[Prior, ...]
    stated_sampling_priors: tuple[Prior, ...]
    reml: bool | None

    def __init__(
        self,
        formula: str,
        frame: Any,
        family: str | Family = "poisson",
        zi: str | None = None,
        priors: Priors = None,
        sampling_priors: Priors = None,
        levels: Mapping[str, Any] | None = None,
        drop_rows: Iterable[int] = (),
        complete: Sequence[str] = (),
        keep_rows: Iterable[int] = (),
        *,
        link: str | None = None,
        disp: str | None = None,
        weights: str | None = None,
        reml: bool | None = None,
        known: Mapping[str, Any] | None = None,
    ) -> None:
        known = {name: read_known(source) for name, source in (known or {}).items()}
        given = kept_arguments(locals())  # so that a new argument is remembered with no more said
        formulas = {name: text for name, text in {"zi": zi, "disp": disp}.items() if text is not None}
        rows = drop_rows, complete, list(keep_rows)
        numbers, recipe = build(
            {"cond": formula} | formulas, weights, frame, _family(family, link), levels or {}, known, *rows
        )
        vars(self).update(vars(numbers), recipe=replace(recipe, arguments=given), reml=reml)
        vars(self).update(priors=self._bound(priors), stated_sampling_priors=self._bound(sampling_priors))
        self._complete()

    def _complete(self) -> None:
        """What describes the model to every method is worked out once, and not by each fit."""
        self._check_reml()
        vars(self).update(layout=self.layout, parameters=self.parameters, features=self.features)

    def _check_reml(self) -> None:
        if not isinstance(self.reml, bool | None):
            raise InputError(f"reml must be True, False or None, not {self.reml!r}.")
        if self.reml and not self.family.is_linear:
            raise InputError(
                f"REML needs gaussian with the identity link, not {self.family.name} with the {self.family.link} link. "
                "Leave it out: with few groups, the default fit takes its errors from the restricted likelihood anyway."
            )
        if self.reml and any(prior.applies_to == "fixef" for prior in self.priors):
            raise InputError("REML integrates the coefficients out, so they can have no prior. Drop one of the two.")

    def _bound(self, priors: Priors) -> tuple[Prior, ...]:
        if isinstance(priors, Mapping):
            return bind_priors(priors, self)
        bound = tuple(priors or ())
        if not all(isinstance(prior, Prior) for prior in bound):
            raise InputError("Priors are given by class, as in {'fixef': 'normal(0, 3)'}.")
        return bound

    def __repr__(self) -> str:
        given = {"link": self.family.chosen_link, **self.formulas, "cond": None, "weights": self.recipe.weights}
        others = "".join(f", {name}={text!r}" for name, text in given.items() if text)
        if self.reml is not None:
            others += f", reml={self.reml}"
        return f"Model({self.formula!r}, <{self.nobs:,} rows>, family={self.family.name!r}{others})"

    @property
    def formulas(self) -> dict[str, str]:
        return {name: text for name, text in self.recipe.formulas.items() if name in self.predictors}

    @property
    def formula(self) -> str:
        return self.recipe.formulas["cond"]

    @property
    def zi_formula(self) -> str | None:
        return self.formulas.get("zi")

    @cached_property
    def features(self) -> frozenset[str]:
        """What a method must handle to be offered this model."""
        return features_of(self, bool(self.priors), bool(self.reml))

    @property
    def variables(self) -> Variables:
        return self.recipe.variables

    @property
    def factors(self) -> Mapping[str, tuple[str, ...]]:
        return self.recipe.factors

    @property
    def frame(self) -> pd.DataFrame:
        """The rows of the table that the model uses, with every column, indexed by row number."""
        return self.recipe.frame

    @property
    def index(self) -> pd.Index:
        """The fitted rows' labels in the caller's pandas frame. In any other table, their positions from 0."""
        labels, positions = self.recipe.labels, self.recipe.positions
        return labels if positions is None else labels.take(positions)

    @cached_property
    def sampling_priors(self) -> tuple[Prior, ...]:
        """A prior for every parameter: the model's own, then those stated for samplers, then the defaults."""
        return without_overlap([*self.priors, *self.stated_sampling_priors, *default_priors(self)])

    def describe_priors(self, sampling: bool = False) -> list[str]:
        """One line for each prior in force for an optimiser, or for a sampler."""
        return [describe(prior, self.parameters) for prior in (self.sampling_priors if sampling else self.priors)]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that a fit depends on."""
        arrays: list[NDArray[Any]] = [self.y, self.trials, *([] if self.weights is None else [self.weights])]
        for predictor in self.predictors.values():
            arrays += [predictor.matrix.T, predictor.offset]
            for term in predictor.random:
                arrays += [term.codes, term.matrix.T, *term.structure.numbers]
        described = (self.family.name, self.family.link, self.parameters, self.priors, self.stated_sampling_priors)
        digest = hashlib.sha256(repr(described).encode())
        if self.reml is not None:
            digest.update(f"reml={self.reml}".encode())
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]

    def replace(self, **parts: Any) -> Model:
        """A copy with other fields or, by their names, other predictors. Only `reml` is checked.

        Priors follow their parameters by name, unless new ones are given.
        """
        current = {field.name: getattr(self, field.name) for field in fields(self)}
        if restated := {name: parts[name] for name in parts.keys() & {"priors", "sampling_priors"}}:
            arguments = {**self.recipe.arguments, **kept_arguments(restated)}
            current["recipe"] = replace(self.recipe, arguments=arguments)
        if "sampling_priors" in parts:
            parts["stated_sampling_priors"] = parts.pop("sampling_priors")
        if named := {name: parts.pop(name) for name in ("cond", "zi", "disp") if name in parts}:
            parts["predictors"] = {name: part for name, part in (dict(self.predictors) | named).items() if part}
        if unknown := parts.keys() - current.keys():
            raise TypeError(f"A Model has no part named {', '.join(sorted(unknown))}.")
        other = object.__new__(Model)
        vars(other).update(current | parts, family=_family(parts.get("family", self.family)))
        for name in ("priors", "stated_sampling_priors"):
            if name in parts:
                vars(other)[name] = other._bound(parts[name])
            elif current[name] and parts.keys() & {"predictors", "family"}:
                vars(other)[name] = carried_over(current[name], self.parameters, other.parameters)
        other._complete()
        return other

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that build this model from `recipe.table`, with priors as text."""
        given = {**self.recipe.arguments, "family": self.family.name, "link": self.family.chosen_link}
        given["reml"] = self.reml
        for name, bound in (("priors", self.priors), ("sampling_priors", self.stated_sampling_priors)):
            given[name] = given[name] or as_stated(bound, self)
        return given

    def rebuilt(self, frame: Any = None, **changes: Any) -> Model:
        """Built anew, from another table or with other arguments. Priors that are left without a parameter go."""
        arguments = self.arguments
        for name in changes.keys() - {*arguments, "drop_rows", "keep_rows"}:
            raise unknown_name("argument of Model", name, [*arguments, "drop_rows", "keep_rows"])
        if isinstance(family := changes.get("family", ""), Family) or names_link(str(family)):
            arguments["link"] = None
        inherited = {name: arguments.pop(name) for name in ("priors", "sampling_priors") if name not in changes}
        other = Model(frame=self.recipe.table if frame is None else frame, **arguments | changes)
        if frame is None:
            kept = self.recipe.table.index.isin(other.recipe.table.index)
            other = other.replace(recipe=replace(other.recipe, labels=self.recipe.labels[kept]))
        return other.replace(**{name: applicable(stated, other) for name, stated in inherited.items()})

    def with_response(self, y: ArrayLike) -> Model:
        """The same design with another response, such as a simulated one. `frame` keeps the original."""
        response = np.array(y, dtype=np.float64)
        if response.shape != self.y.shape:
            raise InputError(f"The response must have {self.nobs:,} values, not the shape {response.shape}.")
        return self.replace(y=response)

    def without_unused_columns(self) -> Model:
        """The same model, lighter to send to another process: `frame` has only the columns of its formulas."""
        table = self.recipe.table
        return self.replace(recipe=replace(self.recipe, table=table.loc[:, table.columns.isin(self.variables.all)]))

    def take(self, rows: NDArray[np.intp]) -> Model:
        """These rows, from 0 and perhaps repeated, with every column and level kept."""
        positions = rows if self.recipe.positions is None else self.recipe.positions[rows]
        return self.replace(
            y=self.y[rows],
            trials=self.trials[rows],
            weights=None if self.weights is None else self.weights[rows],
            predictors={name: part.take(rows) for name, part in self.predictors.items()},
            rows=self.rows[rows],
            recipe=replace(self.recipe, positions=positions),
        )

    def subset(self, row_indices: ArrayLike) -> Model:
        """The model on these of its rows (from 0, or a mask). Groups and columns that they leave redundant go."""
        taken = self.take(np.arange(self.nobs)[np.asarray(row_indices)])
        return taken.replace(predictors={name: on_rows(part) for name, part in taken.predictors.items()})

    def predictors_for(self, new_frame: Any) -> Parts:
        """For new rows, with the fitted centring and levels. A group that is new, missing or absent has the code -1."""
        return self.recipe.predictors_for(self.predictors, new_frame)

    def new_rows(self, new_frame: Any, with_groups: bool) -> NewRows:
        """A user's rows, coded for prediction. Those that lack a predictor or are not estimable are set aside."""
        return self.recipe.new_rows(self.predictors, new_frame, with_groups)


def _family(family: str | Family, link: str | None = None) -> Family:
    if isinstance(family, Family):
        return get_family(family.name, link) if link else family
    return get_family(str(family), link)
