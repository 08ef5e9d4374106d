"""Shares, ratios of times and performance profiles, from the league's results."""

from collections import Counter
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any, NamedTuple

from glmmbench.studies.league.results import Entrant, Key, League, Result

OUR_LAPLACE, OUR_EXACT = "laplace", "auto"
# Where a peer is exact, so is Laplace, or else that peer does more and counts only if it is faster still.
_LAPLACE_AIMS = ("laplace", "exact")


@dataclass(frozen=True)
class Standing:
    """One method over the models of one kind, or over all."""

    entrant: Entrant
    models: int
    results: Counter[Result]
    warm: dict[Key, float]
    """Its time over the fastest right one's, on each model where it is right and ranked."""
    cold: dict[Key, float]

    @property
    def able(self) -> int:
        return self.models - self.results["cannot_fit"]

    @property
    def tried(self) -> int:
        return self.results.total() - self.results["cannot_fit"]

    def share(self, result: Result) -> float | None:
        """Of the models that it tried. None for a method that fits a neighbouring model, which is never judged."""
        return self.results[result] / self.tried if self.tried and self.entrant.info.aim != "neighbour" else None

    def ratio(self, cold: bool = False) -> float | None:
        ratios = self.cold if cold else self.warm
        return geometric_mean(ratios.values()) if ratios else None

    def profile(self, models: int, cold: bool = False) -> list[tuple[float, float]]:
        """Each of its ratios in order, with the share of `models` that it has right within that ratio."""
        ratios = sorted((self.cold if cold else self.warm).values())
        return [(ratio, count / models) for count, ratio in enumerate(ratios, start=1)]


class Duel(NamedTuple):
    """Our Laplace against the fastest peer that is right on one model."""

    model: Key
    peer: str
    ratio: float | None
    """Our time over the peer's. None if ours is not right."""
    ours: str = OUR_LAPLACE
    """`OUR_EXACT` where Laplace's approximation is not right, and the peer is right by going beyond it."""


def standings(league: League, kind: str | None = None) -> list[Standing]:
    """Optimisers, then samplers, each timed against their own sort. The unranked come last among them."""
    keys = [model.key for model in league.of_kind(kind)]
    fastest = {
        (key, samples, cold): min(
            filter(None, (each.seconds(key, cold) for each in league.entrants if each.samples == samples)), default=1.0
        )
        for key in keys
        for samples in (False, True)
        for cold in (False, True)
    }

    def standing(entrant: Entrant) -> Standing:
        warm, cold = (
            {key: own / fastest[key, entrant.samples, cold] for key in keys if (own := entrant.seconds(key, cold))}
            for cold in (False, True)
        )
        results = Counter(entrant.outcomes[key].result for key in keys if key in entrant.outcomes)
        return Standing(entrant, len(keys), results, warm, cold)

    return sorted(map(standing, league.entrants), key=_place)


def _place(standing: Standing) -> tuple[bool, bool, float, float]:
    """By the share of all the models that it can be expected to get right, and then by time."""
    entrant, right = standing.entrant, standing.able * (standing.share("right") or 0)
    return entrant.samples, bool(entrant.info.defaults_of), -right, standing.ratio() or float("inf")


def duels(league: League, cold: bool = False) -> list[Duel]:
    """On each model that both our Laplace and a right peer's were timed on, or that ours missed."""
    run_here = {each.info.name: each for each in league.entrants if not each.is_published}
    peers = [each for each in league.entrants if not each.info.native and each.info.aim in _LAPLACE_AIMS]
    found = []
    for key in (model.key for model in league.models):
        right, ours = [peer for peer in peers if peer.seconds(key, cold)], run_here.get(OUR_LAPLACE)
        if not (right and ours and key in ours.outcomes):
            continue
        if not ours.seconds(key) and _needs_quadrature(key, peers):
            ours = run_here.get(OUR_EXACT, ours)
        theirs, peer = min((peer.seconds(key, cold) or 0, peer.info.name) for peer in right)
        if (own := ours.seconds(key, cold)) or not ours.seconds(key):
            found.append(Duel(key, peer, own / theirs if own else None, ours.info.name))
    return found


def _needs_quadrature(key: Key, peers: list[Entrant]) -> bool:
    return all(peer.info.aim == "exact" for peer in peers if peer.seconds(key))


def standings_table(league: League) -> tuple[list[str], list[list[Any]]]:
    """One row for each method and each kind of model, "all" first."""
    shares: tuple[Result, ...] = ("right", "wrong_silent", "wrong_warned", "out_of_time", "not_judged")
    whose = ["kind", "method", "ours", "sampler", "ranked", "published"]
    rows = []
    for kind in (None, *league.kinds):
        for each in standings(league, kind):
            entrant, info = each.entrant, each.entrant.info
            who = kind or "all", info.name, info.native, entrant.samples, not info.defaults_of, entrant.is_published
            figures = each.able / each.models, each.tried, *map(each.share, shares), each.ratio(), each.ratio(cold=True)
            rows.append([*who, each.models, *figures])
    return [*whose, "models", "can_fit", "tried", *shares, "warm_ratio", "cold_ratio"], rows
