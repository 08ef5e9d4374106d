"""A study's fits, in batches, on this machine or on a cluster."""
