"""What the look-ahead decides about a frame before it is coded."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.picture import Picture
from lfpcodec.coding.residual.quantiser import frame_spacing


@dataclass(frozen=True)
class FramePlan:
    """`index` counts from the key frame. `target` is the source after any temporal filtering."""

    index: int
    layer: int
    target: Picture
    offsets: NDArray[np.float64]  # from the segment's QP to the ideal one of each motion cell


def pool(values: NDArray[np.float64], down: int, across: int) -> NDArray[np.float64]:
    """The means of tiles of a map. Those at the far edges may be smaller."""
    for tile in (down, across):
        starts = np.arange(0, len(values), tile)
        values = np.add.reduceat(values, starts).T / np.minimum(len(values) - starts, tile)
    return np.ascontiguousarray(values)


def coding_order(first: int, last: int) -> list[tuple[int, int, int | None, int | None]]:
    """The frames after `first` up to `last`, last first and then by bisection.

    Each is (index, layer, the nearest coded frame before it, the nearest after it).
    """

    def between(before: int, after: int, layer: int) -> list[tuple[int, int, int | None, int | None]]:
        middle = (before + after) // 2
        if middle == before:
            return []
        return [(middle, layer, before, after), *between(before, middle, layer + 1), *between(middle, after, layer + 1)]

    return [(last, 0, first, None), *between(first, last, 1)]


def squared_spacing(qp: NDArray[np.float64] | float) -> NDArray[np.float64]:
    """The square of the quantiser spacing, between whole QPs too."""
    return frame_spacing(0) ** 2 * np.exp2(np.divide(qp, 3))
