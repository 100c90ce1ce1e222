"""Compiling, caching and calling numba kernels, and the short vectors that they compute with."""
