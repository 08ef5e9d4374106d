"""Studies over many data sets (`scale`, `simulate`) and over two runs (`diff`)."""
