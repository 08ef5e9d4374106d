"""Table + formula + family + priors -> Model."""
