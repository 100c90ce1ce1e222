"""Prediction of a block from the decoded samples around it."""

import numpy as np

from lfpcodec.coding.entropy.quadtree import is_earlier
from lfpcodec.coding.picture import GREY, PEAK, Plane
from lfpcodec.coding.residual.blocks import AREA_CAPACITY, SIZE_CAPACITY, UNIT, Square, copy_block, load4, read_block
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import clip, load8, scratch, shuffler, store

INTER, PLANAR, DC, FROM_GUIDE, FIRST_ANGLE = range(5)
"""A block's modes. Angles run from the bottom left, through the top left, to the top right."""
HORIZONTAL, DIAGONAL, VERTICAL, MODES = FIRST_ANGLE + 8, FIRST_ANGLE + 16, FIRST_ANGLE + 24, FIRST_ANGLE + 33

EDGE_LENGTH = 4 * SIZE_CAPACITY + 1
_LINE_LENGTH = 3 * SIZE_CAPACITY + 16
_PADDED_AREA = AREA_CAPACITY + 8
_join = shuffler(range(8))
_column0, _column1, _column2, _column3 = (shuffler(range(first, 16, 4)) for first in range(4))

_SLOPES = np.array([-32, -26, -20, -16, -12, -8, -4, -2, 0, 2, 4, 8, 12, 16, 20, 26, 32])  # in 32nds
_FADE = np.array([[32 >> min(2 * at >> scale, 6) for at in range(SIZE_CAPACITY)] for scale in (0, 1, 1, 2)], np.int32)
_RAMP = np.arange(1, SIZE_CAPACITY + 1, dtype=np.int32)


def _angular_taps() -> Square:
    """[smooth, phase, 4], in 256ths: a cubic, and a quadratic spline that also smooths."""
    t = np.arange(32)
    cubic = np.stack([-t * (32 - t) ** 2, 0 * t, t * (1024 + 128 * t - 3 * t * t), -t * t * (32 - t)], axis=1)
    taps = np.stack([(cubic + 128) >> 8, np.stack([64 - 2 * t, 0 * t, 64 + 2 * t, 2 * t], axis=1)])
    taps[..., 1] = 256 - taps.sum(axis=2)
    return taps.astype(np.int32)


_TAPS = _angular_taps()


@subroutine
def gather_edge(plane: Plane, top: int, left: int, size: int, root: int, edge: Square) -> None:
    """Reads 4 * size + 1 samples, from the bottom left up to the corner and on to the top right.

    The nearest decoded sample stands in for any that is outside the plane or not yet decoded, when roots are
    `root` samples a side.
    """
    rows, columns = plane.shape
    corner = 2 * size
    below = min(corner, rows - top) if left and is_earlier(top + size, left - 1, top, left, root) else size
    beyond = min(corner, columns - left) if top and is_earlier(top - 1, left + size, top, left, root) else size
    edge[corner] = plane[max(top - 1, 0), max(left - 1, 0)] if top or left else GREY
    for at in range(corner):
        edge[corner - 1 - at] = plane[top + min(at, below - 1), left - 1] if left else edge[corner]
        edge[corner + 1 + at] = plane[top - 1, left + min(at, beyond - 1)] if top else edge[corner]


@subroutine
def _predict_smooth(edge: Square, level: int, planar: bool, out: Square) -> None:
    """Planar or DC prediction, drawn towards the edge samples near the edges."""
    size = UNIT << level
    corner, mean = 2 * size, size
    for at in range(size):
        mean += edge[corner + 1 + at] + edge[corner - 1 - at]
    for row in range(size):
        beside = edge[corner - 1 - row]
        for column in range(0, size, 4):
            above, ramp = load4(edge, corner + 1 + column), load4(_RAMP, column)
            if planar:
                sums = above * (size - 1 - row) + ramp * (edge[3 * size + 1] - beside)
                sums += edge[size - 1] * (row + 1) + beside * size + size
            else:
                sums = ramp * 0 + mean
            value = sums >> (level + 3)
            pull = (above - value) * _FADE[level, row] - (value - beside) * load4(_FADE[level], column)
            store(out, row * size + column, value + ((pull + 32) >> 6))


