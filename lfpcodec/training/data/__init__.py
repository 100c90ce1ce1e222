"""Clips, and the patches and examples that are drawn from them."""
