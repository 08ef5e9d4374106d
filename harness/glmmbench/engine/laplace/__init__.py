"""The Laplace approximation and its three Hessian solvers."""
