"""A row's log density given its group's effects, with any observation-level effect integrated out.

The density depends on the parameters through up to four channels: the count predictor, the zero part's predictor, the
log dispersion and the SD of the observation-level effect.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from glmmbench.arrays import Floats
from glmmbench.engine.rows import derivatives as lines
from glmmbench.judge.referee.nodes import LADDER, find_peaks, log_sum, rule
from glmmbench.model.distribution import Distribution
from glmmbench.model.families import Family

COUNT, ZERO, DISPERSION, OBSERVATION = range(4)

_LINES = {
    (): lines.L,
    (COUNT,): lines.E,
    (ZERO,): lines.Z,
    (DISPERSION,): lines.D,
    (COUNT, COUNT): lines.EE,
    (COUNT, ZERO): lines.EZ,
    (COUNT, DISPERSION): lines.ED,
    (ZERO, ZERO): lines.ZZ,
    (ZERO, DISPERSION): lines.ZD,
    (DISPERSION, DISPERSION): lines.DD,
}

Terms = dict[tuple[int, ...], Floats]
"""The log density under (), and each derivative under its channels in rising order. Without the family's constant."""


class Observations(NamedTuple):
    """Arrays that broadcast together."""

    y: Floats
    trials: Floats
    eta: Floats
    zeta: Floats | None


@dataclass(frozen=True)
class RowDensity:
    family: Family
    dispersion: float
    observation_sd: float | None = None
    nodes: int = 12
    """For the observation-level effect."""

    def terms(self, rows: Observations, channels: tuple[int, ...] = ()) -> Terms:
        """The log density, with its first and second derivatives in `channels`."""
        if self.observation_sd is None:
            return self._plain(rows, channels)
        count_part = self._integrated(rows, self.observation_sd, tuple(c for c in channels if c != ZERO))
        return count_part if rows.zeta is None else _inflate(count_part, rows.y, rows.zeta, self.family, channels)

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
        predictors = {
            "cond": rows.eta,
            "zi": rows.zeta,
            "disp": np.log(self.dispersion) if self.family.dispersion else None,
        }
        given = Distribution(
            self.family, rows.trials, {name: value for name, value in predictors.items() if value is not None}
        )
        stacked = lines.derivatives(given, rows.y, [_LINES[key] for key in keys])
        return dict(zip(keys, stacked, strict=True))

    def _integrated(self, rows: Observations, sd: float, channels: tuple[int, ...]) -> Terms:
        """The count part alone, integrated over eta + sd z.

        With structural zeros the integrand can have two modes. They do not depend on z, so `_inflate` adds them after.
        """
        shape = np.shape(rows.eta)
        y, trials, eta = (np.broadcast_to(array, shape).ravel() for array in rows[:3])

        def probe(z: Floats) -> tuple[Floats, Floats, Floats]:
            at = self._plain(Observations(y, trials, eta + sd * z[:, 0], None), (COUNT,))
            return at[()], sd * at[(COUNT,)][:, None], sd**2 * at[COUNT, COUNT][:, None, None]

        peaks = find_peaks(probe, np.zeros((len(y), 1)), longest_step(self.family, abs(sd)))
        placed, log_weights = peaks.place(*rule(self.nodes, 1))
        z = placed[:, :, 0]
        at = self._plain(Observations(y, trials, eta + sd * z, None), tuple(c for c in channels if c != OBSERVATION))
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


def longest_step(family: Family, loading: float) -> float:
    """The step in z that moves a predictor by 2, past which Newton's method on an exponential overshoots."""
    return np.inf if family.is_linear else 2 / max(loading, 1e-9)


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
