"""Tests of a formula's terms, and of one model against another."""
