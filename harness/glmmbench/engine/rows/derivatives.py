"""The one row likelihood of every engine: each row's log density and its derivatives, for any family.

A channel is one linear predictor. The derivatives are named after theirs: E for the mean's, Z for the zero part's, D
for the log dispersion, and S and T for a family's shapes.
So `out[EED]` is the third derivative in eta, eta and the log dispersion.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.addresses import call_c
from glmmbench.compiled.jit import kernel, routine
from glmmbench.compiled.vector_math import logistic, positive_part
from glmmbench.compiled.vectors import fill, set_scaled
from glmmbench.engine.rows.shards import arranged
from glmmbench.model.distribution import Distribution
from glmmbench.model.families import Family
from glmmbench.model.links._kernel import compose, link_kernel
from glmmbench.model.model import Model

CHANNELS = ("cond", "zi", "disp", "shape1", "shape2")
COND, ZERO, DISPERSION = range(3)
VARYING = 2
"""Random effects reach the channels before this one."""

NAMES = ["L", "E", "EE", "EEE", "D", "ED", "EED", "DD", "Z", "EZ", "ZZ", "ZD", "EEZ", "EZZ", "ZZZ", "EZD", "ZZD"]
NAMES += ["S", "ES", "EES", "DS", "SS", "T", "ET", "EET", "DT", "ST", "TT", "ZS", "EZS", "ZZS", "ZT", "EZT", "ZZT"]
L, E, EE, EEE, D, ED, EED, DD, Z, EZ, ZZ, ZD, EEZ, EZZ, ZZZ, EZD, ZZD = range(17)
_COUNTED, _STRUCTURAL, _PI, _NOT_PI = EZ, EEZ, ZZ, ZZZ
"""Where the zero part keeps its chances, until the derivatives of those names replace them."""
_DERIVATIVES = len(NAMES)
_BATCH = 2048
_UNWEIGHTED = np.zeros(0)


def _by_channels(*counts: int) -> np.ndarray:
    names = ("".join("EZDST"[channel] for channel in sorted(key)) for key in product(*map(range, counts)))
    return np.reshape([NAMES.index(name) for name in names], counts)


FIRST = _by_channels(len(CHANNELS))
SECOND = _by_channels(len(CHANNELS), len(CHANNELS))
THIRD = _by_channels(len(CHANNELS), VARYING, VARYING)


class RowLikelihood(NamedTuple):
    family: int
    """The address of its loop."""
    link: int
    """That of the loop from the model's link to the family's scale; 0 if they are the same."""
    unit: float
    """The size of a unit of the mean's predictor, under such a link."""
    is_inflated: bool
    channels: int
    """One past the last that is used."""
    size: int
    """How many derivatives `differentiate` needs room for."""
    y: Floats
    trials: Floats
    weights: Floats
    """Of each row's log density. Empty if all are 1."""
    only_slopes: bool = False
    """Nothing beyond the first derivatives is wanted, and the others may be left wrong."""

    @property
    def used(self) -> list[int]:
        return [channel for channel in range(self.channels) if channel != ZERO or self.is_inflated]

    def room(self, shape: tuple[int, ...]) -> Floats:
        """For rows and their derivatives. What a family remembers there must start as zeros."""
        return np.zeros(shape) if self.size > _DERIVATIVES else np.empty(shape)


def row_likelihood(model: Model, positions: np.ndarray | None = None) -> RowLikelihood:
    """With the model's rows at these positions. Its response and its weights are copies."""
    family, y, sizes, weights = model.family, arranged(model.y, positions), model.sizes, model.multipliers
    weights = _UNWEIGHTED if weights is None else arranged(weights, positions)
    if positions is not None and (sizes is not model.trials or family.response.has_trials):
        sizes = arranged(sizes, positions)
    channels = [*model.predictors, *model.layout.constants]
    return _likelihood(family, channels, "disp" in model.predictors, y, np.ascontiguousarray(sizes), weights)


def _likelihood(
    family: Family, channels: Sequence[str], dispersion_varies: bool, y: Floats, trials: Floats, weights: Floats
) -> RowLikelihood:
    count, is_inflated = 1 + max(map(CHANNELS.index, channels)), "zi" in channels
    size, link = len(NAMES) + family.memory if family.shapes else ZZD + 1 if is_inflated else DD + 1, 0
    if family.chosen_link:
        size, link = size + 4, link_kernel(family.link, family.scale).address  # its own four come last
    return RowLikelihood(family.kernel(dispersion_varies), link, 1.0, is_inflated, count, size, y, trials, weights)


