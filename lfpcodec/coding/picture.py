"""Pictures: frames at the one working depth that predictors and coding tools use, whatever the video's depth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.video.samples import Samples

WORKING_DEPTH = 14
PEAK = (1 << WORKING_DEPTH) - 1
GREY = 1 << (WORKING_DEPTH - 1)

Plane = NDArray[np.int16]
"""[rows, columns], C-contiguous, with samples from 0 to `PEAK`. An 8-bit sample s is 64 * s."""

Picture = tuple[Plane, ...]

Errors = NDArray[np.int64]
"""The mean squared error of each 4x4 samples of a plane."""


def to_picture(planes: Sequence[NDArray[Any]], bit_depth: int) -> Picture:
    """Scales samples to the working depth. Samples of 15 and 16 bits lose their lowest bits."""
    shift = WORKING_DEPTH - bit_depth
    if shift < 0:
        return tuple((plane >> -shift).astype(np.int16, order="C") for plane in planes)
    return tuple(plane.astype(np.int16, order="C") << shift for plane in planes)


def to_samples(picture: Sequence[Plane], bit_depth: int) -> Samples:
    """Rounds a picture to the video's depth."""
    shift = WORKING_DEPTH - bit_depth
    if shift < 0:  # repeating the top bits below takes PEAK to full scale
        wide = [plane.astype(np.uint16) for plane in picture]
        return tuple(plane << -shift | plane >> (WORKING_DEPTH + shift) for plane in wide)
    half, peak = (1 << shift) >> 1, (1 << bit_depth) - 1
    dtype = np.uint8 if bit_depth == 8 else np.uint16
    return tuple(np.minimum((plane + half) >> shift, peak).astype(dtype) for plane in picture)
