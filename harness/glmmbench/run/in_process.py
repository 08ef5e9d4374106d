"""One fit in the calling process, without a worker. Light to import, and adds next to nothing to a fit's time."""

from functools import lru_cache
from typing import TYPE_CHECKING

from glmmbench.console import say
from glmmbench.contract import Fit, Method, Settings
from glmmbench.run.answers import checked, declined, diagnosed, failed_to_load
from glmmbench.run.discovery import MethodSpec, is_builtin, load_method
from glmmbench.run.machine import rare_collections

if TYPE_CHECKING:
    from glmmbench.model.model import Model

_COMPILING = "Compiling for this kind of model. This is done once, and may take half a minute."
_fitted_kinds: set[object] = set()


def fit_here(model: "Model", spec: MethodSpec, settings: Settings) -> Fit:
    """The method's answer, diagnosed if it is a sampler's, or its reason to decline."""
    native = _native(spec) if isinstance(spec, str) else None
    method = native or load_method(spec)
    if refusal := declined(method, model):
        return refusal
    if native:  # ours compile as they go, and keep to the contract
        return diagnosed(_fit_natively(method, model, settings))
    return failed_to_load(method, model) or diagnosed(checked(method.fit(model, settings), model))


def _fit_natively(method: Method, model: "Model", settings: Settings) -> Fit:
    """Says so if it has to compile. Listening for that has a cost, which only the first fit of its kind pays."""
    structure = tuple(len(block.term.columns) for block in model.layout.blocks)
    kind = method.__class__, model.family.name, model.zi is None, structure, not model.priors
    if kind in _fitted_kinds:
        return method.fit(model, settings)
    from glmmbench.compiled.jit import on_compile

    _fitted_kinds.add(kind)
    with rare_collections(), on_compile(lambda: say(_COMPILING)):
        return method.fit(model, settings)


@lru_cache(maxsize=64)
def _native(spec: str) -> Method | None:
    """Our own methods keep nothing between fits, so one instance serves them all."""
    return method if is_builtin(spec) and (method := load_method(spec)).native else None
