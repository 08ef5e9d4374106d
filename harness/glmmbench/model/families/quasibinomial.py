"""Binomial estimates, with errors widened by the Pearson dispersion. The successes need not be whole."""

from dataclasses import replace

from glmmbench.model.families import binomial

FAMILY = replace(binomial.FAMILY, name="quasibinomial", variance_formula="φnp(1 − p)", quasi=True)
