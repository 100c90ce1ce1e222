"""What the encoder measures, in float64. The format doesn't bind these, so the kernels need only come close."""

import numpy as np
from scipy.linalg import hadamard

from references.basics import squares
from references.filters import correction_terms


def energies(plane):
    """[rows, columns, 8, 8]: the squares of each cell's orthonormal Hadamard transform."""
    return (hadamard(8) @ squares(plane.astype(float), 8) @ hadamard(8) / 8) ** 2


def cost(energies, multiplier, knee):
    """The logarithm is a straight line between powers of two."""
    mantissa, exponent = np.frexp(1 + energies / (knee * multiplier))
    return knee * (exponent + 2 * mantissa - 2).sum()


def compare(source, prediction, lost, active):
    signal, residual = energies(prediction), energies(source.astype(float) - prediction)
    weights = signal / (signal + active)
    inherited = (weights * lost / (residual + lost)).sum(axis=(2, 3))
    return inherited / np.maximum(weights.sum(axis=(2, 3)), 1e-9), residual.sum(axis=(2, 3))


def temporal_sums(plane, other, tolerance, strength):
    difference = other.astype(float) - plane
    around = np.kron(squares(difference**2, 4).mean(axis=(2, 3)), np.ones((4, 4)))
    weights = strength / (1 + (0.25 * difference**2 + 0.75 * around) / tolerance) ** 2
    return difference * weights, weights


def correlations(plane, given, source, step, knee):
    """The products of a correction's terms and its error, over whole runs of 8 samples in every `step`-th row."""
    lines = np.array([*correction_terms(plane, given), source.astype(float) - plane])
    runs = lines[:, ::step, : plane.shape[1] // 8 * 8].reshape(len(lines), -1, 8)
    weighted = (runs / np.sqrt(1 + (runs[-1] ** 2).mean(axis=1, keepdims=True) / knee)).reshape(len(lines), -1)
    return weighted @ weighted.T
