"""The one fit of a model that its checks and interpretation rest on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.contract import Fit
from glmmbench.contract.fit import CONVERGED
from glmmbench.engine.auto import fit_auto, on_one_objective
from glmmbench.engine.laplace.fit import fit_laplace
from glmmbench.errors import InputError
from glmmbench.inference.intervals import profile_intervals
from glmmbench.model.cases.case import Case
from glmmbench.model.distribution import Distribution, pearson_dispersion, pearson_residuals, residual_df
from glmmbench.model.model import Model
from glmmbench.model.structures._dependent import Dependent

_SWEEPS = 20
"""Expectation propagation solves for all effects about so many times where quadrature does once."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A converged fit by `auto`, with nothing optional left."""

    fit: Fit
    model: Model
    values: Floats
    se: Floats
    """NaN for a parameter at a boundary."""
    covariance: Floats
    """0 in place of what is not known."""
    is_rough: bool = False
    """It is by Laplace's approximation whatever its error, and so are the refits that it is compared with."""

    @property
    def modes(self) -> list[Floats]:
        return [effects.modes for effects in self.fit.effects]

    @property
    def cost(self) -> int:
        """A measure of the work in a refit. Budgets count this and not time, so that a page is the same on any day."""
        model, rule = self.model, self.fit.quadrature
        nodes = rule.nodes ** (len(rule.slots or ()) + bool(rule.refined)) if rule else 1
        nodes *= _SWEEPS if rule and model.layout.lacks_separate_groups else 1
        structures = (block.term.structure for block in model.layout.blocks)
        ties = sum(each.pattern.shape[1] for each in structures if isinstance(each, Dependent))
        return int(len(model.parameters) * (model.nobs * max(1, len(model.layout.blocks)) ** 2 * nodes + ties))

    @cached_property
    def finite_values(self) -> Floats:
        """NaN for an estimate that runs off to infinity, whose value is only where the optimiser stopped."""
        values, layout = self.values.copy(), self.model.layout
        for index in self.fit.at_boundary:
            unbounded = self.model.is_coefficient[index] or (index == layout.dispersion and values[index] > 1)
            held = any(prior.distribution == "uniform" and index in prior.parameters for prior in self.model.priors)
            if unbounded and not held:
                values[index] = np.nan
        return values

    @cached_property
    def wald(self) -> Floats:
        """Parameters by (estimate, lower, upper)."""
        return np.column_stack([self.finite_values, [[row["lower"], row["upper"]] for row in self.fit.rows()]])

    @cached_property
    def distribution(self) -> Distribution:
        """At the conditional modes."""
        return Distribution.of(self.model, self.values, self.modes)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        return self.distribution.moments()

    @cached_property
    def pearson(self) -> Floats:
        return pearson_residuals(self.model.y, *self.moments)

    @cached_property
    def dispersion_statistic(self) -> float:
        return pearson_dispersion(self.model, self.values, self.modes)


def is_uncertain(variance: Floats) -> NDArray[np.bool_]:
    """False for rows that are fitted exactly, as those of a separated level are."""
    return variance > 1e-5 * min(1, variance.max())


def estimate_from(fit: Fit) -> Estimate | None:
    """None unless the fit converged."""
    if fit.status not in CONVERGED or fit.estimates is None or fit.se is None or fit.covariance is None:
        return None
    se = fit.se.copy()
    se[list(fit.at_boundary)] = np.nan
    return Estimate(fit, fit.model, fit.estimates, se, np.nan_to_num(fit.covariance, posinf=0, neginf=0))


def estimate_of(model: Model, fits: Mapping[str, Fit]) -> Estimate | None:
    """The run's own fit by `auto` if it is there in full, else a new one."""
    fit = fits.get("auto")
    whole = fit is not None and fit.covariance is not None and len(fit.effects) == len(model.layout.blocks)
    return estimate_from(fit) if fit is not None and whole else refit(model)


def for_ranking(estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
    """The same models with log-likelihoods of one objective, less any that then did not converge."""
    fits = on_one_objective([estimate.fit for estimate in estimates.values()])
    return {name: found for name, found in zip(estimates, map(estimate_from, fits), strict=True) if found}


def refit(model: Model, start: Floats | None = None, is_rough: bool = False) -> Estimate | None:
    found = estimate_from((fit_laplace if is_rough else fit_auto)(model, start=start))
    return found and replace(found, is_rough=is_rough)


def response_name(model: Model) -> str:
    """For `cbind(dead, total - dead)`, what is counted: "dead"."""
    if not model.response.startswith("cbind("):
        return model.response
    return next((name for name in model.variables.response if _holds(model, name, model.y)), "successes")


def offset_column(model: Model, values: Floats) -> str:
    """The column of the offset that holds these values, if any does."""
    return next((name for name in model.variables.offset if _holds(model, name, values)), "")


def _holds(model: Model, name: str, values: Floats) -> bool:
    if name not in model.frame.columns:
        return False
    return np.allclose(values, pd.to_numeric(model.frame[name], errors="coerce").to_numpy(float), atol=0)


def exposure_name(model: Model) -> str:
    """The column whose log is the offset, or "exposure" for any other offset of a rate; empty if there is none."""
    if not model.family.link.takes_effort or not model.cond.offset.any():
        return ""
    return offset_column(model, np.exp(model.cond.offset)) or "exposure"


def gross_overdispersion(fit: Fit) -> float | None:
    """The dispersion statistic, if it is so large that no simulation is needed to be sure."""
    model = fit.model
    if model.family.dispersion or model.family.quasi or model.is_binary or len(fit.effects) != len(model.layout.blocks):
        return None
    estimate, limit = estimate_from(fit), 1.5 + 5 * (2 / max(residual_df(model), 1)) ** 0.5
    return estimate.dispersion_statistic if estimate and estimate.dispersion_statistic > limit else None


def profiled(estimate: Estimate, wanted: list[int], budget: float) -> tuple[list[int], Floats]:
    """The first of `wanted` that the budget allows, and parameters by (estimate, lower, upper), NaN for the rest."""
    chosen = sorted(wanted[: int(budget // estimate.cost)])
    found = np.full((len(estimate.values), 3), np.nan)
    if chosen:
        ends = profile_intervals(estimate.fit, chosen, patient=False)
        found[chosen] = np.column_stack([estimate.finite_values[chosen], ends])
    return chosen, found


def with_rows_put_back(case: Case, model: Model, rows: set[int]) -> Estimate | None:
    """None where the rows can't be fitted, which may be why they were left out."""
    kept = case.whole_table.index.isin([*model.rows, *rows])
    try:
        left_out = case.whole_table.index[~kept]
        whole = model.rebuilt(case.whole_table, drop_rows=left_out, keep_rows=case.file.read.keep_rows, complete=())
    except InputError:
        return None
    return refit(whole) if whole.parameters == model.parameters else None
