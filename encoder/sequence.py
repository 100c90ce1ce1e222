"""Splits a video into segments, and codes each."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol

from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.coded_frame import CodedFrame
from lfpcodec.encoder.planning.key_frames import KeyFrames, relative_qp
from lfpcodec.encoder.planning.rate_control import Allowance, RateControl
from lfpcodec.encoder.segment import LossySegment
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.video.samples import Samples


class _Segment(Protocol):
    def push(self, index: int, planes: Samples) -> Iterator[CodedFrame]: ...

    def flush(self) -> Iterator[CodedFrame]: ...


def in_display_order(toolkit: Toolkit, settings: EncoderSettings) -> bool:
    return settings.low_delay or not toolkit.predictor.two_sided


class SequenceEncoder:
    """Key frames fall on every multiple of `keyint`, and in lossy coding wherever `KeyFrames` says.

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
        if self._count % self._settings.key_interval == 0:
            yield from self.flush()

    def flush(self) -> Iterator[CodedFrame]:
        """Gives the frames still held."""
        run, self._run = self._run, None
        return run.flush() if run else iter(())


class _Run:
    """Up to `keyint` frames."""

    def __init__(self, toolkit: Toolkit, settings: EncoderSettings, first: int) -> None:
        self._toolkit, self._settings, self._lossy = toolkit, settings, toolkit.profile.lossy
        self._keys = KeyFrames(toolkit.geometry)
        self._segment: _Segment | None = None
        self._start, self._next = first, first
        self._rate = RateControl(in_display_order(toolkit, settings)) if settings.bitrate else None

    def push(self, planes: Samples, allowance: Allowance | None) -> Iterator[CodedFrame]:
        if allowance.key if allowance else self._lossy and self._keys.is_due(planes):
            yield from self.flush()
        if self._rate and allowance:
            self._rate.allow(allowance)
        if self._segment is None:
            self._segment, self._start = self._new_segment(planes, allowance), self._next
        self._next += 1
        yield from self._renumber(self._segment.push(self._next - 1 - self._start, planes))

    def flush(self) -> Iterator[CodedFrame]:
        """Ends the segment."""
        segment, self._segment = self._segment, None
        return self._renumber(segment.flush() if segment else ())

    def _new_segment(self, planes: Samples, allowance: Allowance | None) -> _Segment:
        toolkit, settings = self._toolkit, self._settings
        if not self._lossy:
            from lfpcodec.encoder.lossless.segment import LosslessSegment  # its kernels add to the start-up

            return LosslessSegment(toolkit)
        stretch = allowance.stretch if allowance else self._keys.stretch
        qp = self._rate or relative_qp(settings.quantiser, planes, stretch, toolkit.geometry)
        return LossySegment(toolkit, settings.effort, qp, in_display_order(toolkit, settings), stretch)

    def _renumber(self, frames: Iterable[CodedFrame]) -> Iterator[CodedFrame]:
        return (replace(frame, index=self._start + frame.index) for frame in frames)
