"""Orthonormal block transforms in 32-bit integers."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.limits import LEVEL_CAPACITY
from lfpcodec.coding.residual.blocks import AREA_CAPACITY, UNIT, Square, load4
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import Operation, flatten, load8, load16, scratch, store

MATRIX_BITS = 11
_DCT2, _DST7, _DCT8, _IDENTITY = range(4)

KINDS = np.array(
    [(_DCT2, _DCT2), (_DST7, _DST7), (_DCT8, _DST7), (_DST7, _DCT8), (_DCT8, _DCT8), (_IDENTITY, _IDENTITY)]
)
"""The vertical and horizontal bases of each kind of transform."""


def exact_bases(size: int) -> NDArray[np.float64]:
    """[basis, frequency, sample], scaled by 2**MATRIX_BITS. No entry is near a tie, so all platforms round alike."""
    frequency, sample = np.mgrid[:size, :size]
    cosines = np.sqrt(np.where(frequency, 2, 1) / size) * np.cos(np.pi * frequency * (2 * sample + 1) / (2 * size))
    sines = np.sqrt(4 / (2 * size + 1)) * np.sin(np.pi * (2 * frequency + 1) * (sample + 1) / (2 * size + 1))
    return np.stack([cosines, sines, sines[:, ::-1], np.eye(size)]) * (1 << MATRIX_BITS)


def _matrices() -> NDArray[np.int32]:
    """[level, basis, transposed, AREA_CAPACITY]"""
    table = np.zeros((LEVEL_CAPACITY + 1, 4, 2, AREA_CAPACITY), np.int32)
    for level in range(LEVEL_CAPACITY + 1):
        bases = np.rint(exact_bases(UNIT << level))
        table[level, ..., : bases[0].size] = np.stack([bases, bases.swapaxes(1, 2)], axis=1).reshape(4, 2, -1)
    return table


_MATRICES = _matrices()


def _multiplier(load: Operation, lanes: int) -> Callable[[Square, Square, Square, int], None]:
    @subroutine
    def multiply(left: Square, right: Square, out: Square, size: int) -> None:
        for row in range(0, size * size, 4 * size):
            for column in range(0, size, lanes):
                a = b = c = d = load(right, 0) * 0 + (1 << (MATRIX_BITS - 1))
                for inner in range(size):
                    values, at = load(right, inner * size + column), np.uint64(row + inner)
                    a += values * left[at]
                    b += values * left[at + np.uint64(size)]
                    c += values * left[at + np.uint64(2 * size)]
                    d += values * left[at + np.uint64(3 * size)]
                store(out, row + column, a >> MATRIX_BITS)
                store(out, row + column + size, b >> MATRIX_BITS)
                store(out, row + column + 2 * size, c >> MATRIX_BITS)
                store(out, row + column + 3 * size, d >> MATRIX_BITS)

    return multiply


_multiply4, _multiply8, _multiply16 = _multiplier(load4, 4), _multiplier(load8, 8), _multiplier(load16, 16)


@subroutine
def transform(block: Square, out: Square, level: int, kind: int, inverse: int) -> None:
    """Samples to coefficients in the same units, or back if `inverse` is 1. `out` may be `block`."""
    vertical = flatten(_MATRICES[level, KINDS[kind, 0], inverse])
    horizontal = flatten(_MATRICES[level, KINDS[kind, 1], 1 - inverse])
    left, right, product = vertical, block, scratch(AREA_CAPACITY, np.int32)
    for _ in range(2):
        if level == 0:
            _multiply4(left, right, product, 4)
        elif level == 1:
            _multiply8(left, right, product, 8)
        else:
            _multiply16(left, right, product, UNIT << level)
        left, right, product = product, horizontal, out
