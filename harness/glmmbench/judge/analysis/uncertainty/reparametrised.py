"""A sampler that fails on one way of writing a model and works on another."""

from typing import Any, NamedTuple

import numpy as np

from glmmbench.judge.analysis.choice.nesting import equivalent
from glmmbench.judge.analysis.layers import table
from glmmbench.judge.analysis.prose import number
from glmmbench.judge.analysis.samples import Samples, parameter_draws
from glmmbench.judge.exhibit import Exhibit
from glmmbench.wording import listed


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


def reparametrised(found: list[Cure], samples: dict[str, Samples]) -> Exhibit | None:
    if not found:
        return None
    rows: list[list[Any]] = []
    for method, name in dict.fromkeys((cure.method, name) for cure in found for name in cure[1:]):
        fit = samples[name].all[method]
        assert fit.diagnostics is not None
        draws, ess = parameter_draws(fit), fit.diagnostics.min_ess or np.nan
        pooled = draws.reshape(-1, draws.shape[2])
        correlations = np.triu(np.nan_to_num(np.atleast_2d(np.corrcoef(pooled, rowvar=False))), 1)
        strongest = f"{correlations.flat[np.argmax(np.abs(correlations))]:.5f}".replace("-", "−")
        rows.append(
            [method, name, fit.status, strongest, fit.diagnostics.max_rhat, round(ess, 1), draws[..., 0].size / ess]
        )
    first = found[0]
    methods = [cure.method for cure in found if cure[1:] == first[1:]]
    return Exhibit(
        key="reparametrised",
        section="choice",
        title="One model written two ways",
        leading=True,
        reading=f"The models {first.failing} and {first.working} are the same, with other columns. The chains of "
        f"{listed(methods)} fail on the first and converge on the "
        f"second, where {first.method} needs {number(rows[1][-1])} draws for each effective one, "
        f"against {number(rows[0][-1])}.",
        table=table(
            [
                "Sampler",
                "Model",
                "Status",
                "Strongest correlation",
                "Largest R-hat",
                "Least ESS",
                "Draws per effective draw",
            ],
            rows,
        ),
        paragraph="A sampler that moves one parameter at a time can only creep along a ridge between two correlated "
        "coefficients. Centring the columns removes the ridge between each of them and the intercept.",
    )
