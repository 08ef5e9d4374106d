"""One fit's results as a terminal or a notebook shows them."""
