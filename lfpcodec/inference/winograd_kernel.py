"""The kernel for 3x3 convolutions by Winograd's F(4x4, 3x3), and for 1x1 convolutions, which need no transforms.

A tile's 6x6 inputs give 4x4 outputs with 36 products where the plain sum has 144 (Lavin and Gray, "Fast Algorithms
for Convolutional Neural Networks", 2016). It is exact in integers:

- A transformed input is at most 100 * 255, and a transformed weight 144 * 64, so both fit in int16.
- The weights' transform is scaled by 24 each way to clear its fractions, so a result is 576 = 9 * 64 times the sum.
- int32 arithmetic wraps, but is right modulo 2**32, where 9 has an inverse. That leaves 64 times the sum, which fits
  because a valid network's sums are below 2**24.

Work goes by blocks, of `TILES` tiles or `BLOCK_PIXELS` single pixels, whose intermediate values stay in the cache.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from lfpcodec.inference.network import Array
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import (
    Vector,
    clip,
    convert,
    filler,
    flatten,
    float_bits,
    loader,
    maximum,
    pair_multiplier,
    scratch,
    store,
)

LANES = 16
TILES = 12
POSITIONS = 36
BLOCK_PIXELS = POSITIONS * TILES
BLOCK_VALUES = BLOCK_PIXELS * LANES

WEIGHT_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 12]], np.int16)
"""24 times the paper's G. The last row is halved to fit int16, and `_transform_sums` doubles it."""
BIAS_POSITION = 7
"""The sum at row 1 and column 1 goes once into each of a tile's results."""
GAIN_BITS = 6
_INVERSE_OF_NINE = pow(9, -1, 1 << 32)

_ROUNDER = np.float32(3 << 22)
"""Adding this rounds a float32 half to even, and leaves the integer in its low bits."""
_ROUNDER_BITS = int(_ROUNDER.view(np.int32))
_STEP = TILES * LANES
_CORNER_VALUES = 3 * TILES
"""Each tile's first pixel, then each one's row, then each one's column."""

_load, _shorts, _fill_shorts = loader(LANES), loader(LANES, types.int16), filler(LANES, types.int16)
_multiply_pairs = pair_multiplier(LANES)


class Filters(NamedTuple):
    """A convolution with at least `LANES` inputs and outputs. `channel_order` gives the order of both."""

    weights: Array
    """int16 [groups of outputs, `POSITIONS` if tiled or else 1, pairs of inputs, LANES, 2]."""
    bias: Array
    """int32 [groups, positions, LANES]: where each sum starts."""
    scale: Array
    """float32 [groups, LANES], powers of two."""
    tiled: bool
    padding: int
    zero_point: int
    sum_offset: int
    """What to add to the sum of the result's and the term's codes, if there is a term."""


def channel_order(count: int) -> Array:
    """[groups, LANES]. Groups are cut from the end, so the last is the only one that may end with repeats."""
    return np.maximum(np.arange(count - LANES, -LANES, -LANES), 0)[:, None] + np.arange(LANES)


