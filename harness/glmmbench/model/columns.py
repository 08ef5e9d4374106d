"""A table's column as numbers or as a factor, and the checks that keep one from passing for the other."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.errors import InputError, unknown_name
from glmmbench.model.parts import Floats

NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_IS_NUMBER = re.compile(NUMBER).fullmatch
# Also what is a number to the eye only: 1,234.5, 12%, <0.1, $3.
looks_numeric = re.compile(r"[<>~≤≥$€£(]?\s*[-+−]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[%$€£)]?").fullmatch
_LOOKS_LIKE_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?:[ T].*)?|\d{1,2}:\d\d(?::\d\d)?").fullmatch
_MOST_NUMERIC_LEVELS = 30


class Factor(NamedTuple):
    codes: NDArray[np.int32]
    """Each row's index into `levels`; -1 where it is missing."""
    levels: tuple[str, ...]

    def recoded(self, levels: Sequence[str]) -> "Factor":
        """On other levels; -1 for a row whose level is not among them."""
        position = {level: index for index, level in enumerate(levels)}
        lookup = np.array([*(position.get(level, -1) for level in self.levels), -1], dtype=np.int32)
        return Factor(lookup.take(self.codes), tuple(levels))

    def without_unused(self) -> "Factor":
        """For a factor with no missing row."""
        used = np.zeros(len(self.levels), dtype=bool)
        used[self.codes] = True
        if used.all():
            return self
        lookup = np.cumsum(used, dtype=np.int32) - 1
        return Factor(lookup.take(self.codes), tuple(self.levels[index] for index in np.flatnonzero(used)))

    def reordered(self, name: str, first: Iterable[object]) -> "Factor":
        """With these levels first."""
        wanted = list(dict.fromkeys(map(level_label, first)))
        for level in wanted:
            if level not in self.levels:
                raise unknown_name(f"level of {name}", level, self.levels)
        return self.recoded(wanted + [level for level in self.levels if level not in wanted])


def level_label(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() and abs(value) < 2**63 else f"{value:.15g}"
    return str(value).removesuffix(" 00:00:00")


def as_factor(values: Any) -> Factor:
    """A declared order is kept; else numbers go by value and text without regard to case. Blank text is missing."""
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    try:
        codes, distinct = (values.codes, values.categories) if declared else pd.factorize(values)
    except TypeError as error:
        raise InputError(f"A column holds values that are neither numbers nor text ({error}).") from None
    labels = [level_label(value) for value in distinct.tolist()]
    levels = [label for label in dict.fromkeys(labels) if label.strip()]
    if not declared:
        if all(map(_IS_NUMBER, levels)):
            levels.sort(key=float)
        else:
            levels.sort(key=lambda level: level.casefold() + "\0" + level.swapcase())
    return Factor(codes, tuple(labels)).recoded(levels)


def name_rows(rows: NDArray[np.int64], values: Sequence[object] | NDArray[Any] | None = None) -> str:
    """'rows 3 (-1), 8 (2.5) and 4 more'."""
    shown = [f"{row}" if values is None else f"{row} ({level_label(values[at])})" for at, row in enumerate(rows[:5])]
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(shown)}{more}"


def name_some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _name_cells(factor: Factor, chosen_levels: Sequence[bool], rows: NDArray[np.int64]) -> str:
    chosen = np.append(chosen_levels, False).astype(bool)[factor.codes]
    return name_rows(rows[chosen], [repr(factor.levels[code][:40]) for code in factor.codes[chosen][:5]])


def text_as_numbers(name: str, factor: Factor, rows: NDArray[np.int64]) -> Floats:
    """For text that stands where only numbers make sense."""
    is_word = [not _IS_NUMBER(level.strip()) for level in factor.levels]
    if any(is_word):
        raise InputError(f"{name} must hold numbers, but has text in {_name_cells(factor, is_word, rows)}.")
    return np.array([*map(float, factor.levels), np.nan])[factor.codes]


def check_text_predictor(name: str, factor: Factor, rows: NDArray[np.int64]) -> None:
    """Refuse to make a factor of what was meant as numbers or dates."""
    levels = [level.strip() for level in factor.levels]
    counts = np.bincount(factor.codes + 1, minlength=len(levels) + 1)[1:]
    remedy = f"or write factor({name}) if its values are categories"
    if 2 * counts[[bool(_LOOKS_LIKE_DATE(level)) for level in levels]].sum() > counts.sum():
        raise InputError(f"{name} holds dates or times. Give them as a number, such as the day of the year, {remedy}.")
    if 2 * counts[[bool(looks_numeric(level)) for level in levels]].sum() <= counts.sum():
        return
    is_word = [not _IS_NUMBER(level) for level in levels]
    if any(is_word):
        raise InputError(
            f"{name} is mostly numbers, but has text in {_name_cells(factor, is_word, rows)}. "
            f"Correct those cells or leave them empty, {remedy}."
        )
    if len(levels) > _MOST_NUMERIC_LEVELS:
        raise InputError(f"{name} holds {len(levels):,} different numbers stored as text. Convert them, {remedy}.")


def _plain(level: str) -> str:
    return "".join(normalize("NFKC", level).casefold().split())


def near_duplicates(levels: Sequence[str]) -> list[str]:
    """The levels that differ from another only in case or spacing."""
    plain = list(map(_plain, levels))
    if len(set(plain)) == len(plain):
        return []
    counts = Counter(plain)
    return [level for key, level in sorted(zip(plain, levels, strict=True)) if counts[key] > 1]
