"""One folder per case: case.toml, data and credit."""
