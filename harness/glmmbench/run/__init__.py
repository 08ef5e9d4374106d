"""Plan a run, find its methods, and carry it out."""
