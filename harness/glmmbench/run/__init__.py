"""Method discovery, workers, the collector and the result store."""
