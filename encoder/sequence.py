"""Splits a video into segments, and codes each."""

from collections.abc import Iterator
from dataclasses import replace

from lfpcodec.coding.picture import Samples, to_picture
from lfpcodec.coding.toolkit import Toolkit
from lfpcodec.encoder.scene_cuts import SceneCuts
from lfpcodec.encoder.segment import CodedFrame, LosslessSegment, LossySegment
from lfpcodec.encoder.settings import EncoderSettings

__all__ = ["CodedFrame", "SequenceEncoder"]


class SequenceEncoder:
    """Key frames fall on every multiple of `keyint`, and in lossy coding on scene cuts too."""

    def __init__(self, toolkit: Toolkit, settings: EncoderSettings, frame_rate: float) -> None:
        self._toolkit, self._settings = toolkit, settings
        self._segment: LossySegment | LosslessSegment | None = None
        self._cuts = SceneCuts() if toolkit.parameters.max_error is None else None
        self._count = self._start = 0

    def push(self, planes: Samples) -> Iterator[CodedFrame]:
        """Takes the next frame, which must not change afterwards. Gives any that are ready, in coding order."""
        cut = self._cuts and self._cuts.is_cut(*to_picture(planes[:1], self._toolkit.geometry.bit_depth))
        if cut or self._count % self._settings.keyint == 0:
            yield from self.flush()
        if self._segment is None:
            self._segment, self._start = self._new_segment(), self._count
        self._count += 1
        yield from map(self._renumber, self._segment.push(self._count - 1 - self._start, planes))

    def flush(self) -> Iterator[CodedFrame]:
        """Ends the segment, and gives the frames still held."""
        segment, self._segment = self._segment, None
        if segment:
            yield from map(self._renumber, segment.flush())

    def _new_segment(self) -> LossySegment | LosslessSegment:
        in_order = self._settings.low_delay or not self._toolkit.predictor.two_sided
        if self._toolkit.parameters.max_error is None:
            return LossySegment(self._toolkit, self._settings.qp, in_order)
        return LosslessSegment(self._toolkit, in_order)

    def _renumber(self, frame: CodedFrame) -> CodedFrame:
        return replace(frame, index=self._start + frame.index)
