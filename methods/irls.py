"""Iteratively reweighted least squares, for models without random effects or a zero part."""

from glmmbench.methods._shared.native import LaplaceEngine
from glmmbench.model.features import EVERY_FAMILY_AND_LINK


class Irls(LaplaceEngine):
    """Without random effects, each step of the Laplace engine is one weighted least-squares solve."""

    aim = "exact"
    handles = EVERY_FAMILY_AND_LINK | {"offset", "priors"}
