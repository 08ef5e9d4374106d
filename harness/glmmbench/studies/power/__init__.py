"""The power of a term's default test, for a design that is stated in words or grown from a pilot."""
