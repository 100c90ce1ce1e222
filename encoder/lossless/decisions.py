"""The encoder's decisions for a lossless picture, which it feeds to the decoder's loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import Field
from lfpcodec.coding.lossless.binary import Integers
from lfpcodec.coding.lossless.history import Kept, most_kept
from lfpcodec.coding.lossless.syntax import Box, Motion, PlaneHeader
from lfpcodec.coding.picture import to_picture
from lfpcodec.decoder.lossless.choices import PictureChoices
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.lossless.levels import choose_levels
from lfpcodec.encoder.lossless.motion import choose_motion
from lfpcodec.video.samples import Samples

_GLANCE = 4096
"""About how many samples two pictures are compared by."""
_CLEARLY_CLOSER = 0.7
"""An older reference must be this much closer, as the comparison knows nothing of motion."""
_NEW_PICTURE = 0.25
"""A picture that is this far from its reference, for its contrast, is no successor to it."""


class PictureDecisions(PictureChoices):
    source: Samples

    def __init__(self, toolkit: Toolkit, source: Samples, thorough: bool) -> None:
        self.source, self._geometry = source, toolkit.geometry
        self._max_error, self._thorough = toolkit.profile.max_error or 0, thorough

    def reference(self, kept: Sequence[Kept]) -> tuple[int, bool]:
        step = int((self.source[0].size / _GLANCE) ** 0.5) | 1
        own = self.source[0][::step, ::step].astype(np.int32)
        distances = np.abs(np.array([each.samples[0][::step, ::step] for each in kept]) - own).mean(axis=(1, 2))
        number = int(distances.argmin()) if distances.min() < _CLEARLY_CLOSER * distances[0] else 0
        filling = distances[number] > 0 and len(kept) < most_kept(self._geometry)
        return number, bool(filling or distances[number] > _NEW_PICTURE * np.abs(own - own.mean()).mean())

    def flat_value(self, number: int) -> int:
        return int(self.source[number][0, 0])

    def coverage(self, number: int, background: NDArray[Any], known: Integers) -> tuple[Box, Integers | None]:
        source = self.source[number]
        box = Box.around(np.maximum(source, background) - np.minimum(source, background) > self._max_error)
        return box, choose_levels(box.of(source), known, self._max_error)

    def motion(self, luma: PlaneHeader, last: Field) -> Motion:
        planes = [luma.active.extend(plane) for plane in (self.source[0], luma.background)]
        target, reference = to_picture(planes, self._geometry.bit_depth)
        return choose_motion(target, reference, last, self._thorough)
