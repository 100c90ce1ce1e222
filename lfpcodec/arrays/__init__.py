"""Streams as arrays: lazy reading, and codecs for zarr."""
