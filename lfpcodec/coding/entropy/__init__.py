"""Symbols to bits: the range coder, the learned distributions and the syntax of trees."""
