"""Numbers and lists as they are written in a sentence."""

import math
from collections.abc import Sequence


def number(value: float) -> str:
    """Three significant digits, and whole numbers in full."""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    text = f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"
    return text.replace("-", "−")


def interval(lower: float, upper: float) -> str:
    return f"{number(lower)} to {number(upper)}"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def listed(items: Sequence[str], most: int = 5) -> str:
    """'a, b and c', with a count in place of those past `most`."""
    shown = list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, leaves the names that follow as they are."""
    return text[:1].upper() + text[1:]
