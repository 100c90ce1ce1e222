"""Motion compensation of a whole frame, with overlapped blocks."""

from dataclasses import dataclass

import numpy as np

from lfpcodec.coding.entropy.quadtree import Fields, Nodes
from lfpcodec.coding.inter.estimation import CELL
from lfpcodec.coding.inter.interpolation import BLOCK_AREA
from lfpcodec.coding.inter.motion import SHARE, MotionField, motion_at
from lfpcodec.coding.inter.overlap import Canvas, fetch, new_canvas, paint, read_canvas, window
from lfpcodec.coding.inter.references import Reference
from lfpcodec.coding.limits import REFERENCE_CAPACITY
from lfpcodec.coding.picture import PEAK, Picture, Plane
from lfpcodec.kernels.jit import kernel
from lfpcodec.kernels.simd import load8, scratch, store
from lfpcodec.video.geometry import Geometry


@dataclass(frozen=True)
class Compensated:
    """A frame's prediction from its transmitted motion, with what may help to improve it."""

    picture: Picture
    spread: Picture
    """Half the difference between each block's two hypotheses."""
    echo: Plane
    """What coding added to the references' own luma predictions, moved along the same motion."""
    predicted: Picture
    """The predictor's picture."""
    references: list[Reference]
    """The frames that the motion refers to."""
    history: list[Reference]
    """Decoded frames that are worth comparing with, the most useful first. The encoder chooses how many."""
    geometry: Geometry
    tree: Fields
    motion: MotionField
    index: int
    qp: int
    kind: int
    """1 + 2 * the frame's layer, plus 1 if it refers to a later frame."""


@kernel
def _compensate(
    references: tuple[Plane, ...],
    predicted: Plane,
    tree: Fields,
    leaves: Nodes,
    field: MotionField,
    subsampling: tuple[int, int],
    means: Canvas,
    spreads: Canvas,
) -> None:
    first, second = scratch(BLOCK_AREA, np.int16), scratch(BLOCK_AREA, np.int16)
    for index in range(len(leaves)):
        row, column, level = leaves[index, 0], leaves[index, 1], leaves[index, 2]
        area = window(row * CELL, column * CELL, CELL << level, subsampling)
        (_, _, height, width), (near, far) = area, motion_at(field[row, column], 0)
        length, share = height * ((width + 7) & -8), tree[SHARE, row, column]
        if share < 2:
            fetch(references[near.reference], area, near.y, near.x, subsampling, first)
        if share < 2 and near != far:
            fetch(references[far.reference], area, far.y, far.x, subsampling, second)
            for at in range(0, length, 8):
                a, b = load8(first, at), load8(second, at)
                store(first, at, (a + b + 1) >> 1)
                store(second, at, (a - b) >> 1)
            paint(spreads, area, subsampling, second)
        if share:
            fetch(predicted, area, 0, 0, subsampling, second)
            for at in range(0, length, 8):
                store(first, at, (load8(first, at) * (2 - share) + load8(second, at) * share) >> 1)
        paint(means, area, subsampling, first)


def compensate_frame(
    references: list[Reference], predicted: Picture, tree: Fields, leaves: Nodes, field: MotionField, geometry: Geometry
) -> tuple[Picture, Picture, Plane]:
    """The picture, spread and echo of `Compensated`."""

    def move(planes: list[Plane], number: int) -> tuple[Plane, Plane]:
        own, subsampling = predicted[number], geometry.subsampling[number]
        means, spreads = new_canvas(own.shape), new_canvas(own.shape)
        _compensate(as_tuple(planes), own, tree, leaves, field, subsampling, means, spreads)
        return read_canvas(means), read_canvas(spreads, -PEAK)

    moved = [move([frame.picture[number] for frame in references], number) for number in range(len(predicted))]
    picture, spread = zip(*moved, strict=True)
    older, _ = move([frame.prediction for frame in references], 0)
    return picture, spread, picture[0] - older


def as_tuple(references: list[Plane]) -> tuple[Plane, ...]:
    """Always REFERENCE_CAPACITY planes, so that kernels are compiled once."""
    return tuple((references * REFERENCE_CAPACITY)[:REFERENCE_CAPACITY])
