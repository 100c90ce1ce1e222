"""Moves part of a float plane along a motion field. Each cell's window is twice its size, and fades into the next."""

from collections.abc import Callable
from functools import cache

import numpy as np

from lfpcodec.coding.inter.estimation import Field
from lfpcodec.coding.inter.interpolation import SUBPEL_BITS, TAPS
from lfpcodec.coding.lossless.lanes import LANES, Floats, fill, load
from lfpcodec.coding.lossless.syntax import Box
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import flatten, scratch, store

MAX_CELL = 16
_TAPS = TAPS.astype(np.float32) / np.float32(256)
_BEFORE, _AFTER = 3, 4  # the taps on each side
_PATCH_WIDTH = 2 * LANES
_PATCH_SIZE, _COLUMN_SIZE = ((2 * MAX_CELL + _BEFORE + _AFTER) * width for width in (_PATCH_WIDTH, LANES))


def warp(
    plane: Floats,
    bounds: Box,
    field: Field,
    cell: int,
    shifts: tuple[int, int],
    tile: Box,
    new_canvas: Callable[[int, int], Floats],
) -> Floats:
    """A tile of the moved plane, whose edges at `bounds` repeat for ever. `shifts` is its subsampling."""
    height, width = cell >> shifts[0], cell >> shifts[1]
    rows = np.arange(tile.top // height - 1, -(-(tile.top + tile.height) // height) + 1)
    columns = np.arange(tile.left // width - 1, -(-(tile.left + tile.width) // width) + 1)
    vectors = field.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
    if not vectors.any() and tile.within(bounds)[2:] == tile[2:]:
        return tile.of(plane)
    top, left = int(rows[0]) * height - height // 2, int(columns[0]) * width - width // 2
    canvas = new_canvas((len(rows) + 1) * height, (len(columns) + 1) * width + LANES)
    _paint(plane, bounds, vectors, shifts, (top, left), (height, width), (_window(height), _window(width)), canvas)
    return Box(tile.top - top, tile.left - left, tile.height, tile.width).of(canvas)


@cache
def _window(cell: int) -> Floats:
    """Weights in 64ths that rise smoothly over one cell and fall over the next, followed by zeros."""
    odd = 2 * np.arange(cell) + 1
    rise = (32 * odd**2 * (3 * cell - odd) + cell**3) // (2 * cell**3)
    weights: Floats = np.concatenate([rise, 64 - rise, np.zeros(LANES)]).astype(np.float32) / np.float32(64)
    return weights


@subroutine
def _filter(source: Floats, start: int, stride: int, step: int, phase: int, out: Floats, rows: int) -> None:
    """Filters 16 columns along the direction in which samples lie `step` apart. `start` is under the first tap."""
    taps = _TAPS[phase]
    t0, t1, t2, t3 = fill(taps[0]), fill(taps[1]), fill(taps[2]), fill(taps[3])
    t4, t5, t6, t7 = fill(taps[4]), fill(taps[5]), fill(taps[6]), fill(taps[7])
    for row in range(rows):
        at = start + row * stride
        value = load(source, at + _BEFORE * step)
        if phase:
            early = load(source, at) * t0 + load(source, at + step) * t1 + load(source, at + 2 * step) * t2 + value * t3
            late = load(source, at + 7 * step) * t7 + load(source, at + 6 * step) * t6
            value = early + (late + load(source, at + 5 * step) * t5 + load(source, at + 4 * step) * t4)
        store(out, row * LANES, value)


@subroutine
def _fetch(plane: Floats, bounds: Box, y: int, x: int, rows: int, out: Floats) -> None:
    """Interpolates `rows` of 16 samples, whose corner is at (y, x) in sixteenths."""
    top, left, tall = (y >> SUBPEL_BITS) - _BEFORE, (x >> SUBPEL_BITS) - _BEFORE, rows + _BEFORE + _AFTER
    bottom, right = bounds.top + bounds.height - 1, bounds.left + bounds.width - 1
    source, start, stride = flatten(plane), top * plane.shape[1] + left, plane.shape[1]
    if top < bounds.top or left < bounds.left or top + tall - 1 > bottom or left + LANES + _BEFORE + _AFTER - 1 > right:
        patch = scratch(_PATCH_SIZE, np.float32)
        for row in range(tall):
            line = min(max(top + row, bounds.top), bottom) * stride
            if bounds.left <= left <= right - _PATCH_WIDTH + 1:
                for column in range(0, _PATCH_WIDTH, LANES):
                    store(patch, row * _PATCH_WIDTH + column, load(source, line + left + column))
            else:
                for column in range(LANES + _BEFORE + _AFTER):
                    at = np.uint64(line + min(max(left + column, bounds.left), right))
                    patch[np.uint64(row * _PATCH_WIDTH + column)] = source[at]
        source, start, stride = patch, 0, _PATCH_WIDTH
    across = scratch(_COLUMN_SIZE, np.float32)
    _filter(source, start, stride, 1, x & 15, across, tall)
    _filter(across, 0, LANES, LANES, y & 15, out, rows)


@kernel
def _paint(
    plane: Floats,
    bounds: Box,
    vectors: Field,
    shifts: tuple[int, int],
    corner: tuple[int, int],
    cell: tuple[int, int],
    windows: tuple[Floats, Floats],
    canvas: Floats,
) -> None:
    """Adds each cell's weighted window to the canvas, whose `corner` in the plane is the first window's."""
    block, (height, width) = scratch(_COLUMN_SIZE, np.float32), cell
    for row in range(vectors.shape[0]):
        for column in range(vectors.shape[1]):
            y = (vectors[row, column, 0] >> shifts[0]) + (corner[0] + row * height << SUBPEL_BITS)
            x = (vectors[row, column, 1] >> shifts[1]) + (corner[1] + column * width << SUBPEL_BITS)
            for part in range(0, 2 * width, LANES):
                _fetch(plane, bounds, y, x + (part << SUBPEL_BITS), 2 * height, block)
                weights = load(windows[1], part)
                for line in range(2 * height):
                    at = (row * height + line) * canvas.shape[1] + column * width + part
                    store(canvas, at, load(canvas, at) + load(block, line * LANES) * (weights * windows[0][line]))
