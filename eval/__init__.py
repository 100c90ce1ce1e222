"""Metrics, anchor codecs and reports."""
