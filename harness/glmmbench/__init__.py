"""One count model, every fitting method: do they agree, who is right, and what does each cost?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glmmbench.api import analyse, compare, fit, league, power, simulate
    from glmmbench.compared import Run
    from glmmbench.contract import Fit, Method
    from glmmbench.data.table import read_table
    from glmmbench.errors import InputError
    from glmmbench.fitted import anova, load
    from glmmbench.model.model import Model

__all__ = [
    "Fit",
    "InputError",
    "Method",
    "Model",
    "Run",
    "analyse",
    "anova",
    "compare",
    "fit",
    "league",
    "load",
    "power",
    "read_table",
    "simulate",
]

# Loaded on first use, so that `glmmbench --help` imports neither pandas nor numba.
_HOMES = {
    "Fit": "contract",
    "InputError": "errors",
    "Method": "contract",
    "Model": "model.model",
    "Run": "compared",
    "analyse": "api",
    "anova": "fitted",
    "compare": "api",
    "fit": "api",
    "league": "api",
    "load": "fitted",
    "power": "api",
    "read_table": "data.table",
    "simulate": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'glmmbench' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"glmmbench.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
