"""A row's log density given its group's effects, with any observation-level effect integrated out.

The density depends on the parameters through channels: each linear predictor, the log dispersion, the family's shapes
on their free scales, and the SD of the observation-level effect.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from glmmbench.arrays import Floats
from glmmbench.engine.rows import derivatives as lines
from glmmbench.judge.referee.nodes import LADDER, find_peaks, log_sum, rule
from glmmbench.model.distribution import Distribution
from glmmbench.model.families import Family

CHANNEL = {name: channel for channel, name in enumerate(lines.CHANNELS)}
COUNT, ZERO, OBSERVATION = CHANNEL["cond"], CHANNEL["zi"], len(CHANNEL)

Terms = dict[tuple[int, ...], Floats]
"""The log density under (), and each derivative under its channels in rising order. Without the family's constant."""


class Observations(NamedTuple):
    """Arrays that broadcast together."""

    y: Floats
    trials: Floats
    weights: Floats | None
    """Of each row's log density, inside every integral."""
    predictors: dict[int, Any]
    """By channel. One that has no formula is a number."""

    def each(self, change: Callable[[Floats], Any]) -> "Observations":
        """With every array changed alike."""
        parts: list[Any] = [*self[:3], *self.predictors.values()]
        y, trials, weights, *predictors = (change(part) if np.ndim(part) else part for part in parts)
        return Observations(y, trials, weights, dict(zip(self.predictors, predictors, strict=True)))

    def take(self, rows: Any) -> "Observations":
        return self.each(lambda array: array[rows])

    def shifted(self, shift: Floats | float, channel: int = COUNT) -> "Observations":
        return self._replace(predictors=self.predictors | {channel: self.predictors[channel] + shift})


@dataclass(frozen=True)
class RowDensity:
    family: Family
    unit: float
    """The size of a large change in the mean's predictor."""
    observation_sd: float | None = None
    nodes: int = 12
    """For the observation-level effect."""

    def terms(self, rows: Observations, channels: tuple[int, ...] = ()) -> Terms:
        """The log density, with its first and second derivatives in `channels`."""
        if self.observation_sd is None:
            return self._plain(rows, channels)
        count_part = self._integrated(rows, self.observation_sd, tuple(c for c in channels if c != ZERO))
        zeta = rows.predictors.get(ZERO)
        return count_part if zeta is None else _inflate(count_part, rows.y, zeta, self.family, channels)

    def longest_step(self, loading: float) -> float:
        """The step in z that moves a predictor by 2, past which Newton's method on an exponential overshoots."""
        return np.inf if self.family.is_linear else 2 * self.unit / max(loading, 1e-9 * self.unit)

    def settled(self, rows: Observations) -> "RowDensity":
        """With enough nodes that more would not matter on these rows."""
        previous = replace(self, nodes=LADDER[1]).terms(rows)[()]
        for nodes in LADDER[2:]:
            density = replace(self, nodes=nodes)
            current = density.terms(rows)[()]
            if np.abs(current - previous).mean() < 2e-7:
                break
            previous = current
        return density

    def _plain(self, rows: Observations, channels: tuple[int, ...]) -> Terms:
        keys = _keys(channels)
        predictors = {lines.CHANNELS[channel]: value for channel, value in rows.predictors.items()}
        wanted = [(lines.FIRST, lines.SECOND)[len(key) - 1][key] if key else lines.L for key in keys]
        stacked = lines.derivatives(Distribution(self.family, rows.trials, predictors), rows.y, wanted)
        return dict(zip(keys, stacked if rows.weights is None else stacked * rows.weights, strict=True))

    def _integrated(self, rows: Observations, sd: float, channels: tuple[int, ...]) -> Terms:
        """The count part alone, integrated over eta + sd z.

        With structural zeros the integrand can have two modes. They do not depend on z, so `_inflate` adds them after.
        """
        shape = np.broadcast_shapes(*map(np.shape, rows.predictors.values()))
        counted = {channel: value for channel, value in rows.predictors.items() if channel != ZERO}
        rows = rows._replace(predictors=counted).each(lambda array: np.broadcast_to(array, shape).ravel())

        def probe(z: Floats) -> tuple[Floats, Floats, Floats]:
            at = self._plain(rows.shifted(sd * z[:, 0]), (COUNT,))
            return at[()], sd * at[(COUNT,)][:, None], sd**2 * at[COUNT, COUNT][:, None, None]

        peaks = find_peaks(probe, np.zeros((len(rows.y), 1)), self.longest_step(abs(sd)))
        placed, log_weights = peaks.place(*rule(self.nodes, 1))
        z = placed[:, :, 0]
        at = self._plain(rows.shifted(sd * z), tuple(c for c in channels if c != OBSERVATION))
        log_weights += at[()]
        terms: Terms = {(): log_sum(log_weights)}
        weights = np.exp(log_weights - terms[()]) if channels else z

        def at_nodes(key: tuple[int, ...]) -> Floats:
            """A derivative in the SD is the one in eta, times z."""
            plain = at[tuple(sorted(COUNT if channel == OBSERVATION else channel for channel in key))]
            return np.where(weights > 0, plain * z ** key.count(OBSERVATION), 0.0)

        scores = {channel: at_nodes((channel,)) for channel in channels}
        for channel, score in scores.items():
            terms[(channel,)] = np.einsum("kn,kn->n", weights, score)
            score -= terms[(channel,)]
        for a, b in combinations_with_replacement(channels, 2):
            terms[a, b] = np.einsum("kn,kn->n", weights, at_nodes((a, b)) + scores[a] * scores[b])
        return {key: array.reshape(shape) for key, array in terms.items()}


def _keys(channels: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [key for order in range(3) for key in combinations_with_replacement(channels, order)]


def _inflate(count: Terms, y: Floats, zeta: Floats, family: Family, channels: tuple[int, ...]) -> Terms:
    """log(pi [y = 0] + (1 - pi) exp(l)), and its derivatives, from those of l."""
    possible = np.where((y == 0) & family.truncated, -np.inf, count[()])
    log_odds = np.where(y == 0, zeta, -np.inf)
    counted, pi = expit(possible - log_odds), expit(zeta)
    contrast = {
        channel: -1.0 if channel == ZERO else np.where(counted > 0, count[(channel,)], 0) for channel in channels
    }
    terms: Terms = {(): log_expit(-zeta) + np.logaddexp(possible, log_odds)}
    for channel in channels:
        terms[(channel,)] = counted * contrast[channel] + (1 - pi) * (channel == ZERO)
    for a, b in combinations_with_replacement(channels, 2):
        own = -pi * (1 - pi) * (a == b) if ZERO in (a, b) else np.where(counted > 0, counted * count[a, b], 0)
        terms[a, b] = own + counted * (1 - counted) * contrast[a] * contrast[b]
    return terms
