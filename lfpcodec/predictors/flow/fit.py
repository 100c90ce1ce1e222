"""Least squares on a clip's own past, with one fit for each block of a plane.

The kernels use sums, products, quotients and roots in a fixed order, which IEEE 754 makes the same everywhere.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.filters.blending import Stack
from lfpcodec.coding.picture import PEAK, Plane
from lfpcodec.kernels.jit import kernel
from lfpcodec.kernels.simd import clip, fill_floats8, filler, floats8, loader, scratch, store, total

BLOCK = 16
TERMS = 32
"""The last one is the target."""

_AREA, _VOLUME, _MATRIX = BLOCK * BLOCK, TERMS * BLOCK * BLOCK, TERMS * TERMS
_THREE_ROWS = 3 * TERMS
_LEVEL = 64
_MEMORY = 0.85
"""What each frame leaves of the sums before it."""
_PLANE_SHARE = 0.3
"""How much the whole plane's mean sums count, beside those around the block."""
_RIDGE, _RELATIVE_RIDGE = 0.15, 0.01
_FLOOR = 1e-6
"""Keeps fading sums from becoming subnormal, which some processors flush to zero."""

_RAMPS = (1 - abs((np.arange(BLOCK) + 0.5) / BLOCK - 0.5 - np.c_[-1:2])).clip(0).astype(np.float32)
"""How much the blocks to the left, here and to the right count at each sample."""

_floats16, _floats32 = (loader(lanes, numba.float32) for lanes in (BLOCK, TERMS))
_fill32 = filler(TERMS, numba.float32)

Sums = NDArray[np.float32]
"""[block rows, block columns, TERMS * TERMS]: fading sums of the terms' products."""


class Fit:
    """Write `terms` before each call. The plane has a multiple of 16 columns."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.terms: Stack = np.zeros((TERMS, *shape), np.int16)
        self._sums: Sums = np.zeros((-(-shape[0] // BLOCK), shape[1] // BLOCK, _MATRIX), np.float32)
        self._mean = np.zeros(_MATRIX, np.float32)

    def apply(self, base: Plane) -> Plane:
        """`base` plus the fit's estimate of the target, kept from 0 to `PEAK`."""
        weights, out = np.empty((*self._sums.shape[:2], TERMS), np.float32), np.empty_like(base)
        _solve(self._sums, self._mean, weights)
        _apply(weights, self.terms, base, out)
        return out

    def learn(self) -> None:
        sampled = self.terms[-1, ::2, ::2].astype(np.int64)
        _accumulate(self.terms, int((sampled * sampled).sum()) // sampled.size, self._sums, self._mean)


@kernel
def _accumulate(terms: Stack, mean_error: int, sums: Sums, mean: NDArray[np.float32]) -> None:
    """Fades the sums and adds a frame's. A block counts for less the larger its squared error and the plane's."""
    rows, columns = terms.shape[1], terms.shape[2]
    block, products = scratch(_VOLUME, np.float32), scratch(_MATRIX, np.float32)
    share = 1 / (sums.shape[0] * sums.shape[1])
    for at in range(0, _MATRIX, TERMS):
        store(mean, at, _fill32(0))
    for number in range(sums.shape[0] * sums.shape[1]):
        top, left = number // sums.shape[1] * BLOCK, number % sums.shape[1] * BLOCK
        height = min(BLOCK, rows - top)
        for term in range(TERMS):
            for row in range(height):
                store(block, term * _AREA + row * BLOCK, _floats16(terms, (term * rows + top + row) * columns + left))
        for first in range(TERMS):
            for second in range(0, first + 1, 4):
                a = b = c = d = fill_floats8(0)
                for at in range(second * _AREA, second * _AREA + height * BLOCK, 8):
                    own = floats8(block, at + (first - second) * _AREA)
                    a, b = a + own * floats8(block, at), b + own * floats8(block, at + _AREA)
                    c, d = c + own * floats8(block, at + 2 * _AREA), d + own * floats8(block, at + 3 * _AREA)
                for step, product in enumerate((total(a), total(b), total(c), total(d))):
                    products[first * TERMS + second + step] = products[(second + step) * TERMS + first] = product
        weight = 1 / (_AREA * np.sqrt((products[-1] / _AREA + _LEVEL**2) * (mean_error + _LEVEL**2)))
        for at in range(0, _MATRIX, TERMS):
            line = _floats32(sums, number * _MATRIX + at) * _MEMORY + _floats32(products, at) * weight + _FLOOR
            store(sums, number * _MATRIX + at, line)
            store(mean, at, _floats32(mean, at) + line * share)


@kernel
def _solve(sums: Sums, mean: NDArray[np.float32], weights: NDArray[np.float32]) -> None:
    """Solves each block's equations by Gauss and Jordan's method, with its neighbours' sums weighed in by 1, 2, 1."""
    matrix = scratch(_MATRIX, np.float32)
    for number in range(sums.shape[0] * sums.shape[1]):
        row, column = number // sums.shape[1], number % sums.shape[1]
        for at in range(0, _MATRIX, TERMS):
            store(matrix, at, _floats32(mean, at) * _PLANE_SHARE)
        for near in range(9):
            down = min(max(row + near // 3 - 1, 0), sums.shape[0] - 1)
            across = min(max(column + near % 3 - 1, 0), sums.shape[1] - 1)
            start, weight = (down * sums.shape[1] + across) * _MATRIX, (1 + near // 3 % 2) * (1 + near % 3 % 2) / 16
            for at in range(0, _MATRIX, TERMS):
                store(matrix, at, _floats32(matrix, at) + _floats32(sums, start + at) * weight)
        for term in range(TERMS):
            matrix[term * (TERMS + 1)] += matrix[term * (TERMS + 1)] * _RELATIVE_RIDGE + _RIDGE
        for term in range(TERMS - 1):
            pivot = _floats32(matrix, term * TERMS) / matrix[term * (TERMS + 1)]
            for at in range(0, _MATRIX - TERMS, TERMS):
                store(matrix, at, _floats32(matrix, at) - pivot * matrix[np.uint64(at + term)])
            store(matrix, term * TERMS, pivot)
        for term in range(TERMS):
            weights[row, column, term] = matrix[(term + 1) * TERMS - 1]


@kernel
def _apply(weights: NDArray[np.float32], terms: Stack, base: Plane, out: Plane) -> None:
    """Weights are interpolated between the blocks' centres."""
    blocks, near = weights.shape[1], scratch(_THREE_ROWS, np.float32)
    left, middle, right = _floats16(_RAMPS, 0), _floats16(_RAMPS, BLOCK), _floats16(_RAMPS, 2 * BLOCK)
    for row in range(base.shape[0]):
        place = min(max(2 * row + 1 - BLOCK, 0), 2 * BLOCK * (len(weights) - 1))
        above, share = place // (2 * BLOCK), place % (2 * BLOCK) / (2 * BLOCK)
        below = min(above + 1, len(weights) - 1)
        for block in range(blocks):
            for side in range(3):
                column = min(max(block + side - 1, 0), blocks - 1)
                upper = _floats32(weights, (above * blocks + column) * TERMS) * (1 - share)
                store(near, side * TERMS, upper + _floats32(weights, (below * blocks + column) * TERMS) * share)
            at = (row * blocks + block) * BLOCK
            samples = _floats16(base, at) + 0.5
            for term in range(TERMS - 1):
                weight = left * near[term] + middle * near[TERMS + term] + right * near[2 * TERMS + term]
                samples += _floats16(terms, term * base.size + at) * weight
            store(out, at, clip(samples, 0, PEAK))
