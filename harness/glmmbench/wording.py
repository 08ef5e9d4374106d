"""Numbers, lists and names as they are written. Imports nothing of ours, so that any part may use it."""

import math
import re
from collections.abc import Iterable, Sequence

_FAMILIES_OWN = frozenset({"theta", "phi", "sigma", "shape", "power", "lower_cut", "upper_cut"})
"""A stored run has only names, and these explain themselves."""
_PIECE_OF_SMOOTH = re.compile(r"(?:linear|constant|sd)\((?:.+\|)?s\(")


def listed(items: Sequence[str], most: int = 5) -> str:
    """'a, b and c', with a count in place of those past `most`."""
    shown = list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def part_of(parameter: tuple[str, str]) -> str:
    """From (component, term): the part whose name the term needs beside it, to be told from the mean's."""
    component, term = parameter
    if component == "disp" and term not in _FAMILIES_OWN:
        return "dispersion"
    return "zero part" if component.startswith("zi") else ""


def parameter_name(parameter: tuple[str, str]) -> str:
    return f"{part}: {parameter[1]}" if (part := part_of(parameter)) else parameter[1]


def is_piece_of_smooth(term: str) -> bool:
    """Such as linear(s(x)). The rest of the curve can make up for it, so alone it is no effect and has no test."""
    return bool(_PIECE_OF_SMOOTH.match(term))


def pieces_note(terms: Iterable[str]) -> list[str]:
    """For wherever they are listed or drawn among the estimates."""
    if not (pieces := [term for term in dict.fromkeys(terms) if is_piece_of_smooth(term)]):
        return []
    return [f"{listed(pieces, 4)}: only pieces of a smooth, and not its trend or its test. Read the whole curve."]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float | None, digits: int = 3, in_table: bool = False) -> str:
    """To so many significant digits, but never rounded to the left of the decimal point. Blank if missing.

    In a table, trailing zeros stay, and four digits have no comma.
    """
    if value is None or math.isnan(value):
        return ""
    size = abs(value)
    if not (isinstance(value, int) or size == 0 or (1e-5 if in_table else 1e-4) <= size < 1e9):
        return f"{value:.{min(digits, 3) if in_table else digits}g}".replace("inf", "∞").replace("-", "−")
    decimals = 0 if isinstance(value, int) or size == 0 else max(0, digits - 1 - math.floor(math.log10(size)))
    text = f"{value + 0:{'' if in_table and size < 10_000 else ','}.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals and not in_table else text).replace("-", "−")


def interval(lower: float, upper: float) -> str:
    digits = _digits_apart(lower, upper)
    return f"{number(lower, digits)} to {number(upper, digits)}"


def with_interval(value: float, lower: float, upper: float) -> str:
    """A ratio's interval is read for whether it holds 1, so neither end is rounded to it."""
    digits = _digits_apart(lower, upper)
    digits = next((more for more in range(digits, 9) if "1" not in (number(lower, more), number(upper, more))), digits)
    return f"{number(value, digits)} ({number(lower, digits)} to {number(upper, digits)})"


def _digits_apart(lower: float, upper: float) -> int:
    """Enough to tell the ends of a narrow interval from each other and from its middle."""
    if not 0 < upper - lower < math.inf:
        return 3
    size, step = max(abs(lower), abs(upper)), (upper - lower) / 2
    return min(9, max(3, math.floor(math.log10(size)) - math.floor(math.log10(step)) + 1))


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, leaves the names that follow as they are."""
    return text[:1].upper() + text[1:]
