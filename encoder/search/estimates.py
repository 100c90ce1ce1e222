"""A quick estimate of what a residual will cost to code, in bits and distortion together."""

import numpy as np
from numba import types
from numpy.typing import NDArray

from lfpcodec.coding.residual.blocks import Square
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import Vector, convert, fill16, float_bits, load8, loader, scratch, shuffler, store, total

KNEE = 3.0
"""The energy, in Lagrange multipliers, above which a coefficient is cheaper to code than to lose."""

_floats16, floats64 = loader(16, types.float32), loader(64, types.float32)
_swap1, _swap2, _swap4, _swap8, _swap16, _swap32 = (shuffler([at ^ 1 << bit for at in range(64)]) for bit in range(6))
_SIGNS = np.array([[-1 if at >> bit & 1 else 1 for at in range(64)] for bit in range(6)], np.float32)
_ONE = 0x3F800000


@subroutine
def hadamard(values: Vector) -> Vector:
    """The 8x8 Hadamard transform of 64 float lanes, with a gain of 8."""
    values = values * floats64(_SIGNS, 0) + _swap1(values, values)
    values = values * floats64(_SIGNS, 64) + _swap2(values, values)
    values = values * floats64(_SIGNS, 128) + _swap4(values, values)
    values = values * floats64(_SIGNS, 192) + _swap8(values, values)
    values = values * floats64(_SIGNS, 256) + _swap16(values, values)
    return values * floats64(_SIGNS, 320) + _swap32(values, values)


@subroutine
def residual_cost(target: NDArray[np.int16], block: NDArray[np.int16], size: int, multiplier: float) -> float:
    """The Lagrangian cost, in bits, of the difference between two squares whose size is a multiple of 8.

    A coefficient costs its energy while that is small, and the logarithm of it once it is worth coding. A float's
    bit pattern is that logarithm.
    """
    difference, scale, cost = scratch(64, np.float32), 1 / (64 * KNEE * multiplier), 0
    for top in range(0, size, 8):
        for left in range(0, size, 8):
            for row in range(8):
                at = (top + row) * size + left
                store(difference, 8 * row, load8(target, at) - load8(block, at))
            spectrum = hadamard(floats64(difference, 0))
            cost += total((float_bits(spectrum * spectrum * scale + 1) - _ONE) >> 8)
    return cost * (KNEE / (1 << 15))


@subroutine
def spectrum_cost(coefficients: Square, area: int, multiplier: float) -> float:
    """The same cost, of coefficients already transformed."""
    scale, sums = 1 / (KNEE * multiplier), fill16(0)
    for at in range(0, area, 16):
        values = _floats16(coefficients, at)
        sums += (float_bits(values * values * scale + 1) - _ONE) >> 8
    return float(total(sums)) * (KNEE / (1 << 15))


@subroutine
def subtract(target: Square, block: Square, out: Square, area: int) -> float:
    """Writes the difference of two blocks, and returns its energy."""
    sums = convert(fill16(0), np.float32)
    for at in range(0, area, 16):
        difference = _floats16(target, at) - _floats16(block, at)
        store(out, at, difference)
        sums += difference * difference
    return float(total(sums))
