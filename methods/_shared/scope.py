"""Reasons for an outside method to be unavailable or to decline. Light enough to import for `glmmbench list`."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from glmmbench.contract import UnavailableError

if TYPE_CHECKING:
    from glmmbench.model.model import Model

WITH_LIKELIHOOD = (
    "poisson", "nbinom1", "nbinom2", "geometric", "binomial", "betabinomial", "gaussian",
    "truncated_poisson", "truncated_nbinom2",
)  # fmt: skip


@cache
def not_installed(*modules: str) -> str | None:
    missing = " ".join(module for module in modules if find_spec(module) is None)
    return f"Not installed. Run: pip install {missing}" if missing else None


def load_libraries(*modules: str) -> None:
    """Import them. A library that is installed and cannot be loaded is this machine's fault, not its method's."""
    for module in modules:
        try:
            import_module(module)
        except Exception as error:  # ImportError, OSError from ctypes, or whatever a clash of versions raises
            cause = " ".join(str(error).split())
            advice = "On macOS, run: brew install libomp" if "libomp" in cause else "Reinstall it."
            library = module.partition(".")[0]
            message = f"{library} is installed, but cannot be loaded. {advice} ({type(error).__name__}: {cause})"
            raise UnavailableError(message) from error


def out_of_scope(
    model: Model,
    library: str,
    families: Collection[str],
    *,
    random: bool = False,
    zero_part: Collection[str] = (),
    priors: bool = False,
) -> str | None:
    """The first thing in `model` that `library` lacks. `zero_part` lists the families that it can give one."""
    family = model.family.name
    if family not in families:
        if model.family.quasi:
            return f"{library} needs a likelihood, and {family} has none."
        return f"{library} has no {family} family."
    if model.layout.blocks and not random:
        return f"{library} does not fit random effects."
    if model.zi is not None and family not in zero_part:
        return f"{library} has no zero inflation{f' for the {family} family' if zero_part else ''}."
    if model.priors and not priors:
        return f"{library} takes no priors."
    return None
