"""Predictions and totals, with their errors."""
