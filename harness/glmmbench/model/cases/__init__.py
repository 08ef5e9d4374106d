"""A case: a table with the models to fit to it."""
