"""Adaptive Gauss-Hermite quadrature for one grouping factor."""
