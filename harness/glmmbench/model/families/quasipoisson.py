"""Poisson estimates, with errors widened by the Pearson dispersion: var = phi mu."""

from dataclasses import replace

from glmmbench.model.families import poisson

FAMILY = replace(poisson.FAMILY, name="quasipoisson", variance_formula="φμ", quasi=True)
