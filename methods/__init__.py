"""One file per fitting method, found by listing this folder."""
