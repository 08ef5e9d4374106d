"""What a run's pages hold, and how they are written."""
