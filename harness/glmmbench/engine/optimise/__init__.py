"""The search for an objective's optimum, and its report as a Fit."""
