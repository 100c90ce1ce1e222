"""Lossless and near-lossless coding."""
