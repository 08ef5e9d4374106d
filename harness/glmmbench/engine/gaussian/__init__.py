"""Linear mixed models, fitted from the cross-products of their columns."""
