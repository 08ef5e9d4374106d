"""Numerics on arrays, in numba."""
