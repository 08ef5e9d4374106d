"""Refits a geometry to warm-up draws, using their gradients as well as their positions.

For a normal posterior the gradients make every estimate here exact, so the noise in them is only as large as the
posterior's departure from normality. That is what lets a few hundred draws tune thousands of coordinates.
"""

from collections.abc import Callable

import numpy as np

from glmmbench.engine.sampling.density import Geometry
from glmmbench.model.parts import Floats

_PRIOR_DRAWS = 3.0  # the weight of the old geometry, which decides directions that the draws do not span
_NOISE_MARGIN = 2.0


def refit(
    geometry: Geometry, positions: Floats, gradients: Floats
) -> tuple[Geometry, Callable[[Floats], Floats], float]:
    """A better geometry; the map from old positions to new; and the parameters' largest SD in the new coordinates."""
    draws, count = len(positions), len(geometry.axes)
    ridge, identity = _PRIOR_DRAWS / draws, np.eye(count)
    mean, mean_gradient = positions.mean(axis=0), gradients.mean(axis=0)
    positions, gradients = positions - mean, gradients - mean_gradient
    top, scores, score_gradients = positions[:, :count], positions[:, count:], gradients[:, count:]
    covariance = top.T @ top / draws + ridge * identity

    # The scores' regression on the parameters. Adding their gradients changes no slope and cancels most of the noise.
    precision, excess = np.linalg.inv(covariance), scores + score_gradients
    slopes = precision @ (top.T @ excess) / draws
    noise = _NOISE_MARGIN * np.diag(precision) * np.sum(excess**2) / draws**2
    slopes *= np.maximum(1 - noise / (np.sum(slopes**2, axis=1) + 1e-300), 0)[:, None]
    variances = np.mean((scores - top @ slopes) ** 2, axis=0)
    stretch = ((variances + ridge) / (np.mean(score_gradients**2, axis=0) + ridge)) ** 0.25

    # The covariance halfway between that of the draws and the inverse of that of their gradients.
    top_gradients = gradients[:, :count] + score_gradients @ slopes.T
    half = _power(covariance, 0.5)
    between = half @ _power(half @ (top_gradients.T @ top_gradients / draws + ridge * identity) @ half, -0.5) @ half
    root = _power(between, 0.5)
    inverse_root = np.linalg.inv(root)

    step = between @ (mean_gradient[:count] + slopes @ mean_gradient[count:])
    origin = mean + np.concatenate([step, step @ slopes + stretch**2 * mean_gradient[count:]])
    axes, scales = geometry.axes.copy(), geometry.scales.copy()
    axes[:, count:] += slopes * scales[count:]
    scales[count:] *= stretch
    better = Geometry(geometry.centre + origin[:count] @ geometry.axes + geometry.scales * origin, root @ axes, scales)

    def carry(position: Floats) -> Floats:
        moved = position - origin
        return np.concatenate([moved[:count] @ inverse_root, (moved[count:] - moved[:count] @ slopes) / stretch])

    return better, carry, float(np.sqrt(np.max(np.diag(inverse_root @ covariance @ inverse_root))))


def _power(symmetric: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(symmetric)
    return (vectors * np.maximum(values, 1e-14 * values[-1]) ** exponent) @ vectors.T
