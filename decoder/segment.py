"""Payloads to frames, within one segment."""

from lfpcodec.coding.layout import from_coded
from lfpcodec.coding.lossless.frames import LosslessCoder
from lfpcodec.coding.picture import Samples
from lfpcodec.coding.range_coder import RangeReader
from lfpcodec.coding.toolkit import Toolkit
from lfpcodec.decoder.choices import Choices
from lfpcodec.decoder.frame import FrameLoop


class SegmentDecoder:
    """Decodes the frames from one key frame up to the next."""

    def __init__(self, toolkit: Toolkit) -> None:
        self._geometry = toolkit.geometry
        self._frames = FrameLoop(toolkit) if toolkit.parameters.max_error is None else LosslessCoder(toolkit)

    def decode(self, index: int, payload: bytes) -> Samples:
        """Takes frames in coding order. `index` counts in display order from the key frame."""
        if isinstance(self._frames, LosslessCoder):
            return self._frames.decode(index, payload)
        return from_coded(self._frames.code(RangeReader(payload), index, Choices()).picture, self._geometry)
