"""What follows from a fit: predictions and intervals."""
