"""A table and a formula -> named columns."""
