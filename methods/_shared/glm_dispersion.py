"""GLM libraries hold the dispersion fixed, or estimate it by moments. Ours is that of maximum likelihood."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma

from glmmbench.model.parts import Numbers


def scale_from_deviance(model: Numbers, deviance: float) -> float:
    """The factor on the variance function: sigma squared, or 1 / shape. The coefficients do not depend on it."""
    if model.family.name == "gaussian":
        return deviance / model.nobs
    if model.family.name != "gamma":
        return 1.0
    half = deviance / 2 / (model.nobs if model.weights is None else model.weights.sum())
    # log k - digamma(k) lies between 1 / 2k and 1 / k.
    return float(brentq(lambda scale: -np.log(scale) - digamma(1 / scale) - half, half / 2, 3 * half, xtol=1e-300))


def dispersion_from_scale(model: Numbers, scale: float) -> float:
    return 1 / scale if model.family.name == "gamma" else scale**0.5
