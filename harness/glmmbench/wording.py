"""Lists and names as they are written in a sentence. Imports nothing, so that any part may use it."""

from collections.abc import Sequence


def listed(items: Sequence[str], most: int = 5) -> str:
    """'a, b and c', with a count in place of those past `most`."""
    shown = list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def parameter_name(parameter: tuple[str, str]) -> str:
    """From (component, term)."""
    component, term = parameter
    return f"zero part: {term}" if component.startswith("zi") else term