@subroutine
def _predict_angular(edge: Square, level: int, mode: int, out: Square) -> None:
    """Modes nearer the horizontal are the vertical ones transposed."""
    size, side = UNIT << level, 1 if mode >= DIAGONAL else -1
    corner, index = 2 * size, abs(mode - DIAGONAL)
    slope, line, rows = _SLOPES[index], scratch(_LINE_LENGTH, np.int32), scratch(_PADDED_AREA, np.int32)
    origin = size + 1
    for at in range(corner + 10 if slope > 0 else size + 10):
        line[origin + at] = edge[corner + side * min(at, corner)]
    reach = 8192 // max(abs(slope), 1)  # 256ths of a sample along the other edge, for each along this one
    for at in range(1, 2 - (min(slope, 0) * size >> 5)):
        line[origin - at] = edge[corner - side * min((at * reach + 128) >> 8, size)]
    smooth = int(abs(index - 8) > (8, 7, 1, 0)[level])
    for row in range(size):
        shift = (row + 1) * slope
        taps, start = _TAPS[smooth, shift & 31], origin + (shift >> 5)
        for column in range(0, size, 8):
            at = start + column
            sums = load8(line, at) * taps[0] + load8(line, at + 1) * taps[1] + load8(line, at + 2) * taps[2]
            value = (sums + load8(line, at + 3) * taps[3] + 128) >> 8
            if slope == 0:
                value += (load8(_FADE[level], column) * (edge[corner - side * (row + 1)] - edge[corner]) + 32) >> 6
            store(rows, row * size + column, clip(value, 0, PEAK))
        if slope >= 12:  # the line through a sample also meets the other edge
            for column in range(min(size, 3 << level)):
                far = edge[corner - side * min(row + 1 + (((column + 1) * reach + 128) >> 8), corner)]
                rows[row * size + column] += ((far - rows[row * size + column]) * _FADE[level, column] + 32) >> 6
    if side > 0:
        copy_block(rows, out, size * size)
    else:
        for top in range(0, size, 4):
            for left in range(0, size, 4):
                at = left * size + top
                upper = _join(load4(rows, at), load4(rows, at + size))
                lower = _join(load4(rows, at + 2 * size), load4(rows, at + 3 * size))
                at = top * size + left
                store(out, at, _column0(upper, lower))
                store(out, at + size, _column1(upper, lower))
                store(out, at + 2 * size, _column2(upper, lower))
                store(out, at + 3 * size, _column3(upper, lower))


@subroutine
def _predict_from_guide(edge: Square, guide: Plane, top: int, left: int, size: int, out: Square) -> None:
    """Fits a line from the guide's samples to this plane's along the edge, and applies it to the guide's block."""
    known = scratch(EDGE_LENGTH, np.int32)
    gather_edge(guide, top, left, size, size, known)  # the roots' size only matters to samples that it ignores
    sum_x = sum_y = sum_xx = sum_xy = 0
    for at in range(size, 3 * size + 1):
        x, y = known[at] + 0, edge[at] + 0
        sum_x, sum_y, sum_xx, sum_xy = sum_x + x, sum_y + y, sum_xx + x * x, sum_xy + x * y
    count = 2 * size + 1
    variance = count * sum_xx - sum_x * sum_x + count * count * 8192
    slope = min(max(((count * sum_xy - sum_x * sum_y) << 10) // variance, -4096), 4096)
    read_block(guide, top, left, size, out)
    for at in range(0, size * size, 8):
        store(out, at, clip(((load8(out, at) - sum_x // count) * slope >> 10) + sum_y // count, 0, PEAK))


@subroutine
def predict_intra(edge: Square, guide: Plane, top: int, left: int, level: int, mode: int, out: Square) -> None:
    """Predicts a block from its `gather_edge`. The guide is decoded luma at this plane's size."""
    if mode >= FIRST_ANGLE:
        _predict_angular(edge, level, mode, out)
    elif mode == FROM_GUIDE:
        _predict_from_guide(edge, guide, top, left, UNIT << level, out)
    else:
        _predict_smooth(edge, level, mode == PLANAR, out)
