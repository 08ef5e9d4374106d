"""Samplers of the exact posterior."""
