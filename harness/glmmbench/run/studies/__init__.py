"""Studies over many fits: scaling, simulation and differences between runs."""
