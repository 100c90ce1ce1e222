"""The order in which an area's samples are coded, and the transposed storage that makes that order quick.

The area is cut into 16 upright strips, one for each lane. In turn t, lane k codes row t - k of its strip. That lag of
a row gives every sample the neighbours that it would have in raster order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.guides import CURRENT, FIRST, FIT, PREDICTION, REACH, SOURCE, ZERO
from lfpcodec.coding.lossless.lanes import LANES, Floats, fill, load, transpose
from lfpcodec.coding.lossless.syntax import Box
from lfpcodec.coding.lossless.workspace import Workspace
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import flatten, scratch, shuffler, store

RING = 2 * REACH
"""The turns that are kept: REACH back, and one fewer ahead."""
_SQUARE = LANES * LANES

from_left = shuffler([0, *range(LANES, 2 * LANES - 1)])
"""The first vector's first lane, and then the second's lanes, each moved one strip to the right."""
_from_right = shuffler([*range(1, LANES), 2 * LANES - 1])


class Sheet(NamedTuple):
    """`area` is to be coded, and the guides hold within `bounds`. Both lie in the tile."""

    ring: Floats  # [turn % RING, layer, REACH + column in the strip, lane]
    guides: Floats  # [layers from SOURCE on, rows, columns] of the tile
    area: Box
    bounds: Box
    span: int  # a strip's width
    turns: int


def strip_shape(area: Box) -> tuple[int, int]:
    """A sheet's `span` and `turns`."""
    span = max(-(-area.width // LANES), 2 * REACH)
    return span, area.height + (area.width - 1) // span


def new_sheet(guides: Floats, area: Box, bounds: Box, space: Workspace) -> Sheet:
    span, turns = strip_shape(area)
    columns = -(-(span + 2 * REACH) // LANES) * LANES + 3  # an odd length keeps layers apart in the processor's cache
    return Sheet(space.zeros("ring", RING, SOURCE + len(guides), columns, LANES), guides, area, bounds, span, turns)


@subroutine
def _load_turn(sheet: Sheet, turn: int) -> None:
    """Copies a turn's rows of the guides into the ring, with the edges of their bounds repeated."""
    ring, guides, area, bounds, span, _ = sheet
    square, last = scratch(_SQUARE, np.float32), bounds.left + bounds.width - 1
    for guide in range(len(guides)):
        source, out = flatten(guides[guide]), flatten(ring[turn & RING - 1, SOURCE + guide])
        for column in range(0, span + 2 * REACH, LANES):
            for lane in range(LANES):
                row = min(max(area.top + turn - lane, bounds.top), bounds.top + bounds.height - 1) * guides.shape[2]
                first = area.left + lane * span + column - REACH
                if bounds.left <= first <= last - LANES + 1:
                    store(square, lane * LANES, load(source, row + first))
                elif first >= last:
                    store(square, lane * LANES, fill(source[row + last]))
                else:
                    for at in range(LANES):
                        square[lane * LANES + at] = source[np.uint64(row + min(max(first + at, bounds.left), last))]
            transpose(square, LANES, out[column * LANES :])


@subroutine
def start(sheet: Sheet) -> None:
    """Loads the turns before the first. Above the area, the FIRST guide stands in for the written layers."""
    for turn in range(-REACH, REACH - 1):
        _load_turn(sheet, turn)
        layers = sheet.ring[turn & RING - 1]
        for layer in range(ZERO):
            for at in range(0, layers[0].size, LANES):
                store(layers[layer], at, load(layers[FIRST], at))


@subroutine
def begin_turn(sheet: Sheet, turn: int) -> None:
    """Gives each strip the end of its left neighbour's row. The first strip takes the start of its own last row."""
    _load_turn(sheet, turn + REACH - 1)
    now, last = sheet.ring[turn & RING - 1], sheet.ring[turn - 1 & RING - 1]
    for at in range(0, REACH * LANES, LANES):
        change = load(now[FIRST], at) - load(last[FIRST], REACH * LANES)
        for layer in range(ZERO):
            edge = load(last[layer], REACH * LANES) + change
            store(now[layer], at, from_left(edge, load(last[layer], sheet.span * LANES + at)))


@subroutine
def share_starts(sheet: Sheet, turn: int) -> None:
    """Once REACH columns are coded, they extend the last row of the strip to their left."""
    now, last, end = sheet.ring[turn & RING - 1], sheet.ring[turn - 1 & RING - 1], (REACH + sheet.span) * LANES
    for layer in range(ZERO):
        for at in range(0, REACH * LANES, LANES):
            store(
                last[layer], end + at, _from_right(load(now[layer], REACH * LANES + at), load(last[layer], end - LANES))
            )


@subroutine
def cover_top(ring: Floats, lane: int, column: int) -> None:
    """Puts a sample's left neighbour in the place of those above it, for the lane that is in the area's first row."""
    now, here = ring[lane & RING - 1], REACH + column
    for up in range(1, 3):
        above = ring[lane - up & RING - 1]
        for at in range(here - (column == 0) * 2, here + 3):
            change = above[FIRST, at, lane] - now[FIRST, here - 1, lane]
            for layer in (CURRENT, PREDICTION, FIT):
                above[layer, at, lane] = now[layer, here - 1, lane] + change


@subroutine
def address(offsets: NDArray[np.int32], turn: int, ring: Floats, places: NDArray[np.int32]) -> None:
    """Turns each place's row, and its offset within a turn, into its offset in the flat ring at column 0."""
    rows, within, size = offsets[0], offsets[1], ring[0].size
    for at in range(len(places)):
        places[at] = (turn + rows[at] & RING - 1) * size + within[at]


@subroutine
def write_turn(sheet: Sheet, turn: int, out: Floats) -> None:
    """Copies a turn's samples, and their least-squares predictions' errors, to `out`, [2, rows, columns]."""
    area, span, layers = sheet.area, sheet.span, sheet.ring[turn & RING - 1]
    samples, predictions = flatten(layers[CURRENT])[REACH * LANES :], flatten(layers[PREDICTION])[REACH * LANES :]
    for lane in range(max(turn - area.height + 1, 0), min(turn + 1, LANES)):
        row, first = area.top + turn - lane, area.left + lane * span
        values, errors = out[0, row, first:], out[1, row, first:]
        for column in range(min(span, area.width - lane * span)):
            at = np.uint64(column * LANES + lane)
            values[column], errors[column] = samples[at], samples[at] - predictions[at]
