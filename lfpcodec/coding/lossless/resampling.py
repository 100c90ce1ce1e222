"""Brings one plane of a tile to the size of another."""

import numpy as np

from lfpcodec.coding.lossless.lanes import LANES, Floats, fill, load
from lfpcodec.kernels.jit import kernel
from lfpcodec.kernels.simd import absolute, shuffler, store

_evens, _odds = (shuffler(range(first, 2 * LANES, 2)) for first in range(2))


def resample(plane: Floats, shifts: tuple[int, int], magnitudes: bool, out: Floats) -> None:
    """Halves a plane, or its magnitudes, so many times down and across, by averaging. Negative counts repeat."""
    if shifts[1] == 1 and shifts[0] >= 0 and plane.shape[1] == 2 * out.shape[1] >= 2 * LANES:
        _halve(plane, shifts[0], magnitudes, out)
        return
    plane = np.abs(plane) if magnitudes else plane
    for axis, shift in enumerate(shifts):
        length = out.shape[axis]
        if shift < 0:
            plane = plane.take(np.arange(length) >> -shift, axis)
        elif shift:
            places = (np.arange(part, length << shift, 1 << shift) for part in range(1 << shift))
            plane = np.multiply(sum(plane.take(each, axis, mode="clip") for each in places), np.float32(0.5**shift))
    out[:] = plane


@kernel
def _halve(plane: Floats, down: int, magnitudes: bool, out: Floats) -> None:
    """The common case, which halves whole pairs of columns."""
    (rows, columns), gain = out.shape, np.float32(0.5) / np.float32(1 << down)
    for row in range(rows):
        for start in range(0, columns, LANES):
            column, left, right = min(start, columns - LANES), fill(0.0), fill(0.0)
            for line in range(row << down, row + 1 << down):
                at = 2 * (min(line, len(plane) - 1) * columns + column)
                first, second = load(plane, at), load(plane, at + LANES)
                left, right = (
                    left + (absolute(first) if magnitudes else first),
                    right + (absolute(second) if magnitudes else second),
                )
            store(out, row * columns + column, (_evens(left, right) + _odds(left, right)) * gain)
