"""Laplace, building the rows-by-effects matrix and factoring the whole Hessian."""

from glmmbench.methods._shared.native import LaplaceEngine


class LaplaceDense(LaplaceEngine):
    solver = "dense"
