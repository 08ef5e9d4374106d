"""Records, and the folder that stores a run."""
