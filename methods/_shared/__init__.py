"""What the adapters share, and the longer translations of a model."""
