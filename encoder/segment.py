"""Frames to lossy payloads, within one segment."""

from collections.abc import Iterable, Iterator

from lfpcodec.coding.entropy.range_coder import RangeWriter
from lfpcodec.coding.layout import from_coded
from lfpcodec.coding.picture import Picture
from lfpcodec.coding.stretch import Stretch
from lfpcodec.decoder.frame import FrameLoop
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.coded_frame import CodedFrame, frame_kind
from lfpcodec.encoder.effort import Effort
from lfpcodec.encoder.frame import Decisions
from lfpcodec.encoder.planning.lookahead import Lookahead
from lfpcodec.encoder.planning.low_delay import LowDelay
from lfpcodec.encoder.planning.plan import FramePlan
from lfpcodec.encoder.planning.rate_control import RateControl
from lfpcodec.video.samples import Samples


class LossySegment:
    """Codes the frames from one key frame up to the next, whose indices count from it."""

    def __init__(
        self, toolkit: Toolkit, effort: Effort, qp: float | RateControl, in_order: bool, stretch: Stretch
    ) -> None:
        geometry = toolkit.geometry
        self._geometry, self._loop, self.decisions = geometry, FrameLoop(toolkit), Decisions(toolkit, effort)
        self._rate = qp if isinstance(qp, RateControl) else None
        first_qp = qp.planned_qp if isinstance(qp, RateControl) else qp
        self._planner = (LowDelay if in_order else Lookahead)(geometry, effort, first_qp)
        self._sources: dict[int, Samples] = {}
        self._threads, self._stretch = toolkit.threads, stretch

    def push(self, index: int, planes: Samples) -> Iterator[CodedFrame]:
        """Takes the next frame in display order, and gives any that are ready, in coding order."""
        self._sources[index] = planes
        return map(self._code, self._planner.push(self._stretch.apply(planes)))

    def flush(self) -> Iterator[CodedFrame]:
        """Gives the frames still held."""
        return map(self._code, self._planner.flush())

    def code(self, frames: Iterable[Samples]) -> Iterator[CodedFrame]:
        """Codes a whole segment."""
        for index, planes in enumerate(frames):
            yield from self.push(index, planes)
        yield from self.flush()

    def _code(self, plan: FramePlan) -> CodedFrame:
        writer = RangeWriter(self._threads)
        if self._rate:
            self._planner.qp = self._rate.choose(plan)
        self.decisions.begin(plan, self._planner.qp)
        picture, predicted = self._loop.code(writer, plan.index, self.decisions)
        payload = (b"" if plan.index else self._stretch.to_bytes()) + writer.finish()
        if self._rate:
            self._rate.spend(plan, self.decisions.header().qp, 8 * len(payload))
        return CodedFrame(
            plan.index,
            frame_kind(plan.index, self.decisions.newest),
            self.decisions.header().qp,
            payload,
            self._sources.pop(plan.index),
            self._samples(picture),
            writer.spent,
            predicted and self._samples(predicted),
            plan.layer,
        )

    def _samples(self, picture: Picture) -> Samples:
        return self._stretch.undo(from_coded(picture, self._geometry), self._geometry)
