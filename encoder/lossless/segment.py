"""Frames to lossless payloads, within one segment."""

from collections.abc import Iterator

from lfpcodec.coding.lossless.design import Design
from lfpcodec.coding.lossless.learner import Recorder
from lfpcodec.coding.lossless.syntax import most_side_bytes
from lfpcodec.decoder.lossless.frames import LosslessLoop, Scan, rows_of
from lfpcodec.decoder.lossless.payload import PayloadWriter
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.coded_frame import CodedFrame, frame_kind
from lfpcodec.encoder.lossless.decisions import PictureDecisions
from lfpcodec.encoder.lossless.scan import choose_scan
from lfpcodec.video.samples import Samples


class LosslessSegment:
    """As `LossySegment`, for lossless and near-lossless coding. Training gives its own `design`, and a `recorder`.

    Frames are coded in display order. With both sides to look at, a frame gains less than its references lose.
    """

    def __init__(self, toolkit: Toolkit, design: Design | None = None, recorder: Recorder | None = None) -> None:
        self._toolkit = toolkit
        self._loop, self._scan = LosslessLoop(toolkit, design, recorder), Scan.WHOLE

    def push(self, index: int, planes: Samples) -> Iterator[CodedFrame]:
        """Takes the next frame, and gives it back coded."""
        toolkit, loop, thorough = self._toolkit, self._loop, self._toolkit.profile.tools != "fast"
        if loop.has_fields:
            self._scan = choose_scan(planes[0], loop.last[0] if loop.last else None, self._scan)
        writer = PayloadWriter(most_side_bytes(toolkit.geometry))
        prediction = loop.code(
            writer, index, self._scan, lambda rows: PictureDecisions(toolkit, rows_of(planes, rows), thorough)
        )
        side, tiles = writer.finish()
        bits = {"motion" if prediction else "headers": 8.0 * len(side), "residual": 8.0 * len(tiles)}
        yield CodedFrame(index, frame_kind(index, index), 0, side + tiles, planes, loop.last, bits, prediction)

    def flush(self) -> Iterator[CodedFrame]:
        """Nothing is ever held back."""
        return iter(())
