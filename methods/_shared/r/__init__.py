"""The way to R and back, and the scripts that run there."""
