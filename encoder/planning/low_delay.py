"""Plans each frame of a segment as it arrives, with no look-ahead."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from lfpcodec.coding.inter.estimation import CELL, build_pyramid
from lfpcodec.coding.layout import to_coded
from lfpcodec.coding.picture import Picture
from lfpcodec.encoder.effort import Effort
from lfpcodec.encoder.planning.dependence import Map, measure_dependence, steadiness
from lfpcodec.encoder.planning.plan import FramePlan, squared_spacing
from lfpcodec.encoder.planning.temporal_filter import filter_frame
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.samples import Samples

PERIOD = 8
LEAF_OFFSET, LEAF_SLOPE = 2.6, 0.8
"""As in the look-ahead."""
KEY_OFFSET = -4.2
STRENGTH = 1.1
"""How far a base frame's QP falls when a cell's importance doubles."""
PERSISTENCE = 0.7
"""The chance that what lasted from one base frame to the next lasts as long again."""
MIDDLE = 0.1
"""The share of a base frame's fall in QP that every second frame gets."""
TOLERANCE, FILTER_STRENGTH = 0.6, 0.5
"""As in the look-ahead."""


class LowDelay:
    """Every few frames a base frame is coded more finely, for the others to refer to.

    How much more is a guess: the frames to come should depend on it as much as it does on the last base frame.
    """

    LAYERS = tuple(1 + index % 2 if index < PERIOD else 0 for index in range(1, PERIOD + 1))

    def __init__(self, geometry: Geometry, effort: Effort, qp: float) -> None:
        self._geometry, self.qp, self._count, self._shift = geometry, qp, 0, 0.0
        self._recent: deque[Picture] = deque(maxlen=effort.neighbours)

    def push(self, planes: Samples) -> Iterator[FramePlan]:
        """Takes the next frame, and gives it back planned."""
        index, picture = self._count, to_coded(planes, self._geometry)
        layer = self.LAYERS[(index - 1) % PERIOD]
        target, offsets = picture, np.full([side // CELL for side in picture[0].shape], LEAF_OFFSET)
        if index == 0:
            self._base, self._fall, offsets[:] = build_pyramid(picture[0]), 4.0, KEY_OFFSET
        elif layer == 0:
            offsets -= self._weigh_base(index, picture)
            tolerance = TOLERANCE * float(squared_spacing(self.qp + self._shift))
            target = filter_frame(picture, self._recent, self._geometry, tolerance, FILTER_STRENGTH)
        elif layer == 1:
            offsets -= MIDDLE * self._fall
        self._recent.append(picture)
        self._count += 1
        yield FramePlan(index, layer, target, offsets + self._shift)

    def flush(self) -> Iterator[FramePlan]:
        """Nothing is ever held back."""
        return iter(())

    def _weigh_base(self, index: int, picture: Picture) -> Map:
        """How far each cell's QP falls."""
        last, self._base = self._base, build_pyramid(picture[0])
        (dependence,) = measure_dependence(self._base, {0: last}, float(squared_spacing(self.qp)))
        self._shift += (LEAF_SLOPE * steadiness([[dependence]]) - self._shift) * (0.1 + 0.7 * PERIOD / index)
        shares = dependence.shares
        falls: Map = STRENGTH * np.log2((1 + (PERIOD - 1) * np.sqrt(shares)) / (1 - PERSISTENCE * shares))
        self._fall = float(falls.mean())
        return falls
