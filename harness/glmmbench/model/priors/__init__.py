"""Priors, as users state them and by default."""
