"""One model's fits by samplers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Fit
from glmmbench.engine.sampling.rates import rate_names
from glmmbench.inference.terms.nesting import equivalent


@dataclass(frozen=True)
class Samples:
    """Each mapping goes by method, best first: an exact posterior, `mcmc`, and then by effective sample size."""

    all: dict[str, Fit]
    converged: dict[str, Fit]
    """Those that converged to this model's own posterior."""

    @classmethod
    def of(cls, fits: Mapping[str, Fit], neighbours: Collection[str] = ()) -> "Samples":
        drawn = [(method, fit) for method, fit in fits.items() if fit.draws is not None and fit.posterior]
        drawn.sort(key=lambda item: (not is_exact(item[1]), item[0] != "mcmc", -_least_ess(item[1])))
        return cls(dict(drawn), {name: fit for name, fit in drawn if fit.status == "ok" and name not in neighbours})

    @property
    def best(self) -> tuple[str, Fit] | None:
        return next(iter(self.converged.items()), None)


def is_exact(fit: Fit) -> bool:
    """Its draws are independent ones from a closed form, and are no chain."""
    return fit.exact_draws


def _least_ess(fit: Fit) -> float:
    return float(np.nan_to_num(fit.diagnostics.min_ess)) if fit.diagnostics else 0.0


def parameter_draws(fit: Fit) -> Floats:
    """(chain, draw, parameter)"""
    assert fit.draws is not None
    return fit.draws.parameters


def posterior_column(fit: Fit, name: str) -> Floats:
    """One column of the posterior summary, for the model's own parameters."""
    return np.array([row.get(name) for row in fit.posterior[: len(fit.model.parameters)]], dtype=float)


def posterior_intervals(fit: Fit) -> Floats:
    """Parameters by (median, lower, upper). Unlike a mean, a median keeps its meaning on another scale."""
    return np.column_stack([posterior_column(fit, name) for name in ("median", "lower", "upper")])


class Cure(NamedTuple):
    method: str
    failing: str
    working: str


def cures(samples: dict[str, Samples]) -> list[Cure]:
    return [
        Cure(method, failing, working)
        for failing, drawn in samples.items()
        for method, fit in drawn.all.items()
        for working, other in samples.items()
        if fit.status != "ok" and method in other.converged and equivalent(fit.model, other.converged[method].model)
    ]


def row_rates(fit: Fit) -> list[str]:
    """The names of each row's rate among a fit's derived quantities."""
    return rate_names(fit.model.nobs)
