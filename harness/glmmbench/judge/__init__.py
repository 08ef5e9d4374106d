"""Referee, verdicts, chain diagnostics and model checks."""
