"""Frames to payloads, within one segment."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lfpcodec.coding.layout import from_coded
from lfpcodec.coding.lossless.frames import LosslessCoder
from lfpcodec.coding.picture import Samples
from lfpcodec.coding.range_coder import RangeWriter
from lfpcodec.coding.toolkit import Toolkit
from lfpcodec.decoder.frame import FrameLoop
from lfpcodec.encoder.effort import EFFORTS
from lfpcodec.encoder.frame import Decisions
from lfpcodec.encoder.lookahead import Lookahead
from lfpcodec.encoder.low_delay import LowDelay
from lfpcodec.encoder.plan import FramePlan
from lfpcodec.encoder.rate_control import RateControl


@dataclass(frozen=True)
class CodedFrame:
    """One coded frame. `index` is in display order, and `kind` is I, P or B."""

    index: int
    kind: str
    qp: int
    payload: bytes
    source: Samples
    reconstruction: Samples
    bits: dict[str, float]
    """How many went on headers, motion and residual."""
    prediction: Samples | None
    """The predictor's picture, unless this is a key frame."""
    layer: int = 0
    """Its depth in the hierarchy of lossy frames."""

    @property
    def key(self) -> bool:
        """Whether the frame begins a segment."""
        return self.kind == "I"


def _kind(index: int, newest: int) -> str:
    return "I" if index == 0 else "B" if index < newest else "P"


class LossySegment:
    """Codes the frames from one key frame up to the next, whose indices count from it."""

    def __init__(self, toolkit: Toolkit, qp: int | RateControl, in_order: bool) -> None:
        geometry, effort = toolkit.geometry, EFFORTS[toolkit.parameters.preset]
        self._geometry, self._loop, self.decisions = geometry, FrameLoop(toolkit), Decisions(toolkit)
        self._rate = qp if isinstance(qp, RateControl) else None
        first_qp = qp.choose(0) if isinstance(qp, RateControl) else qp
        self._planner = (LowDelay if in_order else Lookahead)(geometry, effort, first_qp)
        self._sources: dict[int, Samples] = {}
        self._threads = toolkit.threads

    def push(self, index: int, planes: Samples) -> Iterator[CodedFrame]:
        """Takes the next frame in display order, and gives any that are ready, in coding order."""
        self._sources[index] = planes
        return map(self._code, self._planner.push(planes))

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
            self._planner.qp = self._rate.choose(plan.index)
        self.decisions.begin(plan, self._planner.qp)
        picture, predicted = self._loop.code(writer, plan.index, self.decisions)
        payload = writer.finish()
        if self._rate:
            self._rate.learn(plan.index, plan.layer, self._planner.qp, 8 * len(payload))
            self._rate.spend(plan.index, 8 * len(payload))
        return CodedFrame(
            plan.index,
            _kind(plan.index, self.decisions.newest),
            self.decisions.header().qp,
            payload,
            self._sources.pop(plan.index),
            from_coded(picture, self._geometry),
            writer.spent,
            predicted and from_coded(predicted, self._geometry),
            plan.layer,
        )


class LosslessSegment:
    """As `LossySegment`, for lossless and near-lossless coding.

    Frames are coded in display order. With both sides to look at, a frame gains less than its anchors lose.
    """

    def __init__(self, toolkit: Toolkit) -> None:
        self._coder = LosslessCoder(toolkit)

    def push(self, index: int, planes: Samples) -> Iterator[CodedFrame]:
        """Takes the next frame, and gives it back coded."""
        coded, kind = self._coder.encode(index, planes), _kind(index, index)
        yield CodedFrame(index, kind, 0, coded.payload, planes, coded.reconstruction, coded.bits, coded.prediction)

    def flush(self) -> Iterator[CodedFrame]:
        """Nothing is ever held back."""
        return iter(())
