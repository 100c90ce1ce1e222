"""Splits a video into segments, and codes each."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from lfpcodec.coding.picture import to_picture
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.coded_frame import CodedFrame
from lfpcodec.encoder.lossless.segment import LosslessSegment
from lfpcodec.encoder.planning.rate_control import Allowance, RateControl
from lfpcodec.encoder.planning.scene_cuts import SceneCuts
from lfpcodec.encoder.segment import LossySegment
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.video.samples import Samples


def in_display_order(toolkit: Toolkit, settings: EncoderSettings) -> bool:
    return settings.low_delay or not toolkit.predictor.two_sided


class SequenceEncoder:
    """Key frames fall on every multiple of `keyint`, and in lossy coding on scene cuts too.

    Nothing carries over a multiple of `keyint`, so the runs between them may be coded apart.
    """

    def __init__(self, toolkit: Toolkit, settings: EncoderSettings) -> None:
        self._toolkit, self._settings = toolkit, settings
        self._run: _Run | None = None
        self._count = 0

    def push(self, planes: Samples, allowance: Allowance | None = None) -> Iterator[CodedFrame]:
        """Takes the next frame, which must not change afterwards. Gives any that are ready, in coding order.

        With a bitrate, each frame needs its allowance from a `Budget`.
        """
        if self._run is None:
            self._run = _Run(self._toolkit, self._settings, self._count)
        self._count += 1
        yield from self._run.push(planes, allowance)
        if self._count % self._settings.keyint == 0:
            yield from self.flush()

    def flush(self) -> Iterator[CodedFrame]:
        """Gives the frames still held."""
        run, self._run = self._run, None
        return run.flush() if run else iter(())


class _Run:
    """Up to `keyint` frames."""

    def __init__(self, toolkit: Toolkit, settings: EncoderSettings, first: int) -> None:
        self._toolkit, self._settings, self._lossy = toolkit, settings, toolkit.profile.lossy
        self._cuts = SceneCuts()
        self._segment: LossySegment | LosslessSegment | None = None
        self._start, self._next = first, first
        self._rate = RateControl(in_display_order(toolkit, settings)) if settings.bitrate else None

    def push(self, planes: Samples, allowance: Allowance | None) -> Iterator[CodedFrame]:
        if allowance.key if allowance else self._is_cut(planes):
            yield from self.flush()
        if self._rate and allowance:
            self._rate.allow(allowance)
        if self._segment is None:
            self._segment, self._start = self._new_segment(), self._next
        self._next += 1
        yield from self._renumber(self._segment.push(self._next - 1 - self._start, planes))

    def flush(self) -> Iterator[CodedFrame]:
        """Ends the segment."""
        segment, self._segment = self._segment, None
        return self._renumber(segment.flush() if segment else ())

    def _is_cut(self, planes: Samples) -> bool:
        return self._lossy and self._cuts.is_cut(*to_picture(planes[:1], self._toolkit.geometry.bit_depth))

    def _new_segment(self) -> LossySegment | LosslessSegment:
        toolkit, settings = self._toolkit, self._settings
        if not self._lossy:
            return LosslessSegment(toolkit)
        qp = self._rate or settings.qp
        assert qp is not None
        return LossySegment(toolkit, settings.effort, qp, in_display_order(toolkit, settings))

    def _renumber(self, frames: Iterable[CodedFrame]) -> Iterator[CodedFrame]:
        return (replace(frame, index=self._start + frame.index) for frame in frames)
