"""Scores any estimates on a model's own objective, and finds that objective's optimum and standard errors."""
