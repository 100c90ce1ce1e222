"""Frames to lossless payloads, within one segment."""

from collections.abc import Iterator

from lfpcodec.decoder.lossless import LosslessCoder
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.coded_frame import CodedFrame, frame_kind
from lfpcodec.video.samples import Samples


class LosslessSegment:
    """As `LossySegment`, for lossless and near-lossless coding.

    Frames are coded in display order. With both sides to look at, a frame gains less than its references lose.
    """

    def __init__(self, toolkit: Toolkit) -> None:
        self._coder = LosslessCoder(toolkit)

    def push(self, index: int, planes: Samples) -> Iterator[CodedFrame]:
        """Takes the next frame, and gives it back coded."""
        coded, kind = self._coder.encode(index, planes), frame_kind(index, index)
        yield CodedFrame(index, kind, 0, coded.payload, planes, coded.reconstruction, coded.bits, coded.prediction)

    def flush(self) -> Iterator[CodedFrame]:
        """Nothing is ever held back."""
        return iter(())
