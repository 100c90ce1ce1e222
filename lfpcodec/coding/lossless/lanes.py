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

from lfpcodec.errors import ModelError
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import (
    Vector,
    clip,
    convert,
    filler,
    float_bits,
    from_float_bits,
    loader,
    shuffler,
    store,
)

LANES = 16

Floats = NDArray[np.float32]

load = loader(LANES)
fill = filler(LANES, float32)
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)

_load_one, _load_four = loader(1), loader(4)
_spread = shuffler([0] * LANES)
_join = shuffler(range(8))
_zip_low, _zip_high = (shuffler([at + lane for lane in (0, 8, 1, 9, 4, 12, 5, 13)]) for at in (0, 2))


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
    octave = convert(biased, np.int32)
    part = biased - convert(octave, np.float32)
    mantissa = (((part * 0.0135557 + 0.0520323) * part + 0.2413793) * part + 0.6930327) * part + 1.0
    return mantissa * from_float_bits(octave << 23)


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
def transpose(block: Floats, rows: int, out: Floats) -> None:
    """Writes a block's rows, which come in eights, as one row for each sample."""
    for row in range(0, rows, 8):
        for lane in range(0, LANES, 4):
            at = row * LANES + lane
            a = _join(_load_four(block, at), _load_four(block, at + 4 * LANES))
            b = _join(_load_four(block, at + LANES), _load_four(block, at + 5 * LANES))
            c = _join(_load_four(block, at + 2 * LANES), _load_four(block, at + 6 * LANES))
            d = _join(_load_four(block, at + 3 * LANES), _load_four(block, at + 7 * LANES))
            a, b, c, d, at = _zip_low(a, c), _zip_low(b, d), _zip_high(a, c), _zip_high(b, d), lane * rows + row
            store(out, at, _zip_low(a, b))
            store(out, at + rows, _zip_high(a, b))
            store(out, at + 2 * rows, _zip_low(c, d))
            store(out, at + 3 * rows, _zip_high(c, d))


@subroutine
def whole(value: Vector) -> Vector:
    """Rounds towards zero."""
    return convert(convert(value, np.int32), np.float32)


def check_arithmetic() -> None:
    """Some libraries change a thread's rounding or flush its subnormals, which would change the coded bits."""
    one, tiny = np.float32(1), np.float32(2.0**-126)
    if not (one + tiny == one == one - tiny and tiny / 2 * 2 == tiny):
        raise ModelError("another library has changed this process's floating-point mode, so coding wouldn't be exact")
