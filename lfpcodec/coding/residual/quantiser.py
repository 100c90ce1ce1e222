"""Trellis-coded quantisation, as the decoder sees it.

Two quantisers share a spacing: one has the even multiples of it, and the other the odd multiples and zero. The
parities of a block's levels, in scan order, drive an eight-state machine that picks the quantiser for the next.
"""

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.limits import LEVEL_CAPACITY
from lfpcodec.coding.residual.blocks import AREA_CAPACITY, UNIT, Square
from lfpcodec.kernels.jit import subroutine
from lfpcodec.kernels.simd import fill16, store

MIN_QP, MAX_QP = -12, 75
"""The range of a block's QP, which is the user's plus offsets."""

NEXT_STATE = np.array([(0, 2), (5, 7), (1, 3), (6, 4), (2, 0), (4, 6), (3, 1), (7, 5)])
"""[state, parity]. Odd states use the odd quantiser."""

_SPACINGS = np.array([(419, 470, 528, 593, 665, 747)[qp % 6] << (qp // 6 + 2) >> 6 for qp in range(MIN_QP, MAX_QP + 1)])


def _diagonal_scans() -> NDArray[np.int16]:
    scans = np.zeros((LEVEL_CAPACITY + 1, AREA_CAPACITY), np.int16)
    for level in range(LEVEL_CAPACITY + 1):
        row, column = np.divmod(np.arange((UNIT << level) ** 2), UNIT << level)
        scans[level, : len(row)] = np.lexsort((column, row + column))
    return scans


SCANS = _diagonal_scans()
"""[level, position]: where in a block each coefficient lies, from the lowest frequency up."""


@subroutine
def spacing(qp: int) -> int:
    """The quantisers' spacing in working units: 0.65 of HEVC's step at that QP."""
    return int(_SPACINGS[min(max(qp, MIN_QP), MAX_QP) - MIN_QP])


def frame_spacing(qp: int) -> int:
    """`spacing`, for Python."""
    return int(spacing.py_func(qp))  # type: ignore[attr-defined]


@subroutine
def dequantise(levels: Square, count: int, level: int, qp: int, out: Square) -> None:
    """Turns a block's levels into coefficients. Only the first `count` in scan order may be other than zero."""
    for at in range(0, 16 << 2 * level, 16):
        store(out, at, fill16(0))
    state, unit = 0, spacing(qp)
    for position in range(count):
        at = SCANS[level, position]
        magnitude = abs(levels[at])
        if magnitude:
            value = min((2 * magnitude - (state & 1)) * unit + unit // (8 * magnitude), 1 << 20)
            out[at] = value if levels[at] > 0 else -value
        state = NEXT_STATE[state, magnitude & 1]


@subroutine
def coded_length(levels: Square, level: int) -> int:
    """How many positions of the scan it takes to reach a block's last level that is not zero."""
    count = 16 << 2 * level
    while count and not levels[SCANS[level, count - 1]]:
        count -= 1
    return count
