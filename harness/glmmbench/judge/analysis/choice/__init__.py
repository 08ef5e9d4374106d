"""Several models of one response, side by side."""
