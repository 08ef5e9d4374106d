"""The rows' likelihood, and the model's numbers as the engines read them."""
