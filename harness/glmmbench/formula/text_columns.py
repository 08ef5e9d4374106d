"""The checks that keep a column of numbers from passing for a factor."""

import re

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.data.rows import name_rows
from glmmbench.data.values import is_number, looks_numeric
from glmmbench.errors import InputError
from glmmbench.formula.factors import Factor

_LOOKS_LIKE_DATE = re.compile(
    r"\d{1,4}([-/.])(?:\d{1,2}|[^\W\d]{3})\1\d{1,4}(?:[ T].*)?|(?:-?\d+ days?,? ?)?\d{1,2}:\d\d(?::[\d.]+)?|-?\d+ days"
).fullmatch
_HAS_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+").fullmatch
_HAS_UNIT = re.compile(r"[-+]?[0-9]+(?:[.,][0-9]+|\s)").match
_MOST_NUMERIC_LEVELS = 30


def _name_words(factor: Factor, rows: NDArray[np.int64]) -> str:
    """The cells that are not numbers, if any. Where most have a decimal comma, the fault lies with the others."""
    levels = [level.strip() for level in factor.levels]
    is_word = [not is_number(level) for level in levels]
    is_stray = [word and not _HAS_DECIMAL_COMMA(level) for word, level in zip(is_word, levels, strict=True)]
    chosen = np.array([*(is_stray if any(is_stray) else is_word), False])[factor.codes]
    if not chosen.any():
        return ""
    return name_rows(rows[chosen], [repr(factor.levels[code][:40]) for code in factor.codes[chosen][:5]])


def text_as_numbers(name: str, factor: Factor, rows: NDArray[np.int64]) -> Floats:
    """For text that stands where only numbers make sense."""
    if words := _name_words(factor, rows):
        raise InputError(f"{name} must hold numbers, but has text in {words}.")
    numbers = [float(level) if is_number(level.strip()) else np.nan for level in factor.levels]
    return np.array([*numbers, np.nan])[factor.codes]


def check_text_predictor(name: str, factor: Factor, rows: NDArray[np.int64], declared: bool) -> None:
    """Refuse to make a factor of what was meant as numbers or dates.

    A factor that the table declares is trusted unless it has many levels: R makes one of any column with a stray word.
    """
    levels = [level.strip() for level in factor.levels]
    many = len(levels) > _MOST_NUMERIC_LEVELS
    if declared and not (many and not all(map(is_number, levels))):
        return
    counts = np.bincount(factor.codes + 1, minlength=len(levels) + 1)[1:]
    remedy = f"or write factor({name}) if its values are categories"
    if not declared and 2 * counts[[bool(_LOOKS_LIKE_DATE(level)) for level in levels]].sum() > counts.sum():
        raise InputError(f"{name} holds dates or times. Give them as a number, such as the day of the year, {remedy}.")
    # Among many levels, "6.5 m" and "12 May" count as numbers too. Among few, "10 mg" is a likely name for a treatment.
    numeric = [bool(looks_numeric(level) or (many and _HAS_UNIT(level))) for level in levels]
    # A word for "not detected" may fill most of the rows.
    if 2 * counts[numeric].sum() <= counts.sum() and 2 * sum(numeric) <= len(levels):
        return
    if words := _name_words(factor, rows):
        raise InputError(
            f"{name} is mostly numbers, but has text in {words}. Correct those cells or leave them empty, {remedy}."
        )
    if many or not all(float(level).is_integer() for level in levels):
        raise InputError(f"{name} holds {len(levels):,} different numbers stored as text. Convert them, {remedy}.")
