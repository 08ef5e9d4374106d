"""Laplace, with one small block of the Hessian per group of a single factor."""

from glmmbench.methods._shared.native import LaplaceEngine


class LaplaceSeparable(LaplaceEngine):
    solver = "separable"
