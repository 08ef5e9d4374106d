"""The named columns that a formula makes."""

INTERCEPT = "(Intercept)"
