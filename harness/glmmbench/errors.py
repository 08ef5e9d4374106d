"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause; the command line prints it and exits with status 2."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest match."""
    by_folded = {str(candidate).casefold(): str(candidate) for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return InputError(f"Unknown {kind} '{name}'. Did you mean '{by_folded[nearest[0]]}'?")
    choices = list(by_folded.values())
    return InputError(f"Unknown {kind} '{name}'. Choose from: {', '.join(choices[:30])}{', ...' * (len(choices) > 30)}")
