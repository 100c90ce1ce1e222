"""Motion: its estimation, its syntax, and prediction along it."""
