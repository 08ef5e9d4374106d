"""Marginal means, slopes and their contrasts, all from one reference grid."""
