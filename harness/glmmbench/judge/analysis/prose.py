"""Numbers as they are written in a sentence."""

import math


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


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, leaves the names that follow as they are."""
    return text[:1].upper() + text[1:]
