"""Growing planes by repeating their edges, so that kernels can read whole vectors and look past the border."""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.picture import Plane

MARGIN = 16
"""A framed plane repeats its edges for this many samples."""


def repeat_edges(array: NDArray[np.int16], shape: tuple[int, int], before: int = 0) -> NDArray[np.int16]:
    """Grows the last two axes to `shape`, with the array starting at (`before`, `before`). Quicker than `np.pad`."""
    bottom, right = before + array.shape[-2], before + array.shape[-1]
    out = np.empty((*array.shape[:-2], *shape), np.int16)
    out[..., before:bottom, before:right] = array
    out[..., before:bottom, :before] = array[..., :1]
    out[..., before:bottom, right:] = array[..., -1:]
    out[..., :before, :] = out[..., before : before + 1, :]
    out[..., bottom:, :] = out[..., bottom - 1 : bottom, :]
    return out


def grown(plane: Plane, shape: tuple[int, int]) -> Plane:
    """The plane with its last row and column repeated out to `shape`, or itself if it has that shape."""
    return plane if plane.shape == shape else repeat_edges(plane, shape)


def widened(shape: tuple[int, ...]) -> tuple[int, int]:
    """The shape with a multiple of 16 columns."""
    return shape[0], shape[1] + -shape[1] % 16


def frame_plane(plane: Plane) -> Plane:
    """The plane widened, and with a margin all round."""
    rows, columns = widened(plane.shape)
    return repeat_edges(plane, (rows + 2 * MARGIN, columns + 2 * MARGIN), MARGIN)
