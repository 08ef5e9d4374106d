"""The Laplace approximation, with the Hessian solver that suits the model's structure."""

from glmmbench.methods._shared.native import LaplaceEngine


class Laplace(LaplaceEngine):
    solver = None