@routine
def uses(rows: RowLikelihood, channel: int) -> bool:
    """For a channel below `rows.channels`."""
    return channel != ZERO or rows.is_inflated


@kernel
def differentiate(rows: RowLikelihood, first: int, last: int, predictors: Floats, out: Floats) -> None:
    """Fill `out[:, :last - first]` for these rows, leaving out the family's constant.

    `predictors` is channels by those rows; of a constant one, only the first element is read. Both are C-ordered.
    """
    y, count, eta = rows.y[first:last], last - first, predictors[COND]
    if rows.link:
        eta = out[rows.size - 4]
        set_scaled(eta[:count], predictors[COND], rows.unit)
        call_c(rows.link, (count, eta.ctypes.data, out.shape[1]))
    pointers = y.ctypes.data, rows.trials[first:].ctypes.data, eta.ctypes.data, predictors.ctypes.data
    call_c(rows.family, (count, *pointers, predictors.shape[1], out.ctypes.data, out.shape[1]))
    if rows.link:
        _through_link(count, rows.unit, rows.channels, out[rows.size - 4 :], out)
    if rows.is_inflated:
        _add_zero_part(y, predictors[ZERO], out)
        if not rows.only_slopes:
            _add_zero_derivatives(count, rows.channels, out)
    weights = rows.weights[first:last]
    if rows.only_slopes:
        _multiply(out[L], weights)
        for channel in range(rows.channels):
            if uses(rows, channel):
                _multiply(out[FIRST[channel]], weights)
            if rows.is_inflated and channel != ZERO:
                _multiply(out[FIRST[channel]], out[_COUNTED][:count])
    elif len(weights):
        for derivative in range(min(rows.size, _DERIVATIVES)):
            _multiply(out[derivative], weights)


@routine
def _multiply(line: Floats, factors: Floats) -> None:
    for i in range(len(factors)):
        line[i] *= factors[i]


@routine
def _through_link(count: int, unit: float, channels: int, link: Floats, out: Floats) -> None:
    """From derivatives on the family's scale to those in the predictor. Without a valid mean, all but L are 0."""
    for i in range(count):
        a, b, c = unit * link[1, i], unit * unit * link[2, i], unit * unit * unit * link[3, i]
        for own in range(DISPERSION, channels):
            ed, eed = SECOND[own, COND], THIRD[own, COND, COND]
            out[ed, i], out[eed, i] = out[ed, i] * a, out[eed, i] * a * a + out[ed, i] * b
        _, out[E, i], out[EE, i], out[EEE, i] = compose((0.0, out[E, i], out[EE, i], out[EEE, i]), (0.0, a, b, c))
        if link[0, i] != link[0, i]:
            for derivative in range(len(out) - len(link)):
                out[derivative, i] = 0.0
            out[L, i] = np.nan


@routine
def _add_zero_part(y: Floats, zeta: Floats, out: Floats) -> None:
    """Turn l into log(1 - pi) + l for a positive count, and into log(pi + (1 - pi) exp(l)) for a zero, and give Z.

    The latter is log(1 - pi) + zeta + softplus(l - zeta), whose slope in l is the chance that the zero was counted.
    Separate loops keep each simple enough to vectorise, and spare the logarithms that a constant or a count need not.
    """
    count, changes, past_zeros = len(y), 0, 0
    for i in range(count):
        changes += zeta[i] != zeta[0]
        past_zeros = max(past_zeros, i + 1 if y[i] == 0.0 else 0)
    value, slope, pi, not_pi = out[L], out[Z], out[_PI], out[_NOT_PI]
    counted, structural, softplus = out[_COUNTED], out[_STRUCTURAL], slope
    distinct = count if changes else min(count, 1)
    for i in range(distinct):
        pi[i], not_pi[i], tail = logistic(zeta[i])
        softplus[i] = positive_part(zeta[i]) + tail
    for line in (_PI, _NOT_PI, Z):
        fill(out[line][distinct:count], out[line, 0])
    for i in range(past_zeros):
        base, logit, is_zero = value[i], zeta[i], y[i] == 0.0
        odds = base - logit
        counted[i], structural[i], gap = logistic(odds if is_zero else 1e3)
        value[i] = (logit if is_zero & (odds < 0.0) else base) + gap
    fill(counted[past_zeros:count], 1.0)
    fill(structural[past_zeros:count], 0.0)
    for i in range(count):
        value[i] -= softplus[i]
        slope[i] = structural[i] * not_pi[i] - counted[i] * pi[i]


