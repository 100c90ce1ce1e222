"""Where lossy segments begin, and which range of samples each one codes."""

import math

import numpy as np

from lfpcodec.coding.parameters import DEEPEST_PLAIN
from lfpcodec.coding.picture import to_picture
from lfpcodec.coding.stretch import Stretch
from lfpcodec.encoder.planning.scene_cuts import SceneCuts
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.samples import Samples

_HEADROOM, _MARGIN = 4, 1.5
"""Later frames have room for so many times the key frame's range in use, and its range with outliers."""
_NARROWEST = 16
_OUTLIERS = 0.0005
"""This share of the samples at each end, such as hot pixels, doesn't count as in use."""


class KeyFrames:
    """A segment begins at a scene cut, and where the samples leave the last one's range."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry, self._cuts, self._started = geometry, SceneCuts(), False
        self.stretch = Stretch()
        """That of the last frame's segment."""

    def is_due(self, planes: Samples) -> bool:
        """Takes each frame in turn."""
        due = not self.stretch.holds(planes, self._geometry) or self._is_cut(planes) or not self._started
        self._started = True
        if due and self._geometry.bit_depth > DEEPEST_PLAIN:
            self.stretch, self._cuts = _choose_stretch(planes, self._geometry), SceneCuts()
            self._is_cut(planes)
        return due

    def _is_cut(self, planes: Samples) -> bool:
        return self._cuts.is_cut(*to_picture(self.stretch.apply(planes[:1]), self._geometry.bit_depth))


def _choose_stretch(planes: Samples, geometry: Geometry) -> Stretch:
    """Most of the room is left above the samples, since light comes and goes over a steady floor."""
    ranges = [(int(plane.min()), int(plane.max())) for plane in planes]
    needed = max(_HEADROOM * _range_in_use(planes), *(_MARGIN * (high - low) for low, high in ranges))
    shift = max(geometry.bit_depth - int(needed).bit_length(), 0)
    width = geometry.peak >> shift
    lows = (min(max(low - (width - (high - low)) // 4, 0), geometry.peak - width) for low, high in ranges)
    return Stretch(shift, tuple(lows))


def _range_in_use(planes: Samples) -> float:
    """Alpha doesn't count."""
    colours = planes[: 3 if len(planes) > 2 else 1]
    return float(max(_NARROWEST, *(np.ptp(np.quantile(plane, (_OUTLIERS, 1 - _OUTLIERS))) for plane in colours)))


def relative_qp(qp: int, planes: Samples, stretch: Stretch, geometry: Geometry) -> float:
    """The QP whose step is to a key frame's range as `qp`'s is to the full one."""
    return qp + 6 * math.log2(_range_in_use(planes) * (1 << stretch.shift) / geometry.peak) if stretch.lows else qp
