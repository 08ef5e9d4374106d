"""A design in words -> its rows: "12 plots; 5 visits per plot; treatment = control, burnt between plots"."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from glmmbench.data.values import NUMBER, is_number
from glmmbench.errors import InputError, unknown_name

EXAMPLE = '"12 plots; 5 visits per plot; treatment = control, burnt between plots"'
MOST_ROWS = 1_000_000
_NAME = r"(?:[^\W\d][\w.]*|`[^`]+`)"
_EACH = r"(?:per|(?:in|on|at|for|within) (?:each|every))"
# A comma parts two clauses only where what follows cannot be one more value.
_BREAK = re.compile(rf"[;\n]|,\s*(?={_NAME}\s*[=:]|\d+\s+(?!(?:between|among|within|per|to|in|on|at|for)\b){_NAME})")
_UNITS = re.compile(
    rf"(?P<count>\d{{1,9}}) (?P<name>{_NAME})(?: {_EACH} (?P<parents>{_NAME}(?: (?:and|{_EACH}) {_NAME})*)"
    rf"| (?:across|crossed with) (?P<crossed>{_NAME})| (?P<each>each))?"
)
_VARIABLE = re.compile(
    rf"(?P<name>{_NAME}) ?[=:] ?(?P<values>.+?),?"
    rf"(?: (?P<place>between|among|within(?: each)?|{_EACH}) (?P<unit>{_NAME}))?"
)
_SIGNED = rf"[-+]?(?:{NUMBER})"
_DRAWN = re.compile(rf"(normal|uniform) ?\( ?({_SIGNED}) ?, ?({_SIGNED}) ?\)")
_RANGE = re.compile(r"(-?\d{1,9})(?: to |:)(-?\d{1,9})")


@dataclass(frozen=True)
class Units:
    """So many plots, or so many in each combination of `parents`."""

    name: str
    count: int
    parents: tuple[str, ...]
    said: str
    """What they are called in the plural, with their parents."""


@dataclass(frozen=True)
class Levels:
    """Values that are dealt out among the units `between`, or else are all taken by every unit."""

    name: str
    values: Sequence[str] | Sequence[float] | range
    between: str | None = None


@dataclass(frozen=True)
class Drawn:
    """A covariate, with a value for each of the units `between`, or else for each row."""

    name: str
    distribution: str
    arguments: tuple[float, float]
    between: str | None = None


Clause = Units | Levels | Drawn


@dataclass(frozen=True)
class Design:
    clauses: tuple[Clause, ...]
    """In the order that they were stated."""

    @property
    def is_random(self) -> bool:
        return any(isinstance(clause, Drawn) for clause in self.clauses)

    @property
    def units(self) -> list[Units]:
        return [clause for clause in self.clauses if isinstance(clause, Units)]

    @property
    def counts(self) -> dict[str, int]:
        """What can be varied: the units, and then the ranges."""
        ranges = {c.name: len(c.values) for c in self.clauses if isinstance(c, Levels) and isinstance(c.values, range)}
        return {units.name: units.count for units in self.units} | ranges

    @property
    def reference(self) -> dict[str, Any]:
        """Each column's first value, or the centre of its distribution."""
        row: dict[str, Any] = {units.name: "1" for units in self.units}
        for clause in self.clauses:
            if isinstance(clause, Levels):
                row[clause.name] = clause.values[0]
            elif isinstance(clause, Drawn):
                first, second = clause.arguments
                row[clause.name] = first if clause.distribution == "normal" else (first + second) / 2
        return row

    def with_count(self, name: str, count: int) -> "Design":
        def resized(clause: Clause) -> Clause:
            if isinstance(clause, Levels) and isinstance(clause.values, range):
                return replace(clause, values=range(clause.values.start, clause.values.start + count))
            return replace(clause, count=count) if isinstance(clause, Units) else clause

        return Design(tuple(resized(clause) if clause.name == name else clause for clause in self.clauses))

    def combinations(self, units: str) -> int:
        """Of the treatments that are dealt out among these units."""
        return math.prod(len(c.values) for c in self.clauses if isinstance(c, Levels) and c.between == units)

    @property
    def rows(self) -> int:
        return math.prod(map(_multiple, self.clauses))

    def table(self, rng: np.random.Generator) -> pd.DataFrame:
        if self.rows > MOST_ROWS:
            raise InputError(f"This design has {self.rows:,} rows, and the limit is {MOST_ROWS:,}.")
        crossed = {clause.name: _multiple(clause) for clause in self.clauses if _multiple(clause) > 1}
        places = dict(zip(crossed, np.unravel_index(np.arange(self.rows), [*crossed.values()] or 1), strict=False))
        codes: dict[str, Any] = {}
        columns: dict[str, Any] = {}
        dealt = {units.name: 1 for units in self.units}
        for clause in self._parents_first():
            own = places.get(clause.name, np.zeros(self.rows, np.intp))
            if isinstance(clause, Units):
                keys = [codes[parent] for parent in clause.parents]
                own = np.unique(np.column_stack([*keys, own]), axis=0, return_inverse=True)[1].ravel()
                labels = [str(number) for number in range(1, own.max() + 2)]
                columns[clause.name] = pd.Categorical.from_codes(own, labels)
            elif isinstance(clause, Drawn):
                own = codes[clause.between] if clause.between else np.arange(self.rows)
                draw = rng.normal if clause.distribution == "normal" else rng.uniform
                columns[clause.name] = draw(*clause.arguments, own.max() + 1)[own]
            else:
                if clause.between:  # in turn, so that neighbours differ and several treatments are crossed
                    own = codes[clause.between] // dealt[clause.between] % len(clause.values)
                    dealt[clause.between] *= len(clause.values)
                is_text, values = isinstance(clause.values[0], str), np.array(clause.values)
                columns[clause.name] = pd.Categorical.from_codes(own, values) if is_text else values[own]
            codes[clause.name] = own
        return pd.DataFrame({clause.name: columns[clause.name] for clause in self.clauses})

    def _parents_first(self) -> list[Clause]:
        by_name = {clause.name: clause for clause in self.clauses}
        needs = {name: c.parents if isinstance(c, Units) else filter(None, [c.between]) for name, c in by_name.items()}
        try:
            return [by_name[name] for name in TopologicalSorter(needs).static_order()]
        except CycleError as error:
            raise InputError(f"The design goes in a circle: {' in '.join(reversed(error.args[1]))}.") from None


