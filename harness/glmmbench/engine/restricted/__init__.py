"""The restricted likelihood, which allows for the coefficients having been estimated, and the errors that it gives."""
