"""The one fit of a model that its checks and interpretation rest on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.contract import Fit
from glmmbench.contract.fit import CONVERGED
from glmmbench.engine.auto import fit_auto, on_one_objective
from glmmbench.engine.predictors import linear_predictors, response_moments
from glmmbench.formula.syntax import quoted
from glmmbench.judge.analysis.prose import number
from glmmbench.model.model import Model
from glmmbench.wording import parameter_name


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

    @property
    def modes(self) -> list[Floats]:
        return [effects.modes for effects in self.fit.effects]

    @property
    def residual_df(self) -> int:
        """Rows less parameters. As in R, a dispersion is not counted."""
        return self.model.nobs - len(self.values) + (self.model.layout.dispersion is not None)

    @property
    def cost(self) -> int:
        """A measure of the work in a refit. Budgets count this and not time, so that a page is the same on any day."""
        model, rule = self.model, self.fit.quadrature
        nodes = rule.nodes ** (len(rule.slots or ()) + bool(rule.refined)) if rule else 1
        return int(model.nobs * len(model.parameters) * max(1, len(model.layout.blocks)) ** 2 * nodes)

    @cached_property
    def finite_values(self) -> Floats:
        """NaN for an estimate that runs off to infinity, whose value is only where the optimiser stopped."""
        values, layout = self.values.copy(), self.model.layout
        for index in self.fit.at_boundary:
            unbounded = index < layout.zi.stop or (index == layout.dispersion and values[index] > 1)
            held = any(prior.distribution == "uniform" and index in prior.parameters for prior in self.model.priors)
            if unbounded and not held:
                values[index] = np.nan
        return values

    @cached_property
    def wald(self) -> Floats:
        """Parameters by (estimate, lower, upper)."""
        return np.column_stack([self.finite_values, [[row["lower"], row["upper"]] for row in self.fit.rows()]])

    @cached_property
    def predictors(self) -> tuple[Floats, Floats | None]:
        """(eta, zeta) at the conditional modes."""
        return linear_predictors(self.model, self.values, self.modes)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        return response_moments(self.model, self.values, *self.predictors)

    @cached_property
    def pearson(self) -> Floats:
        return pearson_residuals(self.model.y, *self.moments)

    @property
    def dispersion_statistic(self) -> float:
        return float(self.pearson @ self.pearson / self.residual_df) if self.residual_df > 0 else np.nan


def pearson_residuals(y: Floats, mean: Floats, variance: Floats) -> Floats:
    return (y - mean) / np.sqrt(np.maximum(variance, 1e-300))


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


def refit(model: Model, start: Floats | None = None) -> Estimate | None:
    return estimate_from(fit_auto(model, start=start))


def overdispersion_warning(fit: Fit) -> str:
    """For a fit that is printed without its checks. It speaks only where no simulation is needed to be sure."""
    model = fit.model
    if model.family.dispersion or model.family.quasi or model.is_binary or len(fit.effects) != len(model.layout.blocks):
        return ""
    estimate = estimate_from(fit)
    if estimate is None or not estimate.dispersion_statistic > 1.5 + 5 * (2 / max(estimate.residual_df, 1)) ** 0.5:
        return ""
    stated = f"The dispersion statistic is {number(estimate.dispersion_statistic)}"
    if model.family.link == "log" and model.cond.offset.min() > 0 and (bare := offset_column(model, model.cond.offset)):
        return f"If {bare} is not a log already, the estimates are wrong: use offset(log({quoted(bare)})). {stated}."
    return f"{stated}, so these standard errors are too small."


def integration_in_words(fit: Fit) -> str:
    """Empty where the likelihood needs no approximation."""
    words = {"laplace": "the Laplace approximation", "quadrature": "adaptive Gauss-Hermite quadrature"}
    return words.get(fit.objective or "", "")


def parameter_labels(model: Model) -> list[str]:
    return [*map(parameter_name, model.parameters)]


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
    if model.family.link != "log" or not model.cond.offset.any():
        return ""
    return offset_column(model, np.exp(model.cond.offset)) or "exposure"


def priors_in_words(model: Model) -> list[str]:
    """One line for each prior, or one for all of a class that share it, if they are many."""
    groups: dict[tuple[str, str], list[str]] = {}
    for prior, line in zip(model.priors, model.describe_priors(), strict=True):
        groups.setdefault((prior.applies_to, str(prior)), []).append(line)
    return [
        line
        for (kind, law), lines in groups.items()
        for line in (lines if len(lines) < 3 else [f"{len(lines)} parameters of the class {kind} ~ {law}"])
    ]
