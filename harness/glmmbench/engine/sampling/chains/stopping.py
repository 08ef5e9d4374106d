"""How far chains are from having enough draws.

The figures that users see come from ArviZ, one parameter at a time, which can take longer than the sampling. These are
the same estimators for all parameters at once, and only decide when to stop.
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri

from glmmbench.arrays import Floats

_AIMED_RHAT = 1.007
_MARGIN = 1.03  # covers the small differences from ArviZ


def shortfall(parameters: Floats, wanted_ess: float) -> float:
    """About how many times as many draws are needed, from an array (chain, draw, parameter). At most 1 if enough."""
    bulk, tail, rhat = mixing(parameters)
    with np.errstate(divide="ignore"):
        ratios = [_MARGIN * wanted_ess / np.minimum(bulk, tail), np.sqrt(np.abs(rhat - 1) / (_AIMED_RHAT - 1))]
    return float(np.max(np.nan_to_num(ratios, nan=np.inf, posinf=np.inf)))


def mixing(parameters: Floats) -> tuple[Floats, Floats, Floats]:
    """Each parameter's bulk ESS, tail ESS and rank R-hat."""
    chains, length, count = parameters.shape
    half = length // 2
    pooled = np.ascontiguousarray(np.moveaxis(parameters[:, length - 2 * half :], -1, 0)).reshape(count, -1)
    size = pooled.shape[1]
    scores = ndtri((np.arange(1, size + 1) - 0.375) / (size + 0.25)).astype(np.float32)
    series = np.empty((4, count, size), dtype=np.float32)
    for index, draws in enumerate(pooled):
        order = np.argsort(draws)
        series[0, index, order] = scores if draws[order[0]] < draws[order[-1]] else np.nan
        series[1, index] = draws <= draws[order[size // 20]]
        series[2, index] = draws <= draws[order[-1 - size // 20]]
        series[3, index, np.argsort(np.abs(draws - draws[order[size // 2]]))] = scores
    split = series.reshape(4, count, 2 * chains, half)
    means = split.mean(axis=-1)
    split -= means[..., None]
    within = np.einsum("kpcd,kpcd->kp", split, split) / (2 * chains * (half - 1))
    overall = within * (half - 1) / half + means.var(axis=-1, ddof=1)

    padded = fft.next_fast_len(2 * half, real=True)
    spectrum = fft.rfft(split[:3], padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=-2)
    covariance = fft.irfft(power, padded)[..., : half - half % 2] / half
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = 1 - (within[:3, :, None] - covariance) / overall[:3, :, None]
        rhat = np.sqrt(overall / within)
    correlation[..., 0] = 1
    # Geyer's rule: sums of neighbouring pairs, made to decrease, up to the first that is not positive.
    pairs = np.minimum.accumulate(correlation[..., ::2] + correlation[..., 1::2], axis=-1)
    after = np.take_along_axis(correlation, 2 * np.argmax(pairs <= 0, axis=-1)[..., None], axis=-1)[..., 0]
    ess = size / np.maximum(2 * np.maximum(pairs, 0).sum(axis=-1) - 1 + np.maximum(after, 0), 1 / np.log10(size))
    return ess[0], np.minimum(ess[1], ess[2]), np.maximum(rhat[0], rhat[3])
