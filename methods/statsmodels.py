"""statsmodels: GLMs, zero-inflated and hurdle counts, and linear mixed models."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from glmmbench.contract import Fit, Method, Settings
from glmmbench.methods._shared.scope import load_libraries, not_installed, out_of_scope

if TYPE_CHECKING:
    from glmmbench.model.model import Model

WITH_ZERO_PART = ("poisson", "nbinom1", "nbinom2", "truncated_poisson", "truncated_nbinom2")
FAMILIES = (*WITH_ZERO_PART, "geometric", "quasipoisson", "binomial", "gaussian")


class Statsmodels(Method):
    aim = "exact"
    packages = ("statsmodels",)

    def unavailable(self) -> str | None:
        return not_installed("statsmodels")

    def supports(self, model: Model) -> str | None:
        if model.layout.blocks and model.family.name != "gaussian":
            return (
                "statsmodels maximises a mixed model's likelihood only for a Gaussian response: its BayesMixedGLM "
                "takes no offset, has priors of its own and finds a joint mode."
            )
        terms = model.cond.random
        if len({term.group for term in terms}) > 1 and any(term.pairs for term in terms):
            return "statsmodels' MixedLM has correlated effects only with a single grouping factor."
        if model.zi is not None and model.zi.offset.any() and not model.family.truncated:
            return "statsmodels takes no offset in the zero part."
        return out_of_scope(model, "statsmodels", FAMILIES, random=True, zero_part=WITH_ZERO_PART)

    def prepare(self, model: Model) -> None:
        load_libraries("statsmodels.discrete.count_model")
        import_module("glmmbench.methods._shared.statsmodels_fits")

    def fit(self, model: Model, settings: Settings) -> Fit:
        from glmmbench.methods._shared.optimum import library_call
        from glmmbench.methods._shared.statsmodels_fits import solve

        with library_call() as call:
            answer = solve(model)
        return answer.to_fit(model, call)
