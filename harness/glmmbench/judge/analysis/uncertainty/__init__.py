"""Intervals by each route, and what the samplers drew."""
