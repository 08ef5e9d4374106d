"""Files -> a table."""
