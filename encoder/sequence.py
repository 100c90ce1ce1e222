"""Splits a video into segments, and codes each."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from lfpcodec.coding.picture import to_picture
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.coded_frame import CodedFrame
from lfpcodec.encoder.effort import EFFORTS
from lfpcodec.encoder.lossless.segment import LosslessSegment
from lfpcodec.encoder.planning.lookahead import Lookahead
from lfpcodec.encoder.planning.low_delay import LowDelay
from lfpcodec.encoder.planning.rate_control import RateControl
from lfpcodec.encoder.planning.scene_cuts import SceneCuts
from lfpcodec.encoder.segment import LossySegment
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.video.samples import Samples

_REHEARSAL_QP, _REHEARSED = 32, 33


class SequenceEncoder:
    """Key frames fall on every multiple of `keyint`, and in lossy coding on scene cuts too.

    Nothing carries over a multiple of `keyint`, so the runs between them may be coded apart.
    """

    def __init__(self, toolkit: Toolkit, settings: EncoderSettings, frame_rate: float) -> None:
        self._toolkit, self._settings, self._frame_rate = toolkit, settings, frame_rate
        self._run: _Run | None = None
        self._count = 0

    def push(self, planes: Samples) -> Iterator[CodedFrame]:
        """Takes the next frame, which must not change afterwards. Gives any that are ready, in coding order."""
        if self._run is None:
            self._run = _Run(self._toolkit, self._settings, self._frame_rate, self._count)
        self._count += 1
        yield from self._run.push(planes)
        if self._count % self._settings.keyint == 0:
            yield from self.flush()

    def flush(self) -> Iterator[CodedFrame]:
        """Gives the frames still held."""
        run, self._run = self._run, None
        return run.flush() if run else iter(())


class _Run:
    """Up to `keyint` frames, which share a budget if there is a bitrate."""

    def __init__(self, toolkit: Toolkit, settings: EncoderSettings, frame_rate: float, first: int) -> None:
        self._toolkit, self._qp, self._lossy = toolkit, settings.qp, toolkit.profile.lossy
        self._effort = settings.effort
        self._in_order = settings.low_delay or not toolkit.predictor.two_sided
        self._cuts = SceneCuts()
        self._segment: LossySegment | LosslessSegment | None = None
        self._start, self._next = first, first
        self._unseen, self._rehearsal = settings.keyint, 0
        self._rate: RateControl | None = None
        self._held: list[Samples] = []
        if settings.bitrate:
            planner = LowDelay if self._in_order else Lookahead
            frame_bits = 1000 * settings.bitrate / frame_rate
            self._rate = RateControl(frame_bits, settings.keyint, planner.LAYERS, planner.SHARES, planner.HORIZON)
            self._rehearsal = 1 if self._in_order else planner.HORIZON

    def push(self, planes: Samples) -> Iterator[CodedFrame]:
        self._held.append(planes)
        self._unseen -= 1
        return self._release() if len(self._held) >= self._rehearsal else iter(())

    def flush(self) -> Iterator[CodedFrame]:
        if self._rate:
            self._rate.frames_left -= self._unseen
        yield from self._release()
        yield from self._end_segment()

    def _release(self) -> Iterator[CodedFrame]:
        if self._rehearsal:
            self._rehearse()
        held, self._held = self._held, []
        for planes in held:
            if self._lossy and self._cuts.is_cut(*to_picture(planes[:1], self._toolkit.geometry.bit_depth)):
                yield from self._end_segment()
            if self._segment is None:
                self._segment, self._start = self._new_segment(), self._next
            self._next += 1
            yield from self._renumber(self._segment.push(self._next - 1 - self._start, planes))

    def _rehearse(self) -> None:
        """Codes the first frames quickly, for the rate control to learn what they cost.

        More were held back than that, so that a run which ends early is known to before its key frame is coded.
        """
        assert self._rate
        toolkit = replace(self._toolkit, profile=replace(self._toolkit.profile, tools="fast", predictor_form="fast"))
        qp = _REHEARSAL_QP
        for _ in range(3):
            self._rate.forget()
            for coded in LossySegment(toolkit, EFFORTS["fast"], qp, self._in_order).code(self._held[:_REHEARSED]):
                self._rate.learn(coded.index, coded.layer, qp, 8 * len(coded.payload))
            tried, qp = qp, round(self._rate.choose(0))
            if abs(qp - tried) < 4:
                break
        self._rehearsal = 0

    def _new_segment(self) -> LossySegment | LosslessSegment:
        if self._lossy:
            return LossySegment(self._toolkit, self._effort, self._rate or self._qp, self._in_order)
        return LosslessSegment(self._toolkit)

    def _end_segment(self) -> Iterator[CodedFrame]:
        segment, self._segment = self._segment, None
        return self._renumber(segment.flush() if segment else ())

    def _renumber(self, frames: Iterable[CodedFrame]) -> Iterator[CodedFrame]:
        return (replace(frame, index=self._start + frame.index) for frame in frames)
