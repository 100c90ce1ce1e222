"""Codes a segment's frames without loss, or with a bound on each sample's error.

A payload is a series of chunks, each with its length in front: the side information, then each plane's bands.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import Field, build_pyramid
from lfpcodec.coding.lossless.binary import Coder, finish, new_reader, new_writer
from lfpcodec.coding.lossless.design import DESIGNS, Design
from lfpcodec.coding.lossless.guides import Guide
from lfpcodec.coding.lossless.history import History
from lfpcodec.coding.lossless.learner import Recorder
from lfpcodec.coding.lossless.levels import choose_levels
from lfpcodec.coding.lossless.motion import choose_field
from lfpcodec.coding.lossless.planes import CodedPlane, PlaneCoder, PlaneHeader
from lfpcodec.coding.lossless.syntax import Box, Syntax
from lfpcodec.coding.picture import Picture, to_picture, to_samples
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.errors import StreamError
from lfpcodec.fields import FieldReader, blob
from lfpcodec.video.samples import Samples


class Coded(NamedTuple):
    payload: bytes
    reconstruction: Samples
    prediction: Samples | None
    bits: dict[str, float]


class LosslessCoder:
    """Encodes or decodes one segment. Training gives its own `design`, and a `recorder`."""

    def __init__(self, toolkit: Toolkit, design: Design | None = None, recorder: Recorder | None = None) -> None:
        geometry, profile = toolkit.geometry, toolkit.profile
        self._geometry, self._threads, self._max_error = geometry, toolkit.threads, profile.max_error or 0
        self._design, self._predictor_only = design or DESIGNS[profile.tools], profile.predictor_only
        self._predictor = toolkit.predictor.start(geometry, profile.predictor_form, toolkit.threads)
        self._last_index, self._active = 0, [Box()] * len(geometry.shapes)
        self._syntax, self._history = Syntax(geometry, self._max_error), History(geometry, self._design)
        tables = toolkit.models[profile.models[0]].tables
        self._planes = [PlaneCoder(geometry, n, self._design, tables, recorder) for n in range(len(geometry.shapes))]

    def encode(self, index: int, planes: Samples) -> Coded:
        """`index` counts from the key frame."""
        writer = new_writer(self._syntax.most_bytes)
        coded, prediction = self._code(index, writer, planes, bytes)
        written = finish(writer)
        assert written is not None
        side, bands = blob(written), b"".join(blob(data) for plane in coded for data in plane.chunks)
        bits = {"motion" if prediction else "headers": 8.0 * len(side), "residual": 8.0 * len(bands)}
        samples = tuple(plane.samples for plane in coded)
        return Coded(side + bands, samples, prediction and to_samples(prediction, self._geometry.bit_depth), bits)

    def decode(self, index: int, payload: bytes) -> Samples:
        fields = FieldReader(payload)

        def next_chunk() -> bytes:
            return fields.blob(len(payload), "a band")

        coded, _ = self._code(index, new_reader(next_chunk()), None, next_chunk)
        if fields.rest():
            raise StreamError("it has data after its last band")
        return tuple(plane.samples for plane in coded)

    def _code(
        self, index: int, side: Coder, source: Samples | None, next_chunk: Callable[[], bytes]
    ) -> tuple[list[CodedPlane], Picture | None]:
        """Encodes `source`, or decodes if that is None. Also returns the predictor's picture."""
        coded: list[CodedPlane] = []
        with ThreadPoolExecutor(self._threads) as pool:
            if self._predictor_only:
                if prediction := self._predict(index):
                    self._history.replace(prediction)
                headers, field = self._code_side(side, source)
            else:
                beside = pool.submit(self._code_side, side, source)
                if self._threads == 1:
                    beside.result()
                prediction, (headers, field) = self._predict(index), beside.result()
            changed = prediction and any(header.box.height for header in headers)
            moved = self._history.move(field, pool) if changed else [{} for _ in headers]
            for number, (plane, header) in enumerate(zip(self._planes, headers, strict=True)):
                guides = moved[number] | ({Guide.PREDICTOR: prediction[number]} if prediction else {})
                coded.append(plane.code(header, source[number] if source else None, guides, coded, next_chunk, pool))
        self._history.add(coded, moved)
        return coded, prediction

    def _predict(self, index: int) -> Picture | None:
        """The predictor sees the last frame only now, so that all its work is done beside the motion search."""
        last, self._last_index = self._last_index, index
        if not self._history.picture:
            return None
        self._predictor.observe(last, self._history.picture)
        return self._predictor.predict(index)

    def _code_side(self, side: Coder, source: Samples | None) -> tuple[list[PlaneHeader], Field | None]:
        headers = [self._code_header(side, n, source[n] if source else None) for n in range(len(self._planes))]
        if self._predictor_only or not self._history.picture or not any(header.box.height for header in headers):
            return headers, None
        field = self._syntax.field
        if source:
            (luma,) = to_picture(source[:1], self._geometry.bit_depth)
            field = choose_field(
                build_pyramid(headers[0].active.extend(luma)), build_pyramid(self._history.reference), field
            )
        return headers, self._syntax.motion(side, field)

    def _code_header(self, side: Coder, number: int, source: NDArray[Any] | None) -> PlaneHeader:
        syntax, geometry, box, levels = self._syntax, self._geometry, Box(), None
        if self._history.samples:
            background = self._history.samples[number]
        else:
            value = syntax.flat_value(side, 0 if source is None else int(source[0, 0]))
            background = np.full(geometry.shapes[number], value, np.uint8 if geometry.bit_depth == 8 else np.uint16)
        if source is not None:
            box = Box.around(np.maximum(source, background) - np.minimum(source, background) > self._max_error)
            levels = choose_levels(box.of(source), syntax.levels[number], geometry.bit_depth, self._max_error)
        box = syntax.box(side, number, box)
        self._active[number] = box.union(self._active[number])
        return PlaneHeader(background, box, self._active[number], syntax.scale(side, number, levels))
