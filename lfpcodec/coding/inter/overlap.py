"""Overlapped blocks: neighbouring predictions fade into each other across one cell."""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import CELL, Field
from lfpcodec.coding.inter.interpolation import BLOCK_AREA, BLOCK_CAPACITY, SUBPEL_BITS, Block, interpolate
from lfpcodec.coding.picture import PEAK, Plane
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import load8, scratch, store

Canvas = NDArray[np.int32]
"""Weighted sums of samples, times 4096, with a margin of one cell on every side and two on the right."""

# A block's weight, out of 64, as it fades in over 8, 4 or 2 samples. The row is the plane's subsampling.
_FADES = np.array([[3, 9, 17, 27, 37, 47, 55, 61], [6, 22, 42, 58, 0, 0, 0, 0], [14, 50, 0, 0, 0, 0, 0, 0]], np.int32)


def new_canvas(shape: tuple[int, ...]) -> Canvas:
    """An empty canvas for a plane of this shape."""
    return np.zeros((shape[0] + 2 * CELL, shape[1] + 3 * CELL), np.int32)


def read_canvas(canvas: Canvas, low: int = 0) -> Plane:
    """The finished plane, limited to the range from `low` to PEAK."""
    plane = np.empty((canvas.shape[0] - 2 * CELL, canvas.shape[1] - 3 * CELL), np.int16)
    _read_canvas(canvas, plane, low)
    return plane


@kernel
def _read_canvas(canvas: Canvas, plane: Plane, low: int) -> None:
    for row in range(plane.shape[0]):
        line, out = canvas[row + CELL, CELL:], plane[row]
        for column in range(len(out)):
            out[column] = min(max((line[column] + 2048) >> 12, low), PEAK)


@subroutine
def _fill_weights(weights: NDArray[np.int32], start: int, length: int, limit: int, subsampling: int) -> None:
    """A window's weights along one axis. It doesn't fade at the plane's edges, where it has no neighbour."""
    fade = CELL >> subsampling
    for at in range(length + 8):
        weights[at] = 64 if at < length else 0
    for at in range(fade):
        if start > 0:
            weights[at] = _FADES[subsampling, at]
        if start + length < limit:
            weights[length - 1 - at] = _FADES[subsampling, at]


@subroutine
def window(top: int, left: int, size: int, subsampling: tuple[int, int]) -> tuple[int, int, int, int]:
    """The top, left, height and width in a plane of a square luma block and its overlap."""
    down, across = subsampling
    return (top - CELL // 2) >> down, (left - CELL // 2) >> across, (size + CELL) >> down, (size + CELL) >> across


@subroutine
def fetch(
    plane: Plane, area: tuple[int, int, int, int], y: int, x: int, subsampling: tuple[int, int], out: Block
) -> None:
    """Reads a window displaced by a luma vector. Rows of `out` are the window's width rounded up to 8."""
    top, left, height, width = area
    down, across = subsampling
    y, x = (y + (1 << down >> 1)) >> down, (x + (1 << across >> 1)) >> across
    interpolate(plane, (top << SUBPEL_BITS) + y, (left << SUBPEL_BITS) + x, out, height, (width + 7) & -8)


@subroutine
def paint(canvas: Canvas, area: tuple[int, int, int, int], subsampling: tuple[int, int], block: Block) -> None:
    """Adds a fetched window to the canvas."""
    top, left, height, width = area
    row_weights, column_weights = scratch(BLOCK_CAPACITY, np.int32), scratch(BLOCK_CAPACITY, np.int32)
    _fill_weights(row_weights, top, height, canvas.shape[0] - 2 * CELL, subsampling[0])
    _fill_weights(column_weights, left, width, canvas.shape[1] - 3 * CELL, subsampling[1])
    stride = (width + 7) & -8
    for row in range(height):
        for column in range(0, stride, 8):
            at = (top + CELL + row) * canvas.shape[1] + left + CELL + column
            weights = load8(column_weights, column) * row_weights[row]
            store(canvas, at, load8(canvas, at) + load8(block, row * stride + column) * weights)


@kernel
def _warp(plane: Plane, field: Field, subsampling: tuple[int, int], canvas: Canvas) -> None:
    block = scratch(BLOCK_AREA, np.int16)
    for row in range(field.shape[0]):
        for column in range(field.shape[1]):
            area = window(row * CELL, column * CELL, CELL, subsampling)
            fetch(plane, area, field[row, column, 0], field[row, column, 1], subsampling, block)
            paint(canvas, area, subsampling, block)


def warp(plane: Plane, field: Field, subsampling: tuple[int, int] = (0, 0)) -> Plane:
    """Moves a plane along a luma motion field, with overlapped cells."""
    canvas = new_canvas((field.shape[0] * CELL >> subsampling[0], field.shape[1] * CELL >> subsampling[1]))
    _warp(plane, field, subsampling, canvas)
    return np.ascontiguousarray(read_canvas(canvas)[: plane.shape[0], : plane.shape[1]])
