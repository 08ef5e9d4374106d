"""The numbers and names in a verdict's sentence."""

from typing import TYPE_CHECKING

from glmmbench.wording import number, part_of

if TYPE_CHECKING:
    from glmmbench.model.model import Model


def term_name(model: "Model", index: int) -> str:
    return parameter_phrase(*model.parameters[index]) if index < len(model.parameters) else ""


def parameter_phrase(component: str, term: str) -> str:
    return f"the {part}'s {term}" if (part := part_of((component, term))) else term


def figure(value: float) -> str:
    return number(value, 3 if abs(value) >= 1 else 2)


def too_far(ratio: float) -> str:
    if ratio >= 2:
        return f"{figure(ratio)} times too large"
    return f"{abs(ratio - 1):.0%} too {'large' if ratio > 1 else 'small'}"
