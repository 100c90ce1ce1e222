"""The searches for a lossy frame's motion, transform blocks and weights."""
