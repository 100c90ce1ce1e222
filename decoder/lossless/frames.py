"""The lossless frame loop: the predictor's picture, and then the frame whole or as two fields."""

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum

import numpy as np

from lfpcodec.coding.lossless.binary import code_numbers, new_counts
from lfpcodec.coding.lossless.design import DESIGNS, Design
from lfpcodec.coding.lossless.guides import Guide
from lfpcodec.coding.lossless.lanes import Floats
from lfpcodec.coding.lossless.learner import Recorder
from lfpcodec.coding.picture import WORKING_DEPTH, Picture, to_picture, to_samples
from lfpcodec.decoder.lossless.choices import PictureChoices
from lfpcodec.decoder.lossless.payload import Payload, PayloadReader
from lfpcodec.decoder.lossless.picture import PictureLoop
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.predictors.previous import PreviousPredictor
from lfpcodec.video.samples import Samples


class Scan(IntEnum):
    """How a frame is coded. It needn't be how it is shown."""

    WHOLE = 0
    TOP_FIRST = 1
    BOTTOM_FIRST = 2


_WHOLE, _TOP, _BOTTOM = slice(None), slice(0, None, 2), slice(1, None, 2)
_ROWS = {Scan.WHOLE: (_WHOLE,), Scan.TOP_FIRST: (_TOP, _BOTTOM), Scan.BOTTOM_FIRST: (_BOTTOM, _TOP)}


def rows_of(planes: Samples, rows: slice) -> Samples:
    return tuple(np.ascontiguousarray(plane[rows]) for plane in planes)


class LosslessLoop:
    """Codes the frames of one segment, in display order. Training gives its own `design`, and a `recorder`."""

    def __init__(self, toolkit: Toolkit, design: Design | None = None, recorder: Recorder | None = None) -> None:
        geometry, profile = toolkit.geometry, toolkit.profile
        self._toolkit, self._design, self._recorder = toolkit, design or DESIGNS[profile.tools], recorder
        even = all(geometry.height % (2 << down) == 0 for down, _ in geometry.subsampling)
        self.has_fields = even and not profile.predictor_only
        idle = isinstance(toolkit.predictor, PreviousPredictor)  # its picture is the reference already
        self._predictor = None if idle else toolkit.predictor.start(geometry, profile.predictor_form, toolkit.threads)
        self._loops: dict[int | None, PictureLoop] = {}
        self._scan, self._scans, self._last_index = Scan.WHOLE, new_counts(1), 0
        self.last: Samples = ()
        """The last frame."""

    def decode(self, index: int, payload: bytes) -> Samples:
        reader = PayloadReader(payload)
        self.code(reader, index, self._scan, lambda rows: PictureChoices())
        reader.finish()
        return self.last

    def code(
        self, payload: Payload, index: int, scan: Scan, choose: Callable[[slice], PictureChoices]
    ) -> Samples | None:
        """Reads or writes one frame into `last`, with the choices for each set of rows. Returns its prediction."""
        depth, predicted = self._toolkit.geometry.bit_depth, self._predict(index)
        prediction = to_samples(predicted, depth) if predicted else self.last or None
        before, scan = self._scan, self._code_scan(payload, scan)
        pictures: list[Samples] = []
        for rows in _ROWS[scan]:
            loop, extras = self._loop(rows), dict[Guide, list[Floats]]()
            if prediction and self._toolkit.profile.predictor_only:
                loop.adopt(prediction)
            elif self.last and (scan == Scan.WHOLE) != (before == Scan.WHOLE):
                loop.adopt(rows_of(self.last, rows))
            elif pictures and not self.last:
                loop.adopt(pictures[0])
            if predicted:
                extras[Guide.PREDICTOR] = [
                    plane[rows] * np.float32(2.0 ** (depth - WORKING_DEPTH)) for plane in predicted
                ]
            if scan != Scan.WHOLE and (other := pictures[0] if pictures else rows_of(self.last, _ROWS[scan][1])):
                extras[Guide.FIELD] = [plane.astype(np.float32) for plane in other]
            pictures.append(loop.code(payload, choose(rows), extras))
        self.last = pictures[0] if scan == Scan.WHOLE else _weave(*pictures[:: 1 if scan == Scan.TOP_FIRST else -1])
        return prediction

    def _predict(self, index: int) -> Picture | None:
        last, self._last_index = self._last_index, index
        if not (self.last and self._predictor):
            return None
        self._predictor.observe(last, to_picture(self.last, self._toolkit.geometry.bit_depth))
        return self._predictor.predict(index)

    def _code_scan(self, payload: Payload, scan: Scan) -> Scan:
        if self.has_fields:
            change = np.array([(scan - self._scan) % len(Scan)], np.int32)
            code_numbers(payload.side, self._scans, change)
            self._scan = Scan((self._scan + int(change[0])) % len(Scan))
        return self._scan

    def _loop(self, rows: slice) -> PictureLoop:
        if rows.start not in self._loops:
            geometry = replace(self._toolkit.geometry, height=self._toolkit.geometry.height // (rows.step or 1))
            self._loops[rows.start] = PictureLoop(self._toolkit, geometry, self._design, self._recorder)
        return self._loops[rows.start]


def _weave(top: Samples, bottom: Samples) -> Samples:
    return tuple(np.stack(fields, axis=1).reshape(-1, fields[0].shape[1]) for fields in zip(top, bottom, strict=True))
