"""Warming chains up, running them for long enough, and covering every mode."""
