"""Averages a frame with its neighbours along their motion, so that no bits go on what no other frame can use."""

from collections.abc import Sequence

import numpy as np
from numba import types
from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import build_pyramid, estimate_motion
from lfpcodec.coding.inter.overlap import warp
from lfpcodec.coding.picture import Picture, Plane
from lfpcodec.kernels.jit import kernel
from lfpcodec.kernels.simd import loader, store, total
from lfpcodec.video.geometry import Geometry

_floats4 = loader(4, types.float32)


@kernel
def _accumulate(plane: Plane, other: Plane, tolerance: float, strength: float, sums: NDArray[np.float32]) -> None:
    """Adds weighted differences to sums[0], and their weights to sums[1]. A weight falls as the energy of the
    difference, at the sample and over its 4x4 block, passes `tolerance`."""
    rows, columns = plane.shape
    for top in range(0, rows, 4):
        for left in range(0, columns, 4):
            start, energy = top * columns + left, 0.0
            for at in range(start, start + 4 * columns, columns):
                difference = _floats4(other, at) - _floats4(plane, at)
                energy += total(difference * difference)
            for at in range(start, start + 4 * columns, columns):
                difference = _floats4(other, at) - _floats4(plane, at)
                excess = (difference * difference * 0.25 + energy * (0.75 / 16)) * (1 / tolerance) + 1
                weights = (excess * 0 + strength) / (excess * excess)
                store(sums[0], at, _floats4(sums[0], at) + difference * weights)
                store(sums[1], at, _floats4(sums[1], at) + weights)


def filter_frame(
    picture: Picture, neighbours: Sequence[Picture], geometry: Geometry, tolerance: float, strength: float
) -> Picture:
    """`tolerance` is a squared difference in working units, and `strength` the weight of a perfect match."""
    pyramid = build_pyramid(picture[0])
    sums = [np.zeros((2, *plane.shape), np.float32) for plane in picture]
    for neighbour in neighbours:
        field = estimate_motion(pyramid, build_pyramid(neighbour[0]))
        for plane, other, subsampling, out in zip(picture, neighbour, geometry.subsampling, sums, strict=True):
            _accumulate(plane, warp(other, field, subsampling), tolerance, strength, out)
    return tuple(
        plane + np.rint(out[0] / (1 + out[1])).astype(np.int16) for plane, out in zip(picture, sums, strict=True)
    )
