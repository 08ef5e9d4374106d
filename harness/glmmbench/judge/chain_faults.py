"""Whether chains have converged and, if not, the likely cause."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glmmbench.contract import Draws
from glmmbench.formula.columns import INTERCEPT
from glmmbench.judge.verdicts.wording import parameter_phrase
from glmmbench.model.model import Model

LARGEST_RHAT = 1.01
SMALLEST_ESS = 400
LARGEST_DIVERGENT_SHARE = 0.02
RIDGE_CORRELATION = 0.9


def convergence_notes(model: Model, draws: Draws, rows: Sequence[Mapping[str, Any]]) -> tuple[bool, list[str]]:
    """Whether the chains pass, and what a reader should know. `rows` follow `model.parameters`."""
    ess = np.nan_to_num([np.minimum(row["ess"], row["ess_tail"]) for row in rows])
    rhat = np.array([row["rhat"] for row in rows])
    failing = np.flatnonzero(~((ess >= SMALLEST_ESS) & (rhat <= LARGEST_RHAT)))
    notes = []
    if failing.size:
        failing = failing[np.argsort(ess[failing], kind="stable")]
        worst, name = rows[failing[0]], parameter_phrase(*model.parameters[failing[0]])
        others = f" {failing.size - 1} more of the {len(rows)} parameters fail too." if failing.size > 1 else ""
        notes.append(
            f"The chains have not converged: {name} has R-hat {worst['rhat']:.3f}, "
            f"bulk ESS {worst['ess']:.0f} and tail ESS {worst['ess_tail']:.0f} (the limits are {LARGEST_RHAT} and "
            f"{SMALLEST_ESS}).{others} Likely cause: {_likely_cause(model, draws, rows, failing.tolist())}"
        )
    total = draws.parameters[..., 0].size
    if draws.divergences:
        notes.append(
            f"{draws.divergences} of {total} transitions diverged: the posterior has a region too narrow for the "
            "sampler's steps, which the draws may under-represent. More informative priors usually remove it."
        )
    return not failing.size and draws.divergences <= LARGEST_DIVERGENT_SHARE * total, notes


def _likely_cause(model: Model, draws: Draws, rows: Sequence[Mapping[str, Any]], failing: list[int]) -> str:
    """`failing` is sorted with the worst parameter first."""
    worst = failing[0]
    parameter, row, series = model.parameters[worst], rows[worst], draws.parameters[..., worst]
    name = parameter_phrase(*parameter)
    if np.ptp(series, axis=1).min() == 0:
        return "a chain never moved, so the sampler rejects every proposal from its starting point."
    if min(row["ess"], row["ess_tail"]) > series.size / 5:
        return "too few draws. The chains mix well, so run them for longer."
    if ridge := _ridge(model, draws, failing):
        return ridge
    if parameter.role == "sd" and row["lower"] < 0.2 * row["median"]:
        return (
            f"{name} comes close to 0, where its effects are squeezed into a funnel. A prior that keeps "
            "it off 0, such as gamma(1, 2.5), or a sampler that rescales the effects, helps."
        )
    within = np.sqrt(series.var(axis=1).mean())
    if series.mean(axis=1).std() > 2 * within:
        return "the chains sit in different places: the posterior has several modes, or the warm-up was too short."
    if parameter.role == "coefficient":
        if row["se"] > 3 and abs(row["estimate"] - row["median"]) > 0.1 * row["se"]:
            return f"the data bound {name} on one side only (separation). A tighter prior mends it."
        if (predictor := model.predictors[parameter.predictor]).random:
            groups = ", ".join(dict.fromkeys(term.group for term in predictor.random))
            return f"{name} trades off against the random effects of {groups}, so it moves in small steps."
    return "the chains move in small steps for this posterior, and need many more draws."


def _ridge(model: Model, draws: Draws, failing: list[int]) -> str | None:
    """The strongest correlation between two failing parameters, if it is strong enough to explain the failure."""
    if len(failing) < 2:
        return None
    failing = sorted(failing)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = np.atleast_2d(np.corrcoef(draws.parameters[..., failing].reshape(-1, len(failing)).T))
    strength = np.triu(np.nan_to_num(np.abs(correlation)), 1)
    row, column = np.unravel_index(np.argmax(strength), strength.shape)
    if strength[row, column] < RIDGE_CORRELATION:
        return None
    first, second = model.parameters[failing[row]], model.parameters[failing[column]]
    value = correlation[row, column]
    digits = 2 - int(np.log10(max(1 - abs(value), 1e-9)))  # enough to show that it is short of 1
    both = f"{parameter_phrase(*first)} and {parameter_phrase(*second)}"
    cause = f"{both} have a correlation of {value:.{digits}f}, a narrow ridge"
    if first.term == INTERCEPT and first.component == second.component:
        return f"{cause}, because {second.term} is not centred. Centre every column, or use mcmc."
    return f"{cause}: the data can hardly tell them apart. Drop one, or give them informative priors."