@kernel
def convolve_blocks(
    filters: Filters, source: Array, term: Array, result: Array, space: Array, first: int, stop: int
) -> None:
    """`source` and `result` are uint8 [batch, rows, columns, channels]. `term` is the result's size and flat, or empty.

    `space` is int16, with `BLOCK_VALUES` for each group of inputs and `LANES` to spare. Like a group's sums, a group's
    values are [POSITIONS, TILES, LANES].
    """
    batch, rows, columns, inputs = source.shape
    outputs = result.shape[3]
    groups, positions, pairs = filters.weights.shape[:3]
    weights, codes, target = flatten(filters.weights), flatten(source), flatten(result)
    values = space[(-np.int64(space.ctypes.data) >> 1) & (LANES - 1) :]  # so that no vector straddles cache lines
    sums, corners = scratch(BLOCK_VALUES, np.int32), scratch(_CORNER_VALUES, np.int64)
    across, down = (columns + 3) >> 2, (rows + 3) >> 2
    for block in range(first, stop):
        if filters.tiled:
            start, used = block * TILES, POSITIONS
            count = min(TILES, batch * down * across - start)
            for tile in range(count):
                band, left = (start + tile) // across, 4 * ((start + tile) % across)
                top = 4 * (band % down)
                corners[tile] = (band // down * rows + top) * columns + left
                corners[TILES + tile], corners[2 * TILES + tile] = top, left
        else:
            start = block * BLOCK_PIXELS
            count = min(BLOCK_PIXELS, batch * rows * columns - start)
            used = (count + TILES - 1) // TILES
        for group in range((inputs + LANES - 1) // LANES):
            channel, base = max(inputs - (group + 1) * LANES, 0), group * BLOCK_VALUES
            if not filters.tiled:
                for pixel in range(count):
                    store(values, base + pixel * LANES, _shorts(codes, (start + pixel) * inputs + channel))
                continue
            for tile in range(count):
                top, left = corners[TILES + tile] - 1, corners[2 * TILES + tile] - 1
                for row in range(6):
                    at = (corners[tile] + (row - 1) * columns - 1) * inputs + channel
                    to, inside = base + tile * LANES + 6 * row * _STEP, 0 <= top + row < rows
                    if inside and 0 <= left <= columns - 6:
                        _transform_inputs(codes, at, inputs, values, to, _STEP)
                        continue
                    for column in range(6):
                        pixel_values = _fill_shorts(filters.padding)
                        if inside and 0 <= left + column < columns:
                            pixel_values = _shorts(codes, at + column * inputs)
                        store(values, to + column * _STEP, pixel_values)
                    _transform_inputs(values, to, _STEP, values, to, _STEP)
            for at in range(base, base + 6 * _STEP, LANES):
                _transform_inputs(values, at, 6 * _STEP, values, at, 6 * _STEP)
        for group in range(groups):
            for position in range(used):
                entry = (group * positions + min(position, positions - 1)) * LANES
                for at in range(position * _STEP, position * _STEP + min(count, TILES) * LANES, 6 * LANES):
                    _multiply(weights, 2 * pairs * entry, pairs, _load(filters.bias, entry), values, sums, at)
            channel, scale = max(outputs - (group + 1) * LANES, 0), _load(filters.scale, group * LANES)
            if not filters.tiled:
                for pixel in range(count):
                    total, to = _load(sums, pixel * LANES), (start + pixel) * outputs + channel
                    _requantise(total, scale, filters.zero_point, filters.sum_offset, term, target, to)
                continue
            for at in range(0, 6 * _STEP, LANES):
                _transform_sums(sums, at, 6 * _STEP)
            for tile in range(count):
                for row in range(min(4, rows - corners[TILES + tile])):
                    at, to = tile * LANES + 6 * row * _STEP, (corners[tile] + row * columns) * outputs + channel
                    _transform_sums(sums, at, _STEP)
                    for column in range(min(4, columns - corners[2 * TILES + tile])):
                        total = _load(sums, at + column * _STEP) * _INVERSE_OF_NINE
                        _requantise(total, scale, filters.zero_point, filters.sum_offset, term, target, to)
                        to += outputs


@subroutine
def _transform_inputs(source: Array, at: int, step: int, target: Array, to: int, stride: int) -> None:
    """Multiplies six vectors by the paper's B."""
    a, b, c = _shorts(source, at), _shorts(source, at + step), _shorts(source, at + 2 * step)
    d, e, f = _shorts(source, at + 3 * step), _shorts(source, at + 4 * step), _shorts(source, at + 5 * step)
    even, odd, outer, inner = e - (c << 2), d - (b << 2), e - c, d - b
    store(target, to, ((a - c) << 2) + outer)
    store(target, to + stride, even + odd)
    store(target, to + 2 * stride, even - odd)
    store(target, to + 3 * stride, outer + (inner << 1))
    store(target, to + 4 * stride, outer - (inner << 1))
    store(target, to + 5 * stride, f - d - (inner << 2))


@subroutine
def _multiply(weights: Array, offset: int, pairs: int, bias: Vector, values: Array, sums: Array, to: int) -> None:
    """One group's sums for six tiles, which fill AVX2's registers."""
    a = b = c = d = e = f = bias
    for pair in range(pairs):
        at = to + 2 * pair + (pair >> 3) * (BLOCK_VALUES - LANES)
        a += _multiply_pairs(weights, offset, values, at)
        b += _multiply_pairs(weights, offset, values, at + LANES)
        c += _multiply_pairs(weights, offset, values, at + 2 * LANES)
        d += _multiply_pairs(weights, offset, values, at + 3 * LANES)
        e += _multiply_pairs(weights, offset, values, at + 4 * LANES)
        f += _multiply_pairs(weights, offset, values, at + 5 * LANES)
        offset += 2 * LANES
    store(sums, to, a)
    store(sums, to + LANES, b)
    store(sums, to + 2 * LANES, c)
    store(sums, to + 3 * LANES, d)
    store(sums, to + 4 * LANES, e)
    store(sums, to + 5 * LANES, f)


@subroutine
def _transform_sums(sums: Array, at: int, step: int) -> None:
    """Multiplies six vectors by the paper's A, and writes the results over the first four."""
    a, b, c = _load(sums, at), _load(sums, at + step), _load(sums, at + 2 * step)
    d, e, f = _load(sums, at + 3 * step), _load(sums, at + 4 * step), _load(sums, at + 5 * step)
    near_sum, near_difference, far_sum, far_difference = b + c, b - c, d + e, d - e
    store(sums, at, a + near_sum + far_sum)
    store(sums, at + step, near_difference + (far_difference << 1))
    store(sums, at + 2 * step, near_sum + (far_sum << 2))
    store(sums, at + 3 * step, near_difference + (far_difference << 3) + (f << 1))


@subroutine
def _requantise(
    total: Vector, scale: Vector, zero_point: int, sum_offset: int, term: Array, result: Array, at: int
) -> None:
    scaled = maximum(convert(total, np.float32) * scale, -256.0)  # exact, as a total has 24 significant bits at most
    rounded = float_bits(scaled + _ROUNDER) - (_ROUNDER_BITS - zero_point)
    codes = convert(clip(rounded, -32768, 32767), np.int16)
    if len(term):
        codes = clip(codes, 0, 255) + _shorts(term, at) + sum_offset
    store(result, at, clip(codes, 0, 255))
