"""What `flow` does to whole planes: dense warping, blurring and mixing.

Planes here have a multiple of 4 rows and of 16 columns.
"""

from typing import NamedTuple

import numpy as np

from lfpcodec.coding.edges import MARGIN, frame_plane
from lfpcodec.coding.inter.estimation import Field
from lfpcodec.coding.inter.interpolation import TAPS
from lfpcodec.coding.picture import PEAK, Plane
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import clip, fill16, flatten, load16, scratch, shuffler, store
from lfpcodec.video.geometry import Geometry

FINE_BITS = 8
"""Vectors in `flow` are in 256ths of a luma sample."""


class Source(NamedTuple):
    """A plane to read from, with its edges repeated for `MARGIN` samples, and its subsampling."""

    framed: Plane
    subsampling: tuple[int, int]

    @property
    def plane(self) -> Plane:
        return self.framed[MARGIN:-MARGIN, MARGIN:-MARGIN]


def padded_width(geometry: Geometry) -> int:
    """The least width at which every plane has a multiple of 16 columns."""
    return geometry.width + -geometry.width % (16 << max(across for _, across in geometry.subsampling))


def make_source(plane: Plane, subsampling: tuple[int, int] = (0, 0)) -> Source:
    return Source(frame_plane(plane), subsampling)


_interleave = shuffler([lane // 2 + 16 * (lane % 2) for lane in range(32)])
_interleave_pairs = shuffler([lane // 4 * 2 + lane % 2 + 32 * (lane // 2 % 2) for lane in range(64)])
_row0, _row1, _row2, _row3 = (shuffler(range(row, 16, 4)) for row in range(4))


@subroutine
def read_field(field: Field, y: int, x: int) -> tuple[int, int]:
    """Interpolates a field at a position in 256ths of a cell, where 0 is the first cell's centre."""
    rows, columns, vectors = field.shape[0], field.shape[1], flatten(field)
    y, x = min(max(y, 0), (rows - 1) << 8), min(max(x, 0), (columns - 1) << 8)
    down, across = y & 255, x & 255
    first = np.uint64(2 * ((y >> 8) * columns + (x >> 8)))
    right, below, one = np.uint64(2 if across else 0), np.uint64(2 * columns if down else 0), np.uint64(1)
    both = down * across
    w0, w1, w2 = 65536 - 256 * (down + across) + both, 256 * across - both, 256 * down - both
    second, third, last = first + right, first + below, first + below + right
    sum_y = vectors[first] * w0 + vectors[second] * w1 + vectors[third] * w2 + vectors[last] * both
    sum_x = vectors[first + one] * w0 + vectors[second + one] * w1 + vectors[third + one] * w2
    return (sum_y + 32768) >> 16, (sum_x + vectors[last + one] * both + 32768) >> 16


@kernel
def _warp(framed: Plane, field: Field, down: int, across: int, out: Plane) -> None:
    rows, columns = out.shape
    stride, by_column = framed.shape[1], scratch(4 * 64, np.int32)
    step_y, step_x = 256 * field.shape[0] // rows, 256 * field.shape[1] // columns
    phases = scratch(4, np.int64)
    for row in range(0, rows, 4):
        for left in range(0, columns, 16):
            for block in range(4):
                column = left + 4 * block
                y, x = read_field(field, (row + 2) * step_y - 128, (column + 2) * step_x - 128)
                y = min(max(16 * row + ((y + (8 << down)) >> (4 + down)), -128), 16 * rows + 48)
                x = min(max(16 * column + ((x + (8 << across)) >> (4 + across)), -128), 16 * columns + 48)
                start = ((y >> 4) + MARGIN - 3) * stride + (x >> 4) + MARGIN - 3
                first = second = third = fourth = fill16(128)
                for tap in range(8):
                    weight, at = TAPS[y & 15, tap], start + tap * stride
                    first += load16(framed, at) * weight
                    second += load16(framed, at + stride) * weight
                    third += load16(framed, at + 2 * stride) * weight
                    fourth += load16(framed, at + 3 * stride) * weight
                store(
                    by_column,
                    64 * block,
                    _interleave_pairs(_interleave(first, second), _interleave(third, fourth)) >> 8,
                )
                phases[block] = x
            for block in range(4):
                sums = fill16(128)
                for tap in range(8):
                    sums += load16(by_column, 64 * block + 4 * tap) * TAPS[phases[block] & 15, tap]
                sums, at = clip(sums >> 8, 0, PEAK), row * columns + left + 4 * block
                store(out, at, _row0(sums, sums))
                store(out, at + columns, _row1(sums, sums))
                store(out, at + 2 * columns, _row2(sums, sums))
                store(out, at + 3 * columns, _row3(sums, sums))


def warp_densely(source: Source, field: Field, out: Plane | None = None) -> Plane:
    """Moves a plane along a field, which is interpolated to one vector for each four by four samples."""
    if out is None:
        out = np.empty(source.plane.shape, np.int16)
    _warp(source.framed, field, *source.subsampling, out)
    return out


@kernel
def blur(plane: Plane, down: int, across: int, out: Plane) -> None:
    """Filters by (1, 2, 1) / 4, with taps `down` rows or `across` columns apart. `out` is another plane."""
    rows, columns = plane.shape
    line = scratch(48, np.int16)
    for row in range(rows):
        above, below = max(row - down, 0) * columns, min(row + down, rows - 1) * columns
        for column in range(0, columns, 16):
            here = load16(plane, row * columns + column)
            if across and (column == 0 or column == columns - 16):
                store(line, 0, load16(plane, above + column - 16) if column else fill16(plane[row, 0]))
                store(line, 16, here)
                last = column == columns - 16
                store(line, 32, fill16(plane[row, columns - 1]) if last else load16(plane, above + column + 16))
                sides = load16(line, 16 - across) + load16(line, 16 + across)
            else:
                sides = load16(plane, above + column - across) + load16(plane, below + column + across)
            store(out, row * columns + column, (sides + here + here + 2) >> 2)


@kernel
def mix(first: Plane, second: Plane, share: int, out: Plane) -> None:
    """Goes `share` 256ths of the way from the first plane to the second."""
    for at in range(0, out.size, 16):
        start = load16(first, at)
        store(out, at, start + (((load16(second, at) - start) * share + 128) >> 8))
