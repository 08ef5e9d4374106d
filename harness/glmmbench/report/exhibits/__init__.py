"""The analysis of a case in words and figures. These are made once, while a run has its rows, and stored."""
