"""The order in which a plane's samples are coded, and the sheared storage that makes that order quick.

Front t holds the samples with `column + slope * row == t`. They don't depend on each other, so they share vectors.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.jit import kernel, subroutine
from lfpcodec.coding.lossless.lanes import BATCH, LANES, Floats, aligned_zeros, load, transpose
from lfpcodec.coding.simd import flatten, store

REACH = 4
"""No tap lies further than this from its sample, along either axis."""

FRONT, ROW, COUNT, BLOCK, DROPPED, PARITY = range(6)
"""A batch: its front, first row and length; its first block's place in the front; how many rows lower the front
starts than the last one; and 0 and 1 by turns for successive fronts."""


class Sheet(NamedTuple):
    """Guides, sheared: (row, column) lies at [guide, (column + slope * row) % fronts, row + REACH]."""

    values: Floats  # [guides, fronts, rows with margins]
    height: int
    width: int
    slope: int


def new_sheet(guides: int, shape: tuple[int, int], slope: int) -> Sheet:
    fronts, rows = (-(-(side + 2 * REACH) // LANES) * LANES for side in reversed(shape))
    return Sheet(aligned_zeros(guides, fronts, rows + LANES | LANES), *shape, slope)


@lru_cache(maxsize=8)
def list_batches(height: int, width: int, slope: int) -> NDArray[np.int64]:
    """[batches, 6], in coding order."""
    fronts = np.arange(width + slope * (height - 1))
    first, end = np.maximum(-((width - 1 - fronts) // slope), 0), np.minimum(fronts // slope + 1, height)
    fronts, first, end = (values[first < end] for values in (fronts, first, end))
    parts = -((first - end) // BATCH)
    index = np.repeat(np.arange(len(fronts)), parts)
    length = -((first - end) // (parts * LANES))[index] * LANES  # a front's batches are about equally long
    skipped = (np.arange(len(index)) - (np.cumsum(parts) - parts)[index]) * length
    rows = first[index] + skipped
    counts = np.minimum(end[index] - rows, length)
    dropped = np.diff(first, prepend=0)[index]
    return np.stack([fronts[index], rows, counts, skipped // LANES, dropped, index & 1], axis=1).astype(np.int64)


@kernel
def _shear(plane: NDArray[np.int32], mapping: tuple[float, float], sheet: Sheet, guide: int, lines: Floats) -> None:
    (offset, gain), (_, fronts, stride) = mapping, sheet.values.shape
    out = flatten(sheet.values[guide])
    for top in range(0, sheet.height + 2 * REACH, LANES):
        for lane in range(LANES):
            row = top + lane - REACH
            source, line = plane[min(max(row, 0), sheet.height - 1)], lines[LANES * fronts :]
            for column in range(REACH):
                line[column] = source[0]
            inside = line[REACH:]
            for column in range(sheet.width):
                inside[column] = source[column]
            for column in range(sheet.width + REACH, fronts):
                line[column] = source[sheet.width - 1]
            for at in range(0, fronts, LANES):
                store(line, fronts + at, load(line, at))
            turn = (REACH - sheet.slope * row) % fronts
            for at in range(0, fronts, LANES):
                store(lines, lane * fronts + at, (load(line, turn + at) - offset) * gain)
        for front in range(0, fronts, LANES):
            transpose(lines, front, fronts, out, front * stride + top, stride)


def shear(plane: NDArray[Any], offset: float, gain: float, sheet: Sheet, guide: int) -> None:
    """Stores `(plane - offset) * gain` as a guide, with its edges repeated."""
    lines = np.empty((LANES + 2) * sheet.values.shape[1], np.float32)
    _shear(plane.astype(np.int32, order="C"), (float(offset), float(gain)), sheet, guide, lines)


@subroutine
def _repeat(sheet: Sheet, guides: int, source: tuple[int, int], corner: tuple[int, int], size: tuple[int, int]) -> None:
    values, fronts = sheet.values, sheet.values.shape[1]
    origin = (source[1] + sheet.slope * source[0]) % fronts
    for row in range(corner[0], corner[0] + size[0]):
        front = (corner[1] + sheet.slope * row) % fronts
        for _ in range(size[1]):
            for guide in range(guides):
                values[guide, front, row + REACH] = values[guide, origin, source[0] + REACH]
            front = front + 1 if front + 1 < fronts else 0


@subroutine
def extend_edges(sheet: Sheet, guides: int, front: int, first: int, count: int) -> None:
    """Copies a coded batch's samples that lie on the plane's edges outwards, in the first `guides` guides."""
    column, last = front - sheet.slope * first, first + count - 1
    if first == 0:
        _repeat(sheet, guides, (0, column), (-REACH, column + 1), (REACH, REACH))
    if column == sheet.width - 1:
        _repeat(sheet, guides, (first, column), (first, column + 1), (1, REACH))
    if front == sheet.slope * last:
        _repeat(sheet, guides, (last, 0), (last, -REACH), (2, REACH))
