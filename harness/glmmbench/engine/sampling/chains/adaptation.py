"""Refits a geometry to warm-up draws, using their gradients as well as their positions.

For a normal posterior the gradients make every estimate here exact, so the noise in them is only as large as the
posterior's departure from normality. That is what lets a few hundred draws tune thousands of coordinates.
"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.sampling.posterior.density import Geometry
from glmmbench.engine.sampling.posterior.warps import fit_warps, unwarp, warp

_PRIOR_DRAWS = 3.0  # the weight of the old geometry, which decides directions that the draws do not span
_NOISE_MARGIN = 2.0


def refit_warps(geometry: Geometry, positions: Floats, gradients: Floats) -> tuple[Geometry, Floats, Floats]:
    """The geometry with better warps, and the same points and their gradients in its coordinates."""
    count = len(geometry.axes)
    top, following = geometry.axes[:, :count], geometry.axes[:, count:] / geometry.scales[count:]
    inverse, x = np.linalg.inv(top), geometry.centre[:count] + positions[:, :count] @ top
    y, slope, change = warp(x, geometry.warps)
    warps = fit_warps(y, x.mean(axis=0), x.std(axis=0) + 1e-100)
    new_x = unwarp(y, warps)
    _, new_slope, new_change = warp(new_x, warps)
    moved, through_z = (new_x - x) @ inverse, gradients[:, count:] @ following.T
    by_x = ((gradients[:, :count] - through_z) @ inverse.T - change) * new_slope / slope + new_change
    return (
        geometry._replace(warps=warps),
        positions + np.hstack([moved, -moved @ following]),
        np.hstack([by_x @ top.T + through_z, gradients[:, count:]]),
    )


def refit_linear_map(geometry: Geometry, positions: Floats, gradients: Floats) -> tuple[Geometry, Floats]:
    """The geometry with a better linear map, and the same points in its coordinates."""
    draws, count = len(positions), len(geometry.axes)
    ridge, identity = _PRIOR_DRAWS / draws, np.eye(count)
    mean, mean_gradient = positions.mean(axis=0), gradients.mean(axis=0)
    positions, gradients = positions - mean, gradients - mean_gradient
    top, z, z_gradients = positions[:, :count], positions[:, count:], gradients[:, count:]
    covariance = top.T @ top / draws + ridge * identity

    # The regression of z, the standardised effects, on the parameters. Their gradients cancel most of its noise.
    precision, excess = np.linalg.inv(covariance), z + z_gradients
    slopes = precision @ (top.T @ excess) / draws
    noise = _NOISE_MARGIN * np.diag(precision) * np.sum(excess**2) / draws**2
    slopes *= np.maximum(1 - noise / (np.sum(slopes**2, axis=1) + 1e-300), 0)[:, None]
    variances = np.mean((z - top @ slopes) ** 2, axis=0)
    stretch = ((variances + ridge) / (np.mean(z_gradients**2, axis=0) + ridge)) ** 0.25

    # The covariance halfway between that of the draws and the inverse of that of their gradients.
    top_gradients = gradients[:, :count] + z_gradients @ slopes.T
    half = _power(covariance, 0.5)
    between = half @ _power(half @ (top_gradients.T @ top_gradients / draws + ridge * identity) @ half, -0.5) @ half
    root = _power(between, 0.5)
    inverse_root = np.linalg.inv(root)

    step = between @ (mean_gradient[:count] + slopes @ mean_gradient[count:])
    origin = mean + np.concatenate([step, step @ slopes + stretch**2 * mean_gradient[count:]])
    axes, scales = geometry.axes.copy(), geometry.scales.copy()
    axes[:, count:] += slopes * scales[count:]
    scales[count:] *= stretch
    centre = geometry.centre + origin[:count] @ geometry.axes + geometry.scales * origin
    top, z = top + (mean - origin)[:count], z + (mean - origin)[count:]
    carried = np.hstack([top @ inverse_root, (z - top @ slopes) / stretch])
    return Geometry(centre, root @ axes, scales, geometry.warps), carried


def _power(symmetric: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(symmetric)
    return (vectors * np.maximum(values, 1e-14 * values[-1]) ** exponent) @ vectors.T
