"""Numbers as they are written in a sentence."""

import math


def number(value: float, digits: int = 3) -> str:
    """To so many significant digits, and whole numbers in full."""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    text = f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value:,.{digits}g}"
    return text.replace("-", "−")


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