def _multiple(clause: Clause) -> int:
    """How many times it multiplies the rows."""
    if isinstance(clause, Units):
        return clause.count
    return len(clause.values) if isinstance(clause, Levels) and not clause.between else 1


def spelt_like(word: str, names: Iterable[str]) -> str | None:
    """The name that is this word, or else its singular or its plural."""

    def forms(text: str) -> set[str]:
        return {text, f"{text}s", f"{text}es", f"{text[:-1]}ies"}

    word, names = word.strip("`"), list(names)
    alike = (n for n in names if word.casefold() in forms(n.casefold()) or n.casefold() in forms(word.casefold()))
    return word if word in names else next(alike, None)


def read_design(text: str, formula_names: Collection[str]) -> Design:
    """A column takes the name that the formula has for it: `plot` for "12 plots"."""
    matches = [_match(clause) for part in _BREAK.split(text) if (clause := " ".join(part.split()).rstrip("."))]
    names: list[str] = []
    for match in matches:
        name = spelt_like(match["name"], formula_names) or match["name"].strip("`")
        if name in names:
            raise InputError(f"The design states {name} twice.")
        names.append(name)

    def named(word: str) -> str:
        if not (name := spelt_like(word, names)):
            raise unknown_name("part of the design", word, names)
        return name

    units: dict[str, Units] = {}
    for name, match in zip(names, matches, strict=True):
        if match.re is _UNITS:
            words = re.split(rf" (?:and|{_EACH}) ", match["parents"]) if match["parents"] else []
            parents = tuple([*units][-1:] if match["each"] else map(named, words))
            if not int(match["count"]):
                raise InputError(f"'{match[0]}': a design needs at least one.")
            units[name] = Units(name, int(match["count"]), parents, " per ".join([match["name"], *parents]))
    if not units:
        raise InputError(f"The design must say how many there are of something, as in {EXAMPLE}.")
    stated = dict(zip(names, matches, strict=True))
    outermost = [name for name, own in units.items() if not units.keys() & own.parents]
    apart = [name for name in outermost if not (stated[name]["crossed"] and named(stated[name]["crossed"]))]
    if len(apart) > 1:
        first, second = apart[0], stated[apart[1]][0]
        raise InputError(
            f"Write '{second} per {first}' if each has its own, or '{second} across {stated[first]['name']}' "
            "if all share the same ones."
        )
    return Design(
        tuple(
            units.get(name) or _variable(name, match, named(match["unit"]) if match["unit"] else None, units)
            for name, match in stated.items()
        )
    )


