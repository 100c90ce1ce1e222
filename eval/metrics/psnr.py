"""The one definition of PSNR: the mean of the frames' PSNRs, with Y, U and V weighted 6:1:1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.video.geometry import Geometry
from lfpcodec.video.samples import Samples

MAX_PSNR = 100.0
"""The score of identical planes, in dB."""


def mean_squared_errors(source: Samples, copy: Samples) -> NDArray[np.float64]:
    """One figure for each plane."""
    differences = (np.subtract(a, b, dtype=np.int32) for a, b in zip(source, copy, strict=True))
    return np.array([np.einsum("ij,ij->", d, d, dtype=np.int64) / d.size for d in differences])


def psnr(mean_squared_error: NDArray[Any] | float, peak: int) -> NDArray[np.float64]:
    """In dB, element by element, up to `MAX_PSNR`."""
    relative = np.maximum(np.divide(mean_squared_error, peak**2), 10 ** (-MAX_PSNR / 10))
    return np.asarray(-10 * np.log10(relative))


def plane_weights(geometry: Geometry) -> tuple[int, ...]:
    """6:1:1 for YUV, and equal weights for RGB. Alpha has none."""
    count = len(geometry.subsampling)
    return ((1, 1, 1, 0) if geometry.rgb else (6, 1, 1, 0) if count > 2 else (1, 0))[:count]


class PsnrMeter:
    """Gathers a clip's errors frame by frame."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._errors: list[NDArray[np.float64]] = []

    def add(self, source: Samples, copy: Samples) -> None:
        self._errors.append(mean_squared_errors(source, copy))

    @property
    def frames(self) -> NDArray[np.float64]:
        """[frames, planes] in dB, in the order added."""
        return psnr(np.array(self._errors), self._geometry.peak)

    @property
    def planes(self) -> NDArray[np.float64]:
        """Each plane's mean over the frames."""
        return np.asarray(self.frames.mean(axis=0))

    @property
    def pooled(self) -> NDArray[np.float64]:
        """Each plane's PSNR from its mean squared error over the whole clip."""
        return psnr(np.mean(self._errors, axis=0), self._geometry.peak)

    @property
    def weighted(self) -> float:
        """The clip's PSNR."""
        return float(np.average(self.planes, weights=plane_weights(self._geometry)))
