"""Least squares on the samples coded so far: one fit over the whole plane, and one around each sample."""

import numpy as np

from lfpcodec.coding.jit import subroutine
from lfpcodec.coding.lossless.lanes import LANES, Floats, fill, load, multiply
from lfpcodec.coding.simd import Vector, flatten, maximum, shuffler, square_root, store, total

_SPARE_ROWS = 5  # the target, the sample's own features, and three so that rows can be taken four at a time

_last_and_first = shuffler(range(LANES - 1, 2 * LANES - 1))
_rest_and_first = shuffler(range(1, LANES + 1))


@subroutine
def refit(fit: Floats, rows: Floats, count: int, memory: float) -> None:
    """Adds `count` rows of features to the plane's fit, and improves its weights by a sweep of Gauss and Seidel.

    A row's last feature is the target. `fit` is [2 * features + 1, features]: the weights, the sums of products, and
    room for this batch's. The sums fade over `memory` samples.
    """
    size = fit.shape[1]
    weights, sums, batch = fit[0], flatten(fit[1:]), flatten(fit[size + 1 :])
    multiply(rows, (1, size), rows, size, batch, (size, count, size))
    for at in range(0, size * size, LANES):
        store(sums, at, load(sums, at) * (1 - count / memory) + load(batch, at) + 1e-9)
    weights[size - 1] = -1
    for feature in range(size - 1):
        excess = fill(0.0)
        for lane in range(0, size, LANES):
            excess += load(sums, feature * size + lane) * load(weights, lane)
        ridge = 30.0 + 1e-5 * sums[feature * (size + 1)]
        change = (total(excess) + ridge * weights[feature]) / (sums[feature * (size + 1)] + ridge)
        weights[feature] = min(max(weights[feature] - change, -8.0), 8.0)


def window_size(features: int) -> int:
    """The floats in a block's window: the lower triangle of the sums of products, with the target's row."""
    return features * (features + 3) // 2 * LANES


def factor_size(features: int) -> int:
    return features * (features + _SPARE_ROWS) * LANES


@subroutine
def slide(old: Floats, new: Floats, block: int, dropped: int, size: int, factor: Floats, fading: tuple[float, float]) -> None:
    """Makes each sample's window from its left neighbour's and the one in the row above, and copies it to `factor`.

    `old` and `new` hold the windows of two wavefronts, with an empty block before the first. The new front starts
    `dropped` (0 or 1) rows lower. `fading` is the weights of the two windows.
    """
    length = size * (size + 3) // 2 * LANES
    at, (left, above) = (block + 1) * length, fading
    for column in range(size):
        for row in range(column, size + 1):
            here = load(old, at)
            if dropped:
                sums = _rest_and_first(here, load(old, at + length)) * left + here * above
            else:
                sums = here * left + _last_and_first(load(old, at - length), here) * above
            store(new, at, sums)
            store(factor, (column * (size + _SPARE_ROWS) + row) * LANES, sums)
            at += LANES


@subroutine
def solve(factor: Floats, features: Floats, size: int, ridge: float) -> tuple[Vector, Vector, Vector]:
    """Returns the windows' predictions, those from the first third of the features, and their leverage.

    Cholesky's factorisation runs on through two more rows, the target's sums and the features. The prediction is
    their product, so the weights are never needed.
    """
    stride = (size + _SPARE_ROWS) * LANES
    prediction = early = leverage = scale = fill(0.0)
    for column in range(size):
        start = column * stride
        store(factor, start + (size + 1) * LANES, load(features, column * LANES))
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
                scale = fill(1.0) / square_root(maximum(a, 0.0) + load(factor, start + row) * 1e-5 + ridge)
            store(factor, start + row, a * scale)
            store(factor, start + row + LANES, b * scale)
            store(factor, start + row + 2 * LANES, c * scale)
            store(factor, start + row + 3 * LANES, d * scale)
        feature = load(factor, start + (size + 1) * LANES)
        prediction += feature * load(factor, start + size * LANES)
        leverage += feature * feature
        if column == size // 3:
            early = prediction
    return prediction, early, leverage


@subroutine
def add_to_window(window: Floats, features: Floats, size: int, weight: Vector) -> None:
    """Adds a block of features, whose row `size` is the target, to its windows."""
    at = 0
    for column in range(size):
        weighted = load(features, column * LANES) * weight
        for row in range(column, size + 1):
            store(window, at, load(window, at) + weighted * load(features, row * LANES))
            at += LANES
