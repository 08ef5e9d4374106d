"""What goes into a judgement and what comes out. Light to import: reading a stored run needs no more than this."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from glmmbench.contract.fit import Z_95, plain_json

if TYPE_CHECKING:
    from glmmbench.contract import Aim, Fit

VerdictName: TypeAlias = Literal["agrees", "approximates", "differs", "out_of_time", "other_model", "unchecked"]
Size: TypeAlias = Literal["no_matter", "noticeable", "changes_conclusion"]

SIZE_WORDS: dict[Size, str] = {
    "no_matter": "too small to matter",
    "noticeable": "noticeable",
    "changes_conclusion": "enough to change a conclusion",
}
NOTICEABLE, CHANGES_CONCLUSION = 0.1, 1.0
"""The distances at which these sizes begin, in standard errors. A 95% interval that far off covers 94.9% and 83%."""

FALSE_ALARM_RATE = 0.001
"""The chance that a correct sampler is called wrong, over all of its comparisons."""

LIMITS = (
    "Each fit is compared with the exact answer, in standard errors. A distance "
    f"under {NOTICEABLE:g} is too small to matter, one under {CHANGES_CONCLUSION:g} is noticeable, and a larger one "
    "can change a conclusion. A standard error that is off counts by how far it moves the 95% interval. A method is "
    "right if its distance does not matter, or is only noticeable and comes from an approximation that it declares. "
    "Samplers are compared with each other, allowing for sampling noise."
)


def size_of(distance: float) -> Size:
    return (
        "no_matter"
        if distance < NOTICEABLE
        else "noticeable"
        if distance < CHANGES_CONCLUSION
        else "changes_conclusion"
    )


def se_distance(ratio: float | None) -> float:
    """How far a standard error that is `ratio` times the right one moves a 95% limit, in the smaller of the two."""
    if ratio is None:
        return 0.0
    return Z_95 * (max(ratio, 1 / ratio) - 1) if ratio > 0 else math.inf


class Entry(NamedTuple):
    """One method's fit of the model. A sampler's fit has been through `judge.chains.diagnose`."""

    method: str
    aim: Aim
    fit: Fit
    implementation: str = ""
    competes: bool = True
    """It has a vote, which a peer at its defaults has not."""

    @property
    def voter(self) -> str:
        return self.implementation or self.method


@dataclass(frozen=True)
class Verdict:
    """The ruling on one entry. A figure that does not apply to it is None."""

    method: str
    verdict: VerdictName
    reason: str
    """In plain words."""
    ranked: bool = False
    """It may be ranked for speed: it is right, has standard errors, and did not doubt itself."""
    distance: float | None = None
    """From the exact answer, in standard errors: the largest over the estimates and their standard errors. For a
    sampler, a difference that Monte Carlo error explains counts as 0, and shows only in `error`."""
    size: Size | None = None
    claimed_loglik: float | None = None
    referee_loglik: float | None = None
    """The referee's log-likelihood at the method's estimates, without priors."""
    scored_by: str = ""
    """How: "closed form", "quadrature (21 nodes)", "Laplace", or quadrature over one factor and Laplace."""
    gap: float | None = None
    """How far below the best value of the referee's objective, priors included."""
    own_gap: float | None = None
    """How far below the best value of the objective that the method aims at."""
    error: float | None = None
    """The largest distance of an estimate from the referee's optimum, in standard errors. For a sampler: of a
    posterior mean from the other samplers', in posterior SDs."""
    own_error: float | None = None
    """The same, from the optimum of the objective that the method aims at."""
    worst_term: str = ""
    """The parameter that sets `error`."""
    se_ratio: float | None = None
    """The method's standard error over the right one, for the parameter where that is furthest from 1."""
    referee_se_ratio: float | None = None
    """The same, against the referee's objective where the method aims at another."""
    unscored: Sequence[int] = ()
    """The parameters that run off to infinity or lie at a limit, where one fit's number says nothing of another's."""

    def shares_of_limits(self) -> list[float]:
        """Each of an optimiser's distances over the one at which it becomes noticeable."""
        ratios = map(se_distance, (self.se_ratio, self.referee_se_ratio))
        return [(distance or 0) / NOTICEABLE for distance in (self.distance, self.error, self.own_error, *ratios)]

    def as_dict(self) -> dict[str, Any]:
        """A line of verdicts.jsonl, without its case and model."""
        return dict(plain_json(asdict(self)))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Verdict:
        """A line that was stored without a distance gets one from its other figures."""
        found = cls(**{field.name: stored[field.name] for field in fields(cls) if field.name in stored})
        if "distance" in stored or found.error is None or found.verdict not in ("agrees", "approximates", "differs"):
            return found
        is_chance = found.verdict == "agrees" and found.gap is None  # a sampler, within Monte Carlo error
        distance = 0.0 if is_chance else max(found.error, se_distance(found.referee_se_ratio or found.se_ratio))
        size = "no_matter" if found.verdict == "agrees" else size_of(distance)
        return replace(found, distance=distance, size=size, ranked=found.ranked and size != "changes_conclusion")