def _match(clause: str) -> re.Match[str]:
    if not (match := _UNITS.fullmatch(clause) or _VARIABLE.fullmatch(clause)):
        raise InputError(f"Cannot read '{clause}' in the design. Write it like this: {EXAMPLE}.")
    return match


def _variable(name: str, match: re.Match[str], unit: str | None, units: dict[str, Units]) -> Levels | Drawn:
    if unit and unit not in units:
        raise InputError(f"'{match[0]}': {unit} is not something that the design counts, such as {next(iter(units))}.")
    is_within, is_parent = str(match["place"]).startswith("within"), any(name in own.parents for own in units.values())
    if drawn := _DRAWN.fullmatch(match["values"]):
        first, second = float(drawn[2]), float(drawn[3])
        if not 0 < (second if drawn[1] == "normal" else second - first) < math.inf or math.isinf(first):
            raise InputError(f"'{match[0]}': write normal(mean, SD) with an SD above 0, or uniform(least, most).")
        if is_parent:
            raise InputError(f"{name} is drawn at random, so nothing can be counted per {name}.")
        return Drawn(name, drawn[1], (first, second), None if is_within else unit)
    values, stem = _values(match["values"], match[0]), f"{name} = {match['values']}"
    if len(values) > 1 and is_parent and unit:
        raise InputError(f"The design already counts something per {name}, which places it. Write only '{stem}'.")
    if len(values) > 1 and not is_parent and not (is_within or match["place"] in ("between", "among")):
        word = match["unit"] or next(iter(units.values())).said.split()[0]
        raise InputError(
            f"Write '{stem} between {word}' if each gets one value, or '{stem} within {word}' if each gets them all."
        )
    if is_within and (inner := next((own.said.split()[0] for own in units.values() if unit in own.parents), None)):
        raise InputError(
            f"The {match['unit']} hold several {inner} each. Write '{stem} between {inner}' if each of those gets "
            f"one value, or '{stem} within {inner}' if each gets them all."
        )
    return Levels(name, values, None if is_within else unit)


def _values(text: str, clause: str) -> Sequence[str] | Sequence[float] | range:
    if span := _RANGE.fullmatch(text):
        if not 0 < int(span[2]) - int(span[1]) < MOST_ROWS:
            raise InputError(f"'{clause}': a range must rise, by less than {MOST_ROWS:,}.")
        return range(int(span[1]), int(span[2]) + 1)
    if "(" in text:
        raise InputError(f"'{clause}': a covariate is drawn from normal(mean, SD) or uniform(least, most).")
    labels = [label.strip(" '\"") for label in re.split(r",(?: and )?| (?:and|or|vs\.?) ", text)]
    numbers = [float(label) for label in labels if is_number(label)]
    if "" in labels or len(set(labels)) < len(labels) or not np.isfinite(numbers).all():
        raise InputError(f"'{clause}' has a value that is empty, infinite or there twice.")
    if not numbers and len(labels) == 1:
        raise InputError(f"'{clause}' has one level only. Put commas between the levels.")
    return tuple(numbers) if len(numbers) == len(labels) else tuple(labels)
