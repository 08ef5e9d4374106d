"""Laplace, with an ordered sparse Cholesky factor, for any structure of random effects."""

from glmmbench.methods._shared.native import LaplaceEngine


class LaplaceSparse(LaplaceEngine):
    solver = "sparse"
