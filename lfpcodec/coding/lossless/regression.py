"""Least squares on the samples coded so far: fits over the whole area, and fits in a window around each sample."""

from typing import NamedTuple

import numpy as np

from lfpcodec.coding.lossless.lanes import LANES, Floats, aligned_zeros, fill, load, multiply, transpose
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import Vector, maximum, square_root, store, total

FITS = 4
"""The area's fits share their sums of products. Each may use a different subset of the features."""

_FIT_BLOCKS = 8
SPARE_ROWS = 5  # the target, the sample's own features, and three so that rows can be taken four at a time


class Fits(NamedTuple):
    """The last of the `size` features is the target, and `size` is a multiple of 16."""

    state: Floats  # [FITS + size, size]: each fit's weights, and then the sums of products
    masks: Floats  # [FITS, size]: 1 where a fit uses a feature
    terms: Floats  # a block of features, and then of the fits' predictions
    batch: Floats  # a row of features for each sample, and then room for their sums of products


def new_fits(state: Floats, masks: Floats) -> Fits:
    size = masks.shape[1]
    return Fits(state, masks, aligned_zeros((size + FITS) * LANES), aligned_zeros((_FIT_BLOCKS * LANES + size) * size))


@subroutine
def refit(fits: Fits, number: int, weight: Vector, keep: float) -> None:
    """Takes a block of terms. Each full batch joins the sums, and improves the fits by a sweep of Gauss and Seidel.

    `number` counts the blocks so far. The sums fade by `keep` with each batch.
    """
    state, masks, terms, batch = fits
    size, count = masks.shape[1], _FIT_BLOCKS * LANES
    for at in range(0, size * LANES, LANES):
        store(terms, at, load(terms, at) * weight)
    transpose(terms, size, batch[number % _FIT_BLOCKS * LANES * size :])
    if (number + 1) % _FIT_BLOCKS:
        return
    products, sums = batch[count * size :], FITS * size
    multiply(batch, (1, size), batch, size, products, (size, count, size))
    for at in range(0, size * size, LANES):
        store(state, sums + at, load(state, sums + at) * keep + load(products, at) + 1e-9)
    for feature in range(size - 1):
        power = np.float64(state[FITS + feature, feature])
        ridge = 30.0 + 1e-5 * power
        for fit in range(FITS):
            if masks[fit, feature]:
                explained = fill(0.0)
                for lane in range(0, size, LANES):
                    explained += load(state, sums + feature * size + lane) * load(state, fit * size + lane)
                excess = total(explained) - state[FITS + feature, size - 1] + ridge * state[fit, feature]
                state[fit, feature] = min(max(state[fit, feature] - excess / (power + ridge), -8.0), 8.0) + 1e-12


def factor_size(features: int) -> int:
    return features * (features + SPARE_ROWS) * LANES


@subroutine
def solve(factor: Floats, features: Floats, size: int, ridge: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Returns the windows' predictions from a third, two thirds and all of a block of features, and its leverage.

    Cholesky's factorisation runs on through two more rows, the target's sums and the features. The prediction is
    their product, so the weights are never needed. Later features matter less, and get a larger ridge.
    """
    stride = (size + SPARE_ROWS) * LANES
    prediction = early = middle = leverage = scale = fill(0.0)
    for column in range(size):
        start = column * stride
        store(factor, start + (size + 1) * LANES, load(features, column * LANES))
        for row in range(size + 2, size + SPARE_ROWS):
            store(factor, start + row * LANES, fill(0.0))
        for row in range(column * LANES, (size + 2) * LANES, 4 * LANES):
            a, b = load(factor, start + row), load(factor, start + row + LANES)
            c, d = load(factor, start + row + 2 * LANES), load(factor, start + row + 3 * LANES)
            for earlier in range(column):
                at = earlier * stride
                pivot = load(factor, at + column * LANES)
                a = a - pivot * load(factor, at + row)
                b = b - pivot * load(factor, at + row + LANES)
                c = c - pivot * load(factor, at + row + 2 * LANES)
                d = d - pivot * load(factor, at + row + 3 * LANES)
            if row == column * LANES:
                damping = load(factor, start + row) * 1e-4 + ridge * (1 + 0.2 * column)
                scale = fill(1.0) / square_root(maximum(a, 0.0) + damping)
            store(factor, start + row, a * scale)
            store(factor, start + row + LANES, b * scale)
            store(factor, start + row + 2 * LANES, c * scale)
            store(factor, start + row + 3 * LANES, d * scale)
        feature = load(factor, start + (size + 1) * LANES)
        prediction += feature * load(factor, start + size * LANES)
        leverage += feature * feature
        if column == size // 3:
            early = prediction
        if column == 2 * size // 3:
            middle = prediction
    return early, middle, prediction, leverage
