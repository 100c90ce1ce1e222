"""Lossy payloads to frames, within one segment."""

from lfpcodec.coding.entropy.range_coder import RangeReader
from lfpcodec.coding.layout import from_coded
from lfpcodec.coding.parameters import DEEPEST_PLAIN
from lfpcodec.coding.stretch import Stretch, read_stretch
from lfpcodec.decoder.choices import Choices
from lfpcodec.decoder.frame import FrameLoop
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.fields import FieldReader
from lfpcodec.video.samples import Samples


class LossyDecoder:
    def __init__(self, toolkit: Toolkit) -> None:
        self._geometry, self._frames, self._stretch = toolkit.geometry, FrameLoop(toolkit), Stretch()
        self._stretched = toolkit.profile.stretches and toolkit.geometry.bit_depth > DEEPEST_PLAIN

    def decode(self, index: int, payload: bytes) -> Samples:
        if index == 0 and self._stretched:
            fields = FieldReader(payload)
            self._stretch, payload = read_stretch(fields, self._geometry), fields.rest()
        picture = self._frames.code(RangeReader(payload), index, Choices()).picture
        return self._stretch.undo(from_coded(picture, self._geometry), self._geometry)
