"""Payloads to frames, within one segment."""

from lfpcodec.coding.entropy.range_coder import RangeReader
from lfpcodec.coding.layout import from_coded
from lfpcodec.decoder.choices import Choices
from lfpcodec.decoder.frame import FrameLoop
from lfpcodec.decoder.lossless import LosslessCoder
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.video.samples import Samples


class SegmentDecoder:
    """Decodes the frames from one key frame up to the next."""

    def __init__(self, toolkit: Toolkit) -> None:
        self._geometry = toolkit.geometry
        self._frames = FrameLoop(toolkit) if toolkit.profile.lossy else LosslessCoder(toolkit)

    def decode(self, index: int, payload: bytes) -> Samples:
        """Takes frames in coding order. `index` counts in display order from the key frame."""
        if isinstance(self._frames, LosslessCoder):
            return self._frames.decode(index, payload)
        return from_coded(self._frames.code(RangeReader(payload), index, Choices()).picture, self._geometry)
