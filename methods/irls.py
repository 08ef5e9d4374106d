"""Iteratively reweighted least squares, for models without random effects or a zero part."""

from glmmbench.methods._shared.native import LaplaceEngine
from glmmbench.model.features import WIDER


class Irls(LaplaceEngine):
    """Without random effects, each step of the Laplace engine is one weighted least-squares solve."""

    aim = "exact"
    handles = WIDER | {"offset", "priors", "reml"}
