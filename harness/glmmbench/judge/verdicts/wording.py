"""The numbers and names in a verdict's sentence."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from glmmbench.model.model import Model


def term_name(model: "Model", index: int) -> str:
    return parameter_phrase(*model.parameters[index]) if index < len(model.parameters) else ""


def parameter_phrase(component: str, term: str) -> str:
    return f"the zero part's {term}" if component.startswith("zi") else term


def figure(number: float) -> str:
    """Two or three significant digits, without an exponent."""
    if abs(number) >= 100:
        return f"{number:,.0f}"
    return f"{number:.3g}" if abs(number) >= 1 else f"{number:.2g}" if abs(number) >= 1e-3 else f"{number:.3f}"


def too_far(ratio: float) -> str:
    if ratio >= 2:
        return f"{figure(ratio)} times too large"
    return f"{abs(ratio - 1):.0%} too {'large' if ratio > 1 else 'small'}"
