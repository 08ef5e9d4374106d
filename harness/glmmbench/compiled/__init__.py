"""How our numerics are compiled, and the plain loops that they are built from. The only user of numba's internals."""
