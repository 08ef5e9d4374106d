"""Adaptive Gauss-Hermite quadrature over one grouping factor."""
