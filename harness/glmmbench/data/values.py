"""One value: whether its text is a number, and how it is written as a level."""

import re
from typing import Any
from unicodedata import normalize

import numpy as np

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
is_number = re.compile(f"[-+]?{NUMBER}").fullmatch
# Also what is a number to the eye only: 1,234.5, 12%, <0.1, $3.
looks_numeric = re.compile(r"[<>~≤≥$€£(]?\s*[-+−]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[%$€£)]?").fullmatch


def level_label(value: object) -> str:
    if isinstance(value, str):
        return normalize("NFC", value)
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating):
        number = float(value)
        return str(int(number)) if number.is_integer() and abs(number) < 2**63 else f"{number:.15g}"
    return str(value).removesuffix(" 00:00:00")


def level_labels(given: Any) -> list[str]:
    """Of one value or several."""
    return list(map(level_label, [given] if np.isscalar(given) else given))
