"""Square blocks of 4 to 32 samples, held as flat int32 rows with no gaps. A block's `level` is log2(size / 4)."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from lfpcodec.coding.limits import LEVEL_CAPACITY
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import load8, loader, store

UNIT = 4
SIZE_CAPACITY = UNIT << LEVEL_CAPACITY
AREA_CAPACITY = SIZE_CAPACITY * SIZE_CAPACITY

Square = NDArray[np.int32]

load4 = loader(4, types.int32)


@subroutine
def read_block(plane: NDArray[np.int16], top: int, left: int, size: int, out: Square) -> None:
    """Copies a block out of a plane."""
    for row in range(size):
        at = (top + row) * plane.shape[1] + left
        if size == UNIT:
            store(out, row * size, load4(plane, at))
        else:
            for column in range(0, size, 8):
                store(out, row * size + column, load8(plane, at + column))


@subroutine
def write_block(plane: NDArray[np.int16], top: int, left: int, size: int, block: Square) -> None:
    """Copies a block into a plane."""
    for row in range(size):
        for column in range(0, size, UNIT):
            store(plane, (top + row) * plane.shape[1] + left + column, load4(block, row * size + column))


@subroutine
def copy_block(block: NDArray[Any], out: NDArray[Any], area: int) -> None:
    """Copies the first `area` values."""
    for at in range(0, area, 8):
        store(out, at, load8(block, at))
