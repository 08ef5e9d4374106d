"""Panels as SVG for the pages, and as matplotlib figures."""
