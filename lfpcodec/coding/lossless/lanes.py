"""Float32 arithmetic on 16 samples at a time, with the same bits on every platform.

Only operations that IEEE 754 defines to the last bit are used: + - * /, square roots, comparisons and conversions.
Each lane does them in the order written, since LLVM neither fuses nor reorders them without `fastmath`. Exponentials
and logarithms are built from those here. `clip` turns a NaN into its lower limit, and precedes every conversion to an
integer.

A block is a flat array of rows, each of which holds one quantity for 16 samples.
"""

import math

import numpy as np
from numba import float32
from numpy.typing import NDArray

from lfpcodec.coding.jit import subroutine
from lfpcodec.coding.simd import (
    Vector,
    clip,
    convert,
    filler,
    float_bits,
    from_float_bits,
    loader,
    scratch,
    shuffler,
    store,
)

LANES = 16
BATCH = 128
"""The most samples that are coded between two steps of learning."""

Floats = NDArray[np.float32]

load = loader(LANES)
fill = filler(LANES, float32)
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)

_load_one = loader(1)
_spread = shuffler([0] * LANES)
_zip_low, _zip_high = (shuffler([lane + half for lane in range(at, at + 8) for half in (0, LANES)]) for at in (0, 8))


def aligned_zeros(*shape: int) -> Floats:
    """An array that starts on a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + LANES, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + size].reshape(shape)


@subroutine
def power_of_two(exponent: Vector) -> Vector:
    """2**exponent within 1e-5, for exponents that are limited to ±40. It is continuous."""
    biased = clip(exponent, -40.0, 40.0) + 127.0
    whole = convert(biased, np.int32)
    part = biased - convert(whole, np.float32)
    return ((((part * 0.0135557 + 0.0520323) * part + 0.2413793) * part + 0.6930327) * part + 1.0) * from_float_bits(
        whole << 23
    )


@subroutine
def rough_log(value: Vector) -> Vector:
    """The base-2 logarithm of a positive number, with straight lines between the powers of two."""
    return convert(float_bits(value), np.float32) * 2.0**-23 - 127.0


@subroutine
def multiply(
    left: Floats, steps: tuple[int, int], right: Floats, stride: int, out: Floats, shape: tuple[int, int, int]
) -> None:
    """A matrix product of `shape` (rows, terms, columns). Rows come in fours, and columns in sixteens.

    `left[row, term]` is at `row * steps[0] + term * steps[1]`. Rows lie `stride` apart in `right`, and abut in `out`.
    """
    (down, across), (rows, terms, columns) = steps, shape
    for column in range(0, columns, LANES):
        for row in range(0, rows, 4):
            a = b = c = d = fill(0.0)
            for term in range(terms):
                values, at = load(right, term * stride + column), row * down + term * across
                first, second = _load_one(left, at), _load_one(left, at + down)
                third, fourth = _load_one(left, at + 2 * down), _load_one(left, at + 3 * down)
                a += values * _spread(first, first)
                b += values * _spread(second, second)
                c += values * _spread(third, third)
                d += values * _spread(fourth, fourth)
            at = row * columns + column
            store(out, at, a)
            store(out, at + columns, b)
            store(out, at + 2 * columns, c)
            store(out, at + 3 * columns, d)


@subroutine
def transpose(source: Floats, start: int, stride: int, out: Floats, out_start: int, out_stride: int) -> None:
    """Transposes a square of 16 by 16. Four perfect shuffles of its 256 values do that."""
    even, odd = scratch(256, np.float32), scratch(256, np.float32)
    for row in range(8):
        upper, lower = load(source, start + row * stride), load(source, start + (row + 8) * stride)
        store(odd, 32 * row, _zip_low(upper, lower))
        store(odd, 32 * row + 16, _zip_high(upper, lower))
    for row in range(8):
        upper, lower = load(odd, 16 * row), load(odd, 16 * row + 128)
        store(even, 32 * row, _zip_low(upper, lower))
        store(even, 32 * row + 16, _zip_high(upper, lower))
    for row in range(8):
        upper, lower = load(even, 16 * row), load(even, 16 * row + 128)
        store(odd, 32 * row, _zip_low(upper, lower))
        store(odd, 32 * row + 16, _zip_high(upper, lower))
    for row in range(8):
        upper, lower = load(odd, 16 * row), load(odd, 16 * row + 128)
        store(out, out_start + 2 * row * out_stride, _zip_low(upper, lower))
        store(out, out_start + (2 * row + 1) * out_stride, _zip_high(upper, lower))
