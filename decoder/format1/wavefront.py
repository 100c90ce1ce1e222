"""The order in which a band's samples are coded, and the sheared storage that makes that order quick.

Front t holds the samples with `column + 2 * row == t`. They don't depend on each other, so they share vectors.
"""

from typing import NamedTuple

import numpy as np

from lfpcodec.coding.lossless.guides import FIRST, REACH, SOURCE, ZERO
from lfpcodec.coding.lossless.lanes import LANES, Floats, aligned_zeros
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import flatten, scratch

MAX_ROWS = 144
"""In a band."""
AHEAD = 3 * REACH
"""No tap lies more fronts away than this."""
RING = 32
"""The fronts that are kept."""
MARGIN = 8
"""Spare rows above and below a front."""
_LONGEST_FRONT = MAX_ROWS + 2 * REACH


class Sheet(NamedTuple):
    """A band of `height` by `width` samples, whose corner lies at (`top`, `left`) in its guides."""

    ring: Floats  # (row, column) lies at [(column + 2 * row) % RING, layer, row + MARGIN]
    guides: Floats  # [layers from SOURCE on, rows, columns]
    top: int
    left: int
    height: int
    width: int


def new_ring(guides: int, height: int) -> Floats:
    return aligned_zeros(RING, SOURCE + guides, -(-height // LANES) * LANES + 2 * MARGIN)


@subroutine
def load_front(sheet: Sheet, front: int) -> None:
    """Copies the guides' samples on a front into the ring, with the guides' edges repeated."""
    guides, rows, columns = sheet.guides.shape
    first = max((front - sheet.width - REACH + 2) >> 1, -REACH)
    count = min(((front + REACH) >> 1) + 1, sheet.height + REACH) - first
    places = scratch(_LONGEST_FRONT, np.uint32)
    for at in range(count):
        row, column = sheet.top + first + at, sheet.left + front - 2 * (first + at)
        places[at] = min(max(row, 0), rows - 1) * columns + min(max(column, 0), columns - 1)
    for guide in range(guides):
        source, out = flatten(sheet.guides[guide]), sheet.ring[front % RING, SOURCE + guide][MARGIN + first :]
        for at in range(count):
            out[at] = source[places[at]]


@subroutine
def _repeat(ring: Floats, source: tuple[int, int], corner: tuple[int, int], size: tuple[int, int]) -> None:
    """Fills an area of the written layers from one sample. They keep their differences from the FIRST guide."""
    origin, at = ring[(source[1] + 2 * source[0]) % RING], source[0] + MARGIN
    for row in range(corner[0], corner[0] + size[0]):
        for column in range(corner[1], corner[1] + size[1]):
            front = ring[(column + 2 * row) % RING]
            change = front[FIRST, row + MARGIN] - origin[FIRST, at]
            for layer in range(ZERO):
                front[layer, row + MARGIN] = origin[layer, at] + change


@subroutine
def start(sheet: Sheet) -> None:
    """Loads all that the first sample looks at. Until samples are coded, the FIRST guide stands in for them."""
    for front in range(-AHEAD, AHEAD):
        load_front(sheet, front)
        layers = sheet.ring[front % RING]
        for layer in range(ZERO):
            for row in range(2 * MARGIN):
                layers[layer, row] = layers[FIRST, row]


@subroutine
def extend_edges(sheet: Sheet, front: int, first: int, last: int) -> None:
    """Copies a coded front's samples that lie on the band's edges outwards. They are in rows `first` to `last`."""
    column = front - 2 * first
    if first == 0:
        _repeat(sheet.ring, (0, column), (-REACH, column + 1), (REACH, REACH))
    if column == sheet.width - 1:
        _repeat(sheet.ring, (first, column), (first, column + 1), (1, REACH))
    if front == 2 * last:
        _repeat(sheet.ring, (last, 0), (last, -REACH), (2, REACH))
