"""Comparing and blending a stack of hypotheses about a plane, patch by patch.

Planes here have a multiple of 4 rows and of 16 columns.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.edges import repeat_edges
from lfpcodec.coding.picture import PEAK, Plane
from lfpcodec.kernels.jit import kernel, subroutine
from lfpcodec.kernels.simd import Vector, clip, fill16, flatten, load16, load32, scratch, shuffler, store

PATCH = 4
"""The network sees one set of features, and gives one set of weights, for each square of this many luma samples."""

WEIGHT_BITS = 6
"""A blend weight w has the code 128 + w * 2**WEIGHT_BITS."""

Stack = NDArray[np.int16]
"""[planes, rows, columns]."""


Map = NDArray[np.int32]
"""[rows, columns, ...] over patches or cells."""


_evens8, _odds8, _evens4, _odds4 = (shuffler(range(odd, lanes, 2)) for lanes in (16, 8) for odd in (0, 1))


@subroutine
def sum_fours(lanes: Vector) -> Vector:
    """Adds each run of four among 16 lanes."""
    pairs = _evens8(lanes, lanes) + _odds8(lanes, lanes)
    return _evens4(pairs, pairs) + _odds4(pairs, pairs)


@kernel
def patch_distances(stack: Stack, plane: Plane, out: NDArray[np.int32]) -> None:
    """Each patch's squared distance from `plane`, in eighths of an 8-bit level, as [rows, columns, planes]."""
    rows, columns = plane.shape
    sums, distances, lanes = scratch(4, np.int32), flatten(out), out.shape[2]
    for top in range(0, rows, PATCH):
        for index in range(len(stack)):
            for column in range(0, columns, 16):
                squares = fill16(0)
                for row in range(PATCH):
                    at = (top + row) * columns + column
                    difference = (load16(stack, index * plane.size + at) - load16(plane, at) + 4) >> 3
                    squares += difference * difference
                store(sums, 0, sum_fours(squares))
                first = (top // PATCH * out.shape[1] + column // PATCH) * lanes + index
                for patch in range(4):
                    distances[np.uint64(first + patch * lanes)] = sums[patch]


# Where each of 16 samples lies among the patches, in eighths of a patch. The row is the plane's subsampling.
_PLACES = np.array([[((2 * sample + 1) << shift) + 4 for sample in range(16)] for shift in range(3)], np.int32)
_before0, _after0, _before1, _after1, _before2, _after2 = (
    shuffler([place // 8 + side for place in places]) for places in _PLACES.tolist() for side in (0, 1)
)


@kernel
def _blend(stack: Stack, weights: NDArray[np.int16], down: int, across: int, out: Plane) -> None:
    rows, columns = out.shape
    stride = weights.shape[2]
    fraction = load16(_PLACES, 16 * across) & 7
    for row in range(rows):
        place = ((2 * row + 1) << down) + 4
        for column in range(0, columns, 16):
            base, change = load16(stack, row * columns + column), fill16(1 << (WEIGHT_BITS + 2))
            for index in range(1, len(stack)):
                at = (index * weights.shape[1] + (place >> 3)) * stride + (column << across) // PATCH
                line = load32(weights, at) * (8 - (place & 7)) + load32(weights, at + stride) * (place & 7)
                if across == 0:
                    before, after = _before0(line, line), _after0(line, line)
                elif across == 1:
                    before, after = _before1(line, line), _after1(line, line)
                else:
                    before, after = _before2(line, line), _after2(line, line)
                weight = before + (((after - before) * fraction + 4) >> 3) - 8 * 128
                change += (load16(stack, (index * rows + row) * columns + column) - base) * weight
            store(out, row * columns + column, clip(base + (change >> (WEIGHT_BITS + 3)), 0, PEAK))


def blend(stacks: list[Stack], subsampling: tuple[tuple[int, int], ...], codes: NDArray[np.uint8]) -> list[Plane]:
    """For each stack, its first plane plus the weighted differences from it of the others.

    `codes` is [rows, columns, planes] over patches, and the weights are interpolated between the patches' centres.
    """
    weights = repeat_edges(codes.transpose(2, 0, 1).astype(np.int16), (codes.shape[0] + 2, codes.shape[1] + 32), 1)
    planes = [np.empty(stack.shape[1:], np.int16) for stack in stacks]
    for stack, (down, across), plane in zip(stacks, subsampling, planes, strict=True):
        _blend(stack, weights, down, across, plane)
    return planes


def distances(stack: Stack, plane: Plane) -> Map:
    """[rows, columns, planes]: each patch's squared distance from `plane`. One 8-bit level everywhere gives 1024."""
    out = np.empty((plane.shape[0] // PATCH, plane.shape[1] // PATCH, len(stack)), np.int32)
    patch_distances(stack, plane, out)
    return out


def logarithm(values: NDArray[Any], fraction_bits: int) -> Map:
    """log2 of positive integers, linear between powers of two: the bits of their correctly rounded floats."""
    return (values.astype(np.float32).view(np.int32) >> (23 - fraction_bits)) - (127 << fraction_bits)
