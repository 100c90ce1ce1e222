"""Finds the frames that the one before can't predict."""

import numpy as np

from lfpcodec.coding.inter.estimation import Field, Pyramid, build_pyramid, estimate_motion
from lfpcodec.coding.inter.overlap import warp
from lfpcodec.coding.picture import Plane
from lfpcodec.encoder.search.scrolling import estimate_with_scrolling

_SMALLEST = 96
_CUT, _JUMP = 0.7, 1.6


class SceneCuts:
    """Compares the edges that motion leaves unexplained with the frame's own: shrunk, and then in full."""

    def __init__(self) -> None:
        self._last: Pyramid | None = None
        self._last_ratio = np.inf

    def is_cut(self, luma: Plane) -> bool:
        """Takes each frame in turn. A cut is badly predicted, and much worse than the frame before was."""
        pyramid = build_pyramid(luma)
        last, self._last = self._last, pyramid
        if last is None:
            return False
        small = max(sum(min(level.shape) >= _SMALLEST for level in pyramid) - 1, 0)
        ratio = _unexplained(pyramid[small], last[small], estimate_motion(pyramid[small:], last[small:], False))
        before, self._last_ratio = self._last_ratio, ratio
        if ratio < _CUT or ratio < _JUMP * before:
            return False
        return _unexplained(pyramid[0], last[0], estimate_with_scrolling(pyramid, last, False)) > _CUT


def _unexplained(plane: Plane, last: Plane, field: Field) -> float:
    return _roughness(plane - warp(last, field)) / (_roughness(plane) + 64)


def _roughness(plane: Plane) -> float:
    return float(np.abs(plane[2:, 2:] - plane[:-2, :-2]).mean())
