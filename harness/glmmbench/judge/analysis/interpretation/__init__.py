"""What a fit says, on the scales that people report."""
