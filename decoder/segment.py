"""Payloads to frames, within one segment."""

from lfpcodec.coding.entropy.range_coder import RangeReader
from lfpcodec.coding.layout import from_coded
from lfpcodec.coding.parameters import DEEPEST_PLAIN
from lfpcodec.coding.stretch import Stretch, read_stretch
from lfpcodec.decoder.choices import Choices
from lfpcodec.decoder.format1.frames import LosslessReader
from lfpcodec.decoder.frame import FrameLoop
from lfpcodec.decoder.lossless.frames import LosslessLoop
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.fields import FieldReader
from lfpcodec.video.samples import Samples

_LOSSLESS: dict[int, type[LosslessReader | LosslessLoop]] = {1: LosslessReader, 2: LosslessLoop}


class SegmentDecoder:
    """Decodes the frames from one key frame up to the next."""

    def __init__(self, toolkit: Toolkit) -> None:
        self._geometry, self._stretch = toolkit.geometry, Stretch()
        self._stretched = toolkit.profile.stretches and toolkit.geometry.bit_depth > DEEPEST_PLAIN
        self._frames = FrameLoop(toolkit) if toolkit.profile.lossy else _LOSSLESS[toolkit.profile.version](toolkit)

    def decode(self, index: int, payload: bytes) -> Samples:
        """Takes frames in coding order. `index` counts in display order from the key frame."""
        if not isinstance(self._frames, FrameLoop):
            return self._frames.decode(index, payload)
        if index == 0 and self._stretched:
            fields = FieldReader(payload)
            self._stretch, payload = read_stretch(fields, self._geometry), fields.rest()
        picture = self._frames.code(RangeReader(payload), index, Choices()).picture
        return self._stretch.undo(from_coded(picture, self._geometry), self._geometry)
