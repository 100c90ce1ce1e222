"""Decides whether a frame is coded whole or as two fields, from its samples: tags are too often wrong."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.decoder.lossless.frames import Scan

_COMBED, _SMOOTH = 1.05, 0.75
"""Fields are taken up above the first degree of combing, and given up below the second. Noise has a degree of 1."""
_COLUMNS = 64


def choose_scan(luma: NDArray[Any], last: NDArray[Any] | None, before: Scan) -> Scan:
    """`last` is the luma of the frame before, if any, which was coded as `before`."""
    step = luma.shape[1] // _COLUMNS | 1
    rows = luma[:, ::step].astype(np.int32)
    middle = 2 * rows[2:-2]
    near, far = np.abs(middle - rows[1:-3] - rows[3:-1]).sum(), np.abs(middle - rows[:-4] - rows[4:]).sum()
    if near == far == 0:
        return before
    if near <= far * (_COMBED if before == Scan.WHOLE else _SMOOTH):
        return Scan.WHOLE
    if last is None:
        return Scan.TOP_FIRST
    old = last[:, ::step]
    gaps = {Scan.TOP_FIRST: np.abs(rows[::2] - old[1::2]).sum(), Scan.BOTTOM_FIRST: np.abs(rows[1::2] - old[::2]).sum()}
    return min(gaps, key=lambda scan: gaps[scan] * (0.9 if scan == before else 1))