@routine
def _add_zero_derivatives(count: int, channels: int, out: Floats) -> None:
    """The rest, from the cumulants k1, k2 and k3 of a zero's having been counted."""
    k1, k2, k3, zz, zzz = out[_COUNTED], out[_STRUCTURAL], out[EZZ], out[_PI], out[_NOT_PI]
    for i in range(count):
        counted, structural, pi, not_pi = k1[i], k2[i], zz[i], zzz[i]
        spread = counted * structural
        skew = spread * (structural - counted)
        k2[i], k3[i], zz[i], zzz[i] = spread, skew, spread - pi * not_pi, pi * not_pi * (pi - not_pi) - skew
    for own in range(channels - 1, ZERO, -1):  # from the last, while the earlier ones' slopes are still the family's
        d, ed, eed = out[FIRST[own]], out[SECOND[own, COND]], out[THIRD[own, COND, COND]]
        zd, ezd, zzd = out[SECOND[own, ZERO]], out[THIRD[own, COND, ZERO]], out[THIRD[own, ZERO, ZERO]]
        for other in range(DISPERSION, own + 1):
            second, slope = out[SECOND[own, other]], out[FIRST[other]]
            for i in range(count):
                second[i] = k1[i] * second[i] + k2[i] * d[i] * slope[i]
        for i in range(count):
            zd[i], ezd[i], zzd[i] = -k2[i] * d[i], -k3[i] * out[E, i] * d[i] - k2[i] * ed[i], k3[i] * d[i]
        for i in range(count):
            e = out[E, i]
            eed[i] = k1[i] * eed[i] + e * (k2[i] * ed[i] - ezd[i]) - out[EE, i] * zd[i]
            ed[i], d[i] = k1[i] * ed[i] - e * zd[i], k1[i] * d[i]
    first, second, third = out[E], out[EE], out[EEE]
    for i in range(count):
        e, ee, a, b, c = first[i], second[i], k1[i], k2[i], k3[i]
        k1[i], k2[i], k3[i] = -b * e, -c * e * e - b * ee, c * e  # EZ, EEZ and EZZ
        first[i], second[i], third[i] = a * e, a * ee + b * e * e, a * third[i] + (3.0 * b * ee + c * e * e) * e


def derivatives(distribution: Distribution, y: Floats, wanted: Sequence[int]) -> Floats:
    """The chosen derivatives, unweighted, stacked on a new first axis. `y` broadcasts with the distribution."""
    names = list(distribution.predictors)
    arrays = np.broadcast_arrays(y, distribution.trials, *distribution.predictors.values())
    y, trials, *by_channel = (np.array(array, float, order="C").reshape(-1) for array in arrays)
    varies = np.ndim(distribution.predictors.get("disp", 0.0)) > 0
    rows, width = _likelihood(distribution.family, names, varies, y, trials, _UNWEIGHTED), min(_BATCH + 8, len(y))
    result, predictors, out = (
        np.zeros(shape)
        for shape in [(len(wanted), len(y)), (len(CHANNELS), width), (max(rows.size, len(NAMES)), width)]
    )
    for first in range(0, len(y), _BATCH):
        last = min(first + _BATCH, len(y))
        for name, values in zip(names, by_channel, strict=True):
            predictors[CHANNELS.index(name), : last - first] = values[first:last]
        differentiate(rows, first, last, predictors, out)
        result[:, first:last] = out[list(wanted), : last - first]
    return result.reshape(len(wanted), *arrays[0].shape)


def log_density(distribution: Distribution, y: Floats) -> Floats:
    """Each element's, with all constants and unweighted."""
    constant = distribution.family.constant(np.asarray(y, dtype=float), np.asarray(distribution.trials, dtype=float))
    return derivatives(distribution, y, [L])[0] + constant
