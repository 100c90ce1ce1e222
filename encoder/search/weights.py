"""Fits the weights of a plane's correction by least squares."""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.filters.correction import (
    COARSENESS,
    DEFAULT_WEIGHTS,
    MARGIN,
    MAX_WEIGHT,
    WEIGHT_BITS,
    Terms,
    Weights,
    term_at,
    weight_bits,
)
from lfpcodec.coding.picture import Plane
from lfpcodec.coding.residual.blocks import load4
from lfpcodec.kernels.jit import kernel
from lfpcodec.kernels.simd import fill_floats8, floats8, store, total


@kernel
def _correlate(
    terms: Terms, source: Plane, step: int, knee: float, lines: NDArray[np.float32], sums: NDArray[np.float64]
) -> None:
    """The lower triangle of the products of the terms and, last, of the error, over every `step`-th row.

    A run of samples counts for less as its mean squared error passes `knee`.
    """
    columns, count, stride = terms.columns, len(lines) - 1, lines.shape[1]
    for row in range(0, terms.rows, step):
        start = (row + MARGIN) * terms.planes.shape[2] + MARGIN
        for term in range(count):
            for column in range(0, columns, 16):
                store(lines, term * stride + column, term_at(terms.planes, term, start + column))
        for column in range(0, columns, 4):
            miss = load4(source, row * columns + column) - load4(terms.planes, start + column)
            store(lines, count * stride + column, miss)
        for column in range(0, columns - 7, 8):
            error = floats8(lines, count * stride + column)
            scale = 1 / np.sqrt(1 + total(error * error) / (8 * knee))
            for at in range(column, lines.size, stride):
                store(lines, at, floats8(lines, at) * scale)
        for first in range(count + 1):
            for second in range(first + 1):
                products = fill_floats8(0)
                for column in range(0, columns - 7, 8):
                    products += floats8(lines, first * stride + column) * floats8(lines, second * stride + column)
                sums[first, second] += total(products)


def fit_weights(terms: Terms, source: Plane, last: Weights, multiplier: float, knee: float) -> Weights:
    """The cheapest of the last weights, the defaults and new ones.

    A bit is worth `multiplier` of squared error, and errors above `knee` count for less than their square.
    """
    count = len(last)
    default, unit = DEFAULT_WEIGHTS[:count], 1 << COARSENESS[:count]
    sums, step = np.zeros((count + 1, count + 1)), 1 if source.size < 40_000 else 3
    _correlate(terms, source, step, knee, np.empty((count + 1, terms.columns + 16), np.float32), sums)
    sums = (sums + np.tril(sums, -1).T) * (step / multiplier)
    gram, cross = sums[:-1, :-1] / (1 << 2 * WEIGHT_BITS), sums[:-1, -1] / (1 << WEIGHT_BITS)

    def cost(weights: Weights) -> float:
        return float(weights @ gram @ weights - 2 * cross @ weights)

    options = [(cost(last), last), (cost(default) + 2, default)]
    ridge = gram + np.diag(0.3 / unit**2 + 1e-6 * gram.diagonal())
    ideal = np.linalg.solve(ridge, cross - gram @ default)
    if cost(default + ideal) + 2 * count < options[0][0]:
        # Rounds one weight at a time, and lets the others make up for it.
        inverse, limit = np.linalg.inv(ridge), MAX_WEIGHT // unit
        for term in np.argsort(gram.diagonal() * unit**2)[::-1]:
            worthless = ideal[term] ** 2 / inverse[term, term] < 3
            rounded = (
                0 if worthless else unit[term] * np.clip(np.rint(ideal[term] / unit[term]), -limit[term], limit[term])
            )
            column = inverse[:, term] / inverse[term, term]
            ideal += column * (rounded - ideal[term])
            inverse -= np.outer(column, inverse[term])
        new = default + (np.rint(ideal / unit) * unit).astype(np.int32)
        options.append((cost(new) + weight_bits(new) + 4, new))
    return min(options, key=lambda option: option[0])[1]
