"""The log posterior and its gradient, in coordinates where it is close to a standard normal."""
