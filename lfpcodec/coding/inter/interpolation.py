"""Reading a block of a plane at a fractional position."""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.picture import Plane
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import flatten, load8, minimum, scratch, store

SUBPEL_BITS = 4
"""Positions and vectors are in sixteenths of a sample."""

BLOCK_CAPACITY = 80
BLOCK_AREA = BLOCK_CAPACITY * BLOCK_CAPACITY
_PATCH_AREA = (BLOCK_CAPACITY + 7) * (BLOCK_CAPACITY + 8)

Block = NDArray[np.int16]
"""A flat buffer of rows."""


def _sinc_taps() -> NDArray[np.int32]:
    """[16, 8]: a windowed sinc for each phase. Each row sums to 256."""
    distance = np.arange(-3, 5) - np.arange(16)[:, None] / 16
    exact = np.sinc(distance) * np.sinc(distance / 4.2)
    running = np.rint(256 * np.cumsum(exact, axis=1) / exact.sum(axis=1, keepdims=True))
    return np.array(np.diff(running, prepend=0), np.int32)


TAPS = _sinc_taps()


@subroutine
def _filter(source: Block, start: int, stride: int, step: int, phase: int, out: Block, height: int, width: int) -> None:
    """Filters along the direction in which samples lie `step` apart. `start` is under the fourth tap."""
    if phase == 0:
        for row in range(height):
            for column in range(0, width, 8):
                store(out, row * width + column, load8(source, start + row * stride + column))
        return
    taps = TAPS[phase]
    t0, t1, t2, t3, t4, t5, t6, t7 = taps[0], taps[1], taps[2], taps[3], taps[4], taps[5], taps[6], taps[7]
    for row in range(height):
        for column in range(0, width, 8):
            at = start + row * stride + column
            near = load8(source, at) * t3 + load8(source, at + step) * t4
            near += load8(source, at - step) * t2 + load8(source, at + 2 * step) * t5
            far = load8(source, at - 2 * step) * t1 + load8(source, at + 3 * step) * t6
            far += load8(source, at - 3 * step) * t0 + load8(source, at + 4 * step) * t7
            store(out, row * width + column, minimum((near + far + 128) >> 8, 32767))


@subroutine
def interpolate(plane: Plane, y: int, x: int, out: Block, height: int, width: int) -> None:
    """Writes the block whose corner is at (y, x), in sixteenths, as `height` rows of `width` samples.

    The width is a multiple of 8, and neither side is over BLOCK_CAPACITY. The plane's edges repeat for ever, so any
    position is safe. Samples may overshoot the working range, and are clipped only to 16 bits.
    """
    rows, columns = plane.shape
    top, left, phase_y, phase_x = y >> SUBPEL_BITS, x >> SUBPEL_BITS, y & 15, x & 15
    source, start, stride = flatten(plane), top * columns + left, columns
    if top < 3 or left < 3 or top + height + 4 > rows or left + width + 4 > columns:
        patch, stride = scratch(_PATCH_AREA, np.int16), width + 8
        for row in range(height + 7):
            line = min(max(top + row - 3, 0), rows - 1) * columns
            for column in range(0, stride, 8):
                first = left + column - 3
                if 0 <= first <= columns - 8:
                    store(patch, row * stride + column, load8(source, line + first))
                else:
                    for lane in range(8):
                        patch[row * stride + column + lane] = source[line + min(max(first + lane, 0), columns - 1)]
        source, start = patch, 3 * stride + 3
    if phase_x and phase_y:
        across = scratch(_PATCH_AREA, np.int16)
        _filter(source, start - 3 * stride, stride, 1, phase_x, across, height + 7, width)
        source, start, stride = across, 3 * width, width
    _filter(source, start, stride, stride if phase_y else 1, phase_y or phase_x, out, height, width)
