"""Finds the frames that the one before can't predict."""

import numpy as np

from lfpcodec.coding.estimation import Pyramid, build_pyramid, estimate_motion
from lfpcodec.coding.overlap import warp
from lfpcodec.coding.picture import Plane

_SMALLEST = 96
_CUT, _JUMP = 1.0, 1.6


class SceneCuts:
    """Compares the edges that motion leaves unexplained with the frame's own, at a small size."""

    def __init__(self) -> None:
        self._last: Pyramid | None = None
        self._last_ratio = np.inf

    def is_cut(self, luma: Plane) -> bool:
        """Takes each frame in turn. A cut is badly predicted, and much worse than the frame before was."""
        pyramid = build_pyramid(luma)
        pyramid = pyramid[max(sum(min(level.shape) >= _SMALLEST for level in pyramid) - 1, 0) :]
        last, self._last = self._last, pyramid
        if last is None:
            return False
        residual = pyramid[0] - warp(last[0], estimate_motion(pyramid, last, fractional=False))
        ratio = _roughness(residual) / (_roughness(pyramid[0]) + 64)
        before, self._last_ratio = self._last_ratio, ratio
        return ratio > _CUT and ratio > _JUMP * before


def _roughness(plane: Plane) -> float:
    return float(np.abs(plane[2:, 2:] - plane[:-2, :-2]).mean())
